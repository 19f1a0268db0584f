"""Pure, jitted losses. Each gives one value per example where that has a meaning."""

from jaxvision.losses.boxes import iou_loss
from jaxvision.losses.yolo import YoloTerms, yolo_loss

__all__ = [
    "YoloTerms",
    "iou_loss",
    "yolo_loss",
]
