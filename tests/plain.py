"""Slow, obvious versions of the ops, and random boxes to try them on."""

import math

import numpy as np

B = [0, 0, 10, 10]


def random_boxes(rng, *shape, extent=100, largest=50):
    corners = rng.uniform(0, extent, (*shape, 2))
    sizes = rng.uniform(1, largest, (*shape, 2))
    return np.concatenate([corners, corners + sizes], axis=-1).astype(np.float32)


def iou(a, b, kind="iou"):
    (ax, ay, au, av), (bx, by, bu, bv) = map(float, a), map(float, b)
    shared = max(min(au, bu) - max(ax, bx), 0) * max(min(av, bv) - max(ay, by), 0)
    union = (au - ax) * (av - ay) + (bu - bx) * (bv - by) - shared
    value = shared / union if union else 0
    if kind == "iou":
        return value
    width, height = max(au, bu) - min(ax, bx), max(av, bv) - min(ay, by)
    if kind == "giou":
        return value - (width * height - union) / (width * height)
    apart = math.dist(((ax + au) / 2, (ay + av) / 2), ((bx + bu) / 2, (by + bv) / 2))
    diou = value - apart**2 / (width**2 + height**2)
    v = 4 / math.pi**2 * (math.atan((au - ax) / (av - ay)) - math.atan((bu - bx) / (bv - by))) ** 2
    return diou if kind == "diou" else diou - v * v / (1 - value + v)


def nms(boxes, scores, labels, max_output, iou_threshold=0.5, score_threshold=-math.inf):
    kept = []
    for i in sorted(range(len(scores)), key=lambda i: -scores[i]):
        rivals = (j for j in kept if labels[j] == labels[i])
        if labels[i] < 0 or scores[i] <= score_threshold or len(kept) == max_output:
            continue
        if all(iou(boxes[i], boxes[j]) < iou_threshold for j in rivals):
            kept.append(i)
    return kept + [-1] * (max_output - len(kept))
