"""Pure, jitted losses. Each gives one value per example where that has a meaning."""

from jaxvision.losses.boxes import iou_loss
from jaxvision.losses.style import (
    content_loss,
    gram_matrix,
    style_loss,
    style_transfer_loss,
    total_variation,
    weighted_style_loss,
)
from jaxvision.losses.yolo import YoloTerms, yolo_loss

__all__ = [
    "YoloTerms",
    "content_loss",
    "gram_matrix",
    "iou_loss",
    "style_loss",
    "style_transfer_loss",
    "total_variation",
    "weighted_style_loss",
    "yolo_loss",
]
