"""Scores, as pure functions of NumPy arrays."""

from jaxvision.metrics.coco import CocoScores, coco_scores
from jaxvision.metrics.identification import OpenSet, nearest_is_right, open_set
from jaxvision.metrics.objects import Found, Truth
from jaxvision.metrics.points import (
    landmark_scores,
    point_errors,
    presence_accuracy,
    presence_threshold,
)
from jaxvision.metrics.verification import Roc, fold_accuracies, roc, threshold_at
from jaxvision.metrics.voc import Matches, best_f1_threshold, match_detections, voc_ap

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
