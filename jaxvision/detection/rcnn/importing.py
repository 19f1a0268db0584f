"""torchvision's `fasterrcnn_resnet50_fpn` as a `faster-rcnn` run."""

import dataclasses
import math
from typing import Any

from jaxvision.detection.rcnn.predictor import RcnnSpec
from jaxvision.errors import UserError
from jaxvision.models.detection.rcnn_weights import CLASSIFIER, load_faster_rcnn_weights
from jaxvision.models.weights import Tensors

COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip

COCO_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
"""The ids from 1 to 90 that no class has."""

_STRIDES = (4, 8, 16, 32, 64)


def _anchors(side: int) -> tuple[tuple[float, float], ...]:
    """Gives one area at three shapes, with half-sides of whole pixels."""
    stretches = [math.sqrt(height_over_width) for height_over_width in (0.5, 1, 2)]
    return tuple((2.0 * round(side / s / 2), 2.0 * round(side * s / 2)) for s in stretches)


_SPEC = RcnnSpec(
    kind="faster-rcnn",
    classes=COCO_CLASSES,
    unnamed_classes=len(COCO_GAPS),
    image_size=(800, 1333),
    keeps_shape=True,
    backbone="resnet50",
    stages=4,
    strides=_STRIDES,
    anchors=tuple(_anchors(8 * stride) for stride in _STRIDES),
    normalized=False,
    width=256,
    pooled_size=7,
    head_width=1024,
    proposals=1000,
    proposals_per_level=1000,
    max_detections=100,
)


def recognises(tensors: Tensors) -> bool:
    return f"{CLASSIFIER}.bias" in tensors


def _spec_and_order(logits: int, classes: list[str] | None) -> tuple[RcnnSpec, list[int]]:
    if classes is None and logits == 1 + len(COCO_CLASSES) + len(COCO_GAPS):
        return _SPEC, sorted(range(logits), key=lambda number: number in COCO_GAPS)
    if not classes or not len(classes) == len(set(classes)) == logits - 1:
        raise UserError(
            f"it detects {logits - 1} classes besides the background, so --classes must give "
            f"{logits - 1} different names, in the order of their labels"
        )
    return dataclasses.replace(_SPEC, classes=tuple(classes), unnamed_classes=0), [*range(logits)]


def convert(tensors: Tensors, classes: list[str] | None) -> tuple[RcnnSpec, Any, dict[str, float]]:
    if "roi_heads.box_head.fc6.weight" not in tensors:
        raise UserError("its box head is not fasterrcnn_resnet50_fpn's; the _v2 model is not read")
    spec, order = _spec_and_order(tensors[f"{CLASSIFIER}.bias"].size, classes)
    model: Any = spec.build_model()
    load_faster_rcnn_weights(model, tensors, order)
    return spec, model, {"score_threshold": 0.5}
