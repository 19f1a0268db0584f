"""Detection metrics: COCO's mAP, VOC's AP, and the score threshold of best F1."""

from collections.abc import Iterator
from typing import NamedTuple

import hotcoco
import numpy as np

RECALLS = np.linspace(0, 1, 101)
_SIZES = ("small", "medium", "large")
_PAIRS_AT_ONCE = 200_000
_COCO_CAP = 100


class Truth(NamedTuple):
    """Holds the ground truth of a data set, with a row for each object."""

    image: np.ndarray
    """The index of each object's image. Of equal scores, the lower index ranks first."""
    boxes: np.ndarray
    labels: np.ndarray
    areas: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray


class Found(NamedTuple):
    """Holds the detections on a data set, with a row for each."""

    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


class CocoScores(NamedTuple):
    """Holds COCO's metrics. One is None where there is no ground truth to measure it on."""

    figures: dict[str, float | None]
    """The twelve metrics by name. "ap" is the mAP over IoU thresholds from 0.5 to 0.95."""
    per_class: list[dict[str, float | None]]
    precision50: np.ndarray
    """`[classes, 101]`: the precision at each of `RECALLS` and IoU 0.5; -1 without objects."""


def _xywh(boxes: np.ndarray) -> np.ndarray:
    boxes = np.asarray(boxes, np.float64)
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def _mean(values: np.ndarray) -> float | None:
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else None


def detection_cap(truth: Truth) -> int:
    """Gives how many detections of one class count in one image.

    That is COCO's 100, unless an image has more such objects. Then it is twice their number.
    """
    groups = _groups(truth, any_class=False)[~truth.crowd]
    most = int(np.unique(groups, return_counts=True)[1].max(initial=0))
    return _COCO_CAP if most <= _COCO_CAP else 2 * most


def _precision_and_recall(truth: Truth, found: Found, num_classes: int) -> tuple[np.ndarray, ...]:
    """Runs COCO's evaluation. The axes are IoU, (recall,) class, size and detection limit."""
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
    evaluation.params.max_dets = sorted({1, 10, _COCO_CAP, detection_cap(truth)})
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    return np.asarray(evaluation.eval["precision"]), np.asarray(evaluation.eval["recall"])


def _average_precisions(precision: np.ndarray) -> dict[str, float | None]:
    return {"ap": _mean(precision), "ap50": _mean(precision[0]), "ap75": _mean(precision[5])}


def coco_scores(truth: Truth, found: Found, num_classes: int) -> CocoScores:
    """Computes COCO's mAP and average recall, overall, by object size and for each class.

    Where `detection_cap` is above COCO's 100, all but "ar1", "ar10" and "ar100" use it.
    """
    precision, recall = _precision_and_recall(truth, found, num_classes)
    overall = precision[..., 0, -1]
    metrics = {
        **_average_precisions(overall),
        **{f"ap_{size}": _mean(precision[..., i, -1]) for i, size in enumerate(_SIZES, start=1)},
        **{f"ar{limit}": _mean(recall[..., 0, i]) for i, limit in enumerate((1, 10, 100))},
        **{f"ar_{size}": _mean(recall[..., i, -1]) for i, size in enumerate(_SIZES, start=1)},
    }
    per_class = [_average_precisions(overall[..., label]) for label in range(num_classes)]
    return CocoScores(metrics, per_class, overall[0].T)


class Matches(NamedTuple):
    """Holds the detections that count, by falling score, and the ground truth's labels."""

    scores: np.ndarray
    labels: np.ndarray
    hit: np.ndarray
    """Whether each detection is a true positive."""
    wanted: np.ndarray
    """The label of each object that counts toward recall."""


def _overlap(boxes: np.ndarray, true: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """Computes the IoU in float64 or, for a crowd, the share of the detection inside it."""
    sides = np.minimum(boxes[:, 2:], true[:, 2:]) - np.maximum(boxes[:, :2], true[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1, dtype=np.float64)
    own, other = ((b[:, 2:] - b[:, :2]).prod(axis=1, dtype=np.float64) for b in (boxes, true))
    return shared / np.maximum(np.where(crowd, own, own + other - shared), 1e-300)


def _groups(rows: Truth | Found, any_class: bool) -> np.ndarray:
    return (rows.image.astype(np.int64) << 31) + (0 if any_class else rows.labels)


def _pairs(truth: Truth, detections: Found, any_class: bool) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields the indices of every detection and ground-truth object of one image and class.

    They come a few detections at a time, since a crowded image alone has half a million.
    """
    true_keys, keys = _groups(truth, any_class), _groups(detections, any_class)
    order = np.argsort(true_keys, kind="stable")
    first, end = (np.searchsorted(true_keys[order], keys, side) for side in ("left", "right"))
    chunks = 1 + (end - first).sum() // _PAIRS_AT_ONCE
    for chunk in np.array_split(np.arange(len(keys)), chunks):
        counts = (end - first)[chunk]
        positions = np.arange(counts.sum()) + (end[chunk] - np.cumsum(counts)).repeat(counts)
        yield chunk.repeat(counts), order[positions]


def overlapping_pairs(
    truth: Truth, found: Found, threshold: float, *, any_class: bool = False
) -> tuple[np.ndarray, ...]:
    """Gives the detection, the object and the IoU of each pair whose IoU reaches `threshold`.

    They are sorted by detection and then by falling IoU, with crowds last.
    """
    parts = []
    for detection, target in _pairs(truth, found, any_class):
        overlap = _overlap(found.boxes[detection], truth.boxes[target], truth.crowd[target])
        parts.append([x[overlap >= threshold] for x in (detection, target, overlap)])
    detection, target, overlap = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((-overlap, truth.crowd[target], detection))
    return detection[order], target[order], overlap[order]


def _nearest_objects(truth: Truth, detections: Found, threshold: float) -> np.ndarray:
    """Finds the object that each detection overlaps most, or -1. Crowds are matched last."""
    nearest = np.full(len(detections.scores), -1)
    detection, target, _ = overlapping_pairs(truth, detections, threshold)
    matched, best = np.unique(detection, return_index=True)
    nearest[matched] = target[best]
    return nearest


def match_detections(truth: Truth, found: Found, *, iou_threshold: float = 0.5) -> Matches:
    """Matches detections to the ground truth by PASCAL VOC's rule.

    The best detection on an object is a true positive, and any further one a false positive.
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
    """Computes one class's average precision as PASCAL VOC does, or None if it has no objects.

    It is the area under the precision envelope or, with `eleven_point`, the envelope's mean at
    recalls 0, 0.1, ..., 1.
    """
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
    """Finds the score threshold of highest F1, or None if there is no true positive."""
    if not matches.hit.any():
        return None
    f1 = 2 * np.cumsum(matches.hit) / (np.arange(1, len(matches.hit) + 1) + len(matches.wanted))
    following = np.pad(matches.scores[1:], (0, 1))
    last = np.where(matches.scores > following, f1, 0).argmax()
    return float((matches.scores[last] + following[last]) / 2)
