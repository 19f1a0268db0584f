"""COCO's twelve figures, through hotcoco."""

from typing import NamedTuple

import hotcoco
import numpy as np

from jaxvision.metrics.objects import Found, Truth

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
