"""Pure, jitted losses. Each gives one value per example where that has a meaning."""

from jaxvision.losses.detection import (
    RcnnTerms,
    SetTerms,
    YoloTerms,
    iou_loss,
    match_sets,
    rcnn_loss,
    set_loss,
    window_loss,
    yolo_loss,
)
from jaxvision.losses.embeddings import (
    arcface_loss,
    contrastive_loss,
    mined_triplet_loss,
    pair_classifier_loss,
    pair_features,
    triplet_loss,
)
from jaxvision.losses.localization import landmark_loss, localization_loss
from jaxvision.losses.mining import mine_triplets
from jaxvision.losses.style import (
    content_loss,
    gram_matrix,
    style_loss,
    style_transfer_loss,
    total_variation,
    weighted_style_loss,
)

__all__ = [
    "RcnnTerms",
    "SetTerms",
    "YoloTerms",
    "arcface_loss",
    "content_loss",
    "contrastive_loss",
    "gram_matrix",
    "iou_loss",
    "landmark_loss",
    "localization_loss",
    "match_sets",
    "mine_triplets",
    "mined_triplet_loss",
    "pair_classifier_loss",
    "pair_features",
    "rcnn_loss",
    "set_loss",
    "style_loss",
    "style_transfer_loss",
    "total_variation",
    "triplet_loss",
    "weighted_style_loss",
    "window_loss",
    "yolo_loss",
]
