"""Pure, jitted losses. Each gives one value per example where that has a meaning."""

from jaxvision.losses.arcface import arcface_loss
from jaxvision.losses.boxes import iou_loss
from jaxvision.losses.localization import landmark_loss, localization_loss
from jaxvision.losses.mining import mine_triplets
from jaxvision.losses.pairs import contrastive_loss, pair_classifier_loss, pair_features
from jaxvision.losses.rcnn import RcnnTerms, rcnn_loss
from jaxvision.losses.style import (
    content_loss,
    gram_matrix,
    style_loss,
    style_transfer_loss,
    total_variation,
    weighted_style_loss,
)
from jaxvision.losses.triplet import mined_triplet_loss, triplet_loss
from jaxvision.losses.windows import window_loss
from jaxvision.losses.yolo import YoloTerms, yolo_loss

__all__ = [
    "RcnnTerms",
    "YoloTerms",
    "arcface_loss",
    "content_loss",
    "contrastive_loss",
    "gram_matrix",
    "iou_loss",
    "landmark_loss",
    "localization_loss",
    "mine_triplets",
    "mined_triplet_loss",
    "pair_classifier_loss",
    "pair_features",
    "rcnn_loss",
    "style_loss",
    "style_transfer_loss",
    "total_variation",
    "triplet_loss",
    "weighted_style_loss",
    "window_loss",
    "yolo_loss",
]
