"""Scores, as pure functions of NumPy arrays."""

from jaxvision.metrics.coco import CocoScores, coco_scores
from jaxvision.metrics.objects import Found, Truth
from jaxvision.metrics.voc import Matches, best_f1_threshold, match_detections, voc_ap

__all__ = [
    "CocoScores",
    "Found",
    "Matches",
    "Truth",
    "best_f1_threshold",
    "coco_scores",
    "match_detections",
    "voc_ap",
]
