"""Metrics, as pure functions of NumPy arrays."""

from jaxvision.metrics.detection import (
    CocoScores,
    Found,
    Matches,
    Truth,
    best_f1_threshold,
    coco_scores,
    match_detections,
    voc_ap,
)
from jaxvision.metrics.points import (
    landmark_scores,
    point_errors,
    presence_accuracy,
    presence_threshold,
)
from jaxvision.metrics.recognition import (
    OpenSet,
    Roc,
    fold_accuracies,
    nearest_is_right,
    open_set,
    roc,
    threshold_at,
)

__all__ = [
    "CocoScores",
    "Found",
    "Matches",
    "OpenSet",
    "Roc",
    "Truth",
    "best_f1_threshold",
    "coco_scores",
    "fold_accuracies",
    "landmark_scores",
    "match_detections",
    "nearest_is_right",
    "open_set",
    "point_errors",
    "presence_accuracy",
    "presence_threshold",
    "roc",
    "threshold_at",
    "voc_ap",
]
