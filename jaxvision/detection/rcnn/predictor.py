"""The spec of the R-CNN family, and its detectors that need more than a letterbox."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from flax import nnx

from jaxvision import models, training
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.data.proposals import Search, propose_on_canvas, selective_search
from jaxvision.detection.defaults import DetectorSpec
from jaxvision.detection.predictor import Detector, score_threshold_in
from jaxvision.inference import Prepared
from jaxvision.models.detection.rcnn import Padded, Proposed

_MEAN_COLOUR = 255 * np.array([0.485, 0.456, 0.406], np.float32)
"""What the backbone's normalisation turns into 0."""


def _stretch(pixels: np.ndarray, length: int, axis: int) -> np.ndarray:
    """Resizes one axis between two neighbours. Unlike Pillow, it does not blur to shrink."""
    old = pixels.shape[axis]
    place = np.clip((np.arange(length) + 0.5) * old / length - 0.5, 0, old - 1)
    low = place.astype(int)
    share = (place - low).astype(np.float32).reshape(-1, *[1] * (2 - axis))
    before, after = (pixels.take(index, axis, mode="clip") for index in (low, low + 1))
    return before * (1 - share) + after * share


class Rescaling(NamedTuple):
    """torchvision's resizing: up to `limits` on the short and long sides, then padded."""

    original: tuple[int, ...]
    limits: tuple[int, int]

    @property
    def scaled(self) -> np.ndarray:
        scale = np.divide(self.limits, sorted(self.original)).min()
        return np.maximum(np.multiply(self.original, scale).astype(np.int32), 1)

    def paint(self, pixels: np.ndarray) -> np.ndarray:
        height, width = self.scaled
        canvas = np.tile(_MEAN_COLOUR, (height + -height % 32, width + -width % 32, 1))
        canvas[:height, :width] = _stretch(_stretch(pixels, width, 1), height, 0)
        return canvas

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        size = np.tile(self.original[::-1], 2)
        return np.minimum(boxes * size / np.tile(self.scaled[::-1], 2), size).astype(np.float32)


Kind = Literal["rcnn", "fast-rcnn", "faster-rcnn"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RcnnSpec(DetectorSpec):
    kind: Kind
    normalized: bool
    """Whether the FPN has BatchNorm. torchvision's has not."""
    width: int
    pooled_size: int
    head_width: int
    proposals: int
    proposals_per_level: int
    """How many of each level's anchors go into the NMS that leaves the proposals."""
    unnamed_classes: int = 0
    keeps_shape: bool = False
    """Resize as torchvision does, with `image_size` as the limits of the short and long sides."""

    @property
    def searches(self) -> bool:
        """Whether its proposals come from selective search."""
        return self.kind != "faster-rcnn"

    def build(self, backbone: Any, rngs: nnx.Rngs) -> models.FastRcnn:
        pyramid = models.FeaturePyramid(
            backbone.channels, self.strides, width=self.width, normalized=self.normalized, rngs=rngs
        )
        sizes = self.pooled_size**2 * self.width, self.head_width, len(self.classes)
        head = models.BoxHead(*sizes, unnamed=self.unnamed_classes, rngs=rngs)
        parts = backbone, pyramid, head, self.pooled_size
        if self.searches:
            return (models.Rcnn if self.kind == "rcnn" else models.FastRcnn)(*parts)
        rpn = models.ProposalNetwork(self.width, self.anchors, rngs=rngs)
        counts = {"per_level": self.proposals_per_level, "proposals": self.proposals}
        return models.FasterRcnn(*parts, rpn=rpn, **counts)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> Detector:
        kind = (
            ShapeKeepingDetector
            if self.keeps_shape
            else SearchingDetector
            if self.searches
            else RcnnDetector
        )
        return kind(self, model, score_threshold_in(metrics))

    def class_axes(self) -> dict[str, training.ClassAxis]:
        logits = training.ClassAxis(-1, (None, *self.classes, *range(self.unnamed_classes)))
        deltas = training.ClassAxis(-1, [*itertools.product(self.classes, range(4))])
        layers = {"classifier": logits, "regressor": deltas}
        return {
            f"head.{layer}.{name}": layers[layer] for layer in layers for name in ("kernel", "bias")
        }


class RcnnDetector(Detector):
    def __init__(self, spec: RcnnSpec, model: models.FastRcnn, score_threshold: float) -> None:
        super().__init__(model, spec.classes, spec.image_size, max_detections=spec.max_detections)
        self.spec, self.score_threshold = spec, score_threshold
        # One image's crops are a batch already, and each shape that is kept compiles anew.
        if spec.kind == "rcnn" or spec.keeps_shape:
            self.batch_size = 1


class SearchingDetector(RcnnDetector):
    search: Search = staticmethod(selective_search)

    def prepare(self, image: ImageSource) -> Prepared:
        canvas, letterbox = super().prepare(image)
        proposals = propose_on_canvas(canvas, letterbox, self.spec.proposals, self.search)
        return Prepared(Proposed(canvas, proposals), letterbox)


class ShapeKeepingDetector(RcnnDetector):
    def prepare(self, image: ImageSource) -> Prepared:
        pixels = read_image(image)
        rescaling = Rescaling(pixels.shape[:2], self.canvas)
        return Prepared(Padded(rescaling.paint(pixels), rescaling.scaled), rescaling)
