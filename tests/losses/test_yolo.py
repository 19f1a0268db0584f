import math

import jax
import numpy as np
import pytest

from jaxvision import losses, ops
from tests import plain


def rows(seed):
    rng = np.random.default_rng(seed)
    outputs, targets = rng.normal(size=(6, 8)), np.zeros((6, 8))
    outputs[:, 1:5] = rng.uniform(0.2, 2, (6, 4))
    targets[:3] = np.column_stack([np.ones(3), rng.uniform(0.2, 2, (3, 4)), np.eye(3)])
    return outputs, targets


def corners(row):
    _, x, y, h, w = row[:5]
    return [x - w / 2, y - h / 2, x + w / 2, y + h / 2]


def plain_terms(output, target, kind):
    pc, present = 1 / (1 + math.exp(-output[0])), target[0]
    classes = np.exp(output[5:]) / np.exp(output[5:]).sum()
    if kind == "textbook":
        box = sum((output[1:3] - target[1:3]) ** 2) + sum(
            (output[3:5] ** 0.5 - target[3:5] ** 0.5) ** 2
        )
        objectness = (pc - 1) ** 2 if present else pc**2 / 2
        return present * 5 * box, objectness, present * sum((classes - target[5:]) ** 2)
    iou, giou = (plain.iou(corners(output), corners(target), k) for k in ("iou", "giou"))
    log_loss = -iou * math.log(pc) - (1 - iou) * math.log(1 - pc)
    return present * 2 * (1 - giou), (pc - iou) ** 2 * log_loss, -target[5:] @ np.log(classes) / 2


@pytest.mark.parametrize("kind", ["iou", "textbook"])
def test_loss_equals_the_plain_loop_and_skips_ignored_slots(kind):
    outputs, targets = rows(0)
    expected = np.sum([plain_terms(outputs[i], targets[i], kind) for i in range(5)], axis=0)
    terms = losses.yolo_loss(outputs[None], targets[None], np.arange(6)[None] == 5, kind=kind)
    np.testing.assert_allclose(np.ravel(terms), expected, rtol=1e-5)


@pytest.mark.parametrize("assign", [ops.assign_nearby, ops.assign_best_anchor])
@pytest.mark.parametrize("kind", ["iou", "textbook"])
def test_a_batch_of_padding_trains_only_objectness(assign, kind):
    grid = ops.AnchorGrid(np.ones((1, 1, 2)), (32, 48), ((2, 3),))
    boxes, labels = np.zeros((4, 4)), np.full(4, -1)
    targets = ops.encode_slots(grid, boxes, labels, assign(grid, boxes, labels), num_classes=3)
    outputs, _ = rows(1)
    terms = losses.yolo_loss(outputs, targets, kind=kind)
    gradient = jax.grad(lambda x: sum(losses.yolo_loss(x, targets, kind=kind)))(outputs)
    assert terms.box == terms.classes == 0
    assert 0 < terms.objectness < math.inf
    assert (gradient[:, 0] > 0).all()
    assert not gradient[:, 1:].any()
