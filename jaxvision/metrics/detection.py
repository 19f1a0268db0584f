"""Detection metrics: COCO's mAP, VOC's AP, and the score threshold of best F1."""

from collections.abc import Iterator
from typing import NamedTuple

import hotcoco
import numpy as np


class Truth(NamedTuple):
    image: np.ndarray
    """The index of each object's image. Of equal scores, the lower index ranks first."""
    boxes: np.ndarray
    labels: np.ndarray
    areas: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray


class Found(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


RECALLS = np.linspace(0, 1, 101)

_SIZES = ("small", "medium", "large")


class CocoScores(NamedTuple):
    """A figure is None where there is no true object to measure it on."""

    figures: dict[str, float | None]
    per_class: list[dict[str, float | None]]
    precision50: np.ndarray
    """`[classes, 101]`: the precision at each of `RECALLS` and IoU 0.5; -1 without objects."""


def _xywh(boxes: np.ndarray) -> np.ndarray:
    boxes = np.asarray(boxes, np.float64)
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def _mean(values: np.ndarray) -> float | None:
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else None


def _precision_and_recall(truth: Truth, found: Found, num_classes: int) -> tuple[np.ndarray, ...]:
    """Over IoU thresholds, (recalls,) classes, size ranges and limits on detections."""
    images = 1 + max(truth.image.max(initial=0), found.image.max(initial=0))
    # Ids are ours and start at 1, because COCO evaluators take id 0 for "unmatched".
    labelled = hotcoco.COCO.from_arrays(
        images=[{"id": index + 1, "width": 1, "height": 1} for index in range(images)],
        categories=[{"id": index + 1, "name": str(index)} for index in range(num_classes)],
        image_ids=truth.image + 1,
        category_ids=truth.labels + 1,
        boxes=_xywh(truth.boxes),
        area=truth.areas,
        iscrowd=truth.crowd,
    )
    rows = np.column_stack([found.image + 1, _xywh(found.boxes), found.scores, found.labels + 1])
    evaluation = hotcoco.COCOeval(labelled, labelled.load_res(rows), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    return np.asarray(evaluation.eval["precision"]), np.asarray(evaluation.eval["recall"])


def _average_precisions(precision: np.ndarray) -> dict[str, float | None]:
    return {"ap": _mean(precision), "ap50": _mean(precision[0]), "ap75": _mean(precision[5])}


def coco_scores(truth: Truth, found: Found, num_classes: int) -> CocoScores:
    precision, recall = _precision_and_recall(truth, found, num_classes)
    overall = precision[..., 0, -1]
    figures = {
        **_average_precisions(overall),
        **{f"ap_{size}": _mean(precision[..., i, -1]) for i, size in enumerate(_SIZES, start=1)},
        **{f"ar{limit}": _mean(recall[..., 0, i]) for i, limit in enumerate((1, 10, 100))},
        **{f"ar_{size}": _mean(recall[..., i, -1]) for i, size in enumerate(_SIZES, start=1)},
    }
    per_class = [_average_precisions(overall[..., label]) for label in range(num_classes)]
    return CocoScores(figures, per_class, overall[0].T)


class Matches(NamedTuple):
    """The detections that count, by falling score, and the labels of the objects to be found."""

    scores: np.ndarray
    labels: np.ndarray
    hit: np.ndarray
    wanted: np.ndarray


def _overlap(found: np.ndarray, true: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """IoU in float64, as evaluators have it; for a crowd, the share of the detection inside it."""
    sides = np.minimum(found[:, 2:], true[:, 2:]) - np.maximum(found[:, :2], true[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1, dtype=np.float64)
    own, other = ((b[:, 2:] - b[:, :2]).prod(axis=1, dtype=np.float64) for b in (found, true))
    return shared / np.maximum(np.where(crowd, own, own + other - shared), 1e-300)


def _pairs(truth: Truth, found: Found) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every detection with every true object of its image and class, as two lists of indices.

    They come a few detections at a time, since a crowded image alone has half a million.
    """
    true_key, found_key = ((x.image.astype(np.int64) << 31) + x.labels for x in (truth, found))
    order = np.argsort(true_key, kind="stable")
    first, end = (np.searchsorted(true_key[order], found_key, side) for side in ("left", "right"))
    for chunk in np.array_split(np.arange(len(found_key)), 1 + (end - first).sum() // 200_000):
        counts = (end - first)[chunk]
        places = np.arange(counts.sum()) + (end[chunk] - np.cumsum(counts)).repeat(counts)
        yield chunk.repeat(counts), order[places]


def _nearest_objects(truth: Truth, found: Found, threshold: float) -> np.ndarray:
    """The object that each detection overlaps most, or -1. A crowd comes after any other."""
    nearest = np.full(len(found.scores), -1)
    for detection, target in _pairs(truth, found):
        overlap = _overlap(found.boxes[detection], truth.boxes[target], truth.crowd[target])
        detection, target, overlap = (x[overlap >= threshold] for x in (detection, target, overlap))
        order = np.lexsort((-overlap, truth.crowd[target], detection))
        matched, best = np.unique(detection[order], return_index=True)
        nearest[matched] = target[order][best]
    return nearest


def match_detections(truth: Truth, found: Found, *, iou_threshold: float = 0.5) -> Matches:
    """VOC's rule: the best detection on an object is a hit, and any further one is false.

    Difficult objects and crowds need not be found, and detections on them do not count.
    """
    order = np.lexsort((found.image, -found.scores))
    nearest = _nearest_objects(truth, found, iou_threshold)[order]
    optional = truth.difficult | truth.crowd
    hit = np.zeros(len(order), bool)
    hit[np.unique(nearest, return_index=True)[1]] = True
    hit &= nearest >= 0
    counts = ~np.pad(optional, (0, 1))[nearest]
    kept = order[counts]
    return Matches(found.scores[kept], found.labels[kept], hit[counts], truth.labels[~optional])


def voc_ap(matches: Matches, label: int, *, eleven_point: bool = False) -> float | None:
    """One class's area under the precision envelope, or its mean at recalls 0, 0.1, ..., 1."""
    hit, wanted = matches.hit[matches.labels == label], int((matches.wanted == label).sum())
    if wanted == 0:
        return None
    hits = np.cumsum(hit)
    envelope = np.maximum.accumulate((hits / np.arange(1, len(hit) + 1))[::-1])[::-1]
    if not eleven_point:
        return float(envelope[hit].sum() / wanted)
    # In whole numbers, so that a recall of exactly 0.3 reaches that level.
    return float(
        np.pad(envelope, (0, 1))[np.searchsorted(10 * hits, np.arange(11) * wanted)].mean()
    )


def best_f1_threshold(matches: Matches) -> float | None:
    """The score above which detections have the highest F1; None if none is a hit."""
    if not matches.hit.any():
        return None
    f1 = 2 * np.cumsum(matches.hit) / (np.arange(1, len(matches.hit) + 1) + len(matches.wanted))
    following = np.pad(matches.scores[1:], (0, 1))
    last = np.where(matches.scores > following, f1, 0).argmax()
    return float((matches.scores[last] + following[last]) / 2)
