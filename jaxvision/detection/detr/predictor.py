"""DETR's spec and its detectors, and the published network as a run."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import models, training
from jaxvision.data.io.images import ImageSource, image_size, read_image
from jaxvision.data.letterbox import canvas_of
from jaxvision.detection.predictor import Detections, Detector, score_threshold_in
from jaxvision.detection.rcnn.importing import COCO_CLASSES, COCO_GAPS
from jaxvision.errors import concerning
from jaxvision.inference import Prepared
from jaxvision.models.detection import detr
from jaxvision.models.detection.rcnn import Padded
from jaxvision.models.layers import blank, conv_blocks
from jaxvision.models.weights import Safetensors

_COCO_LOGITS = [number for number in range(1, detr.NO_OBJECT + 1) if number not in COCO_GAPS]
_CANVAS_ASPECTS = (1, 4 / 3, 3 / 2, 16 / 9)


class Resizing(NamedTuple):
    """DETR's resizing: up to `limits` on the short and long sides, onto one of a few canvases."""

    original: tuple[int, int]
    limits: tuple[int, int]

    @property
    def scaled(self) -> tuple[int, int]:
        (short, long), (most_short, most_long) = sorted(self.original), self.limits
        sides = most_short, most_short * long // short
        if sides[1] > most_long:
            sides = max(1, round(most_long * short / long)), most_long
        return sides if self.original[0] <= self.original[1] else sides[::-1]

    @property
    def canvas(self) -> tuple[int, int]:
        """The smallest canvas that holds the scaled image. Each one compiles anew."""
        usual = (Resizing((720, round(720 * x)), self.limits).scaled for x in _CANVAS_ASPECTS)
        canvases = [(a + -a % 32, b + -b % 32) for a, b in (*usual, self.limits)]
        canvases += [canvas[::-1] for canvas in canvases]
        return min((x for x in canvases if np.less_equal(self.scaled, x).all()), key=math.prod)

    def paint(self, source: ImageSource) -> Padded:
        (height, width), canvas = self.scaled, np.zeros((*self.canvas, 3), np.uint8)
        canvas[:height, :width] = read_image(source, size=self.scaled)
        return Padded(canvas, np.array(self.scaled, np.int32))

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        size = np.tile(self.original[::-1], 2)
        return np.clip(boxes * size / np.tile(self.scaled[::-1], 2), 0, size).astype(np.float32)


def _detect(
    _: None, model: models.Detr, inputs: Any, *, score_threshold: Array, **__: Any
) -> tuple:
    boxes, scores, labels = model.candidates(inputs)
    return boxes, scores, jnp.where(scores > score_threshold, labels, -1)


class DetrDetector(Detector):
    """Gives each query's likeliest class. There is no NMS, so `iou_threshold` changes nothing."""

    TASK = "detr"

    def __init__(self, spec: "DetrSpec", model: models.Detr, score_threshold: float) -> None:
        super().__init__(model, spec.classes, spec.image_size, score_threshold=score_threshold)
        self.use_program(_detect, None)

    def use_image_size(self, long_side: int) -> None:
        self.canvas = canvas_of(long_side, np.divide(self.canvas, max(self.canvas)))

    def finish(self, outputs: tuple, context: Any) -> Detections:
        found = super().finish(outputs, context)
        return found[np.argsort(-found.scores, kind="stable")]


class MaskingDetector(DetrDetector):
    """Resizes as the published network's own code does. `canvas` holds the limits of the sides."""

    def __init__(self, spec: "DetrSpec", model: models.Detr, score_threshold: float) -> None:
        super().__init__(spec, model, score_threshold)
        self.batch_size = 1  # Neighbours in a list seldom share a canvas.

    def use_image_size(self, long_side: int) -> None:
        self.canvas = long_side, long_side

    def prepare(self, image: ImageSource) -> Prepared:
        resizing = Resizing(image_size(image), self.canvas)
        return Prepared(resizing.paint(image), resizing)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetrSpec(training.Spec):
    """Builds a `models.Detr` and its detector. The defaults are the published network's."""

    classes: tuple[str, ...] = COCO_CLASSES
    image_size: tuple[int, int] = (800, 1333)
    keeps_shape: bool = True
    """Whether `image_size` limits the short and long sides, or else is a letterbox's canvas."""
    backbone: str = "resnet50-coco"
    stages: int = 4
    sizes: detr.Sizes = detr.Sizes()  # noqa: RUF009

    def build(self, backbone: Any, rngs: nnx.Rngs) -> models.Detr:
        return models.Detr(backbone, len(self.classes), self.sizes, rngs=rngs)

    def build_backbone(self, own: Any, weights: Path | None, rngs: nnx.Rngs) -> Any:
        super().build_backbone(own, weights, rngs)
        backbone = models.Backbone(self.backbone, stages=self.stages, weights=weights, rngs=rngs)
        for _, layer in conv_blocks(backbone):
            layer.fold()  # DETR was trained with fixed batch statistics.
        return backbone

    def build_model(
        self, *, backbone: Any = None, weights: Path | None = None, seed: int = 0
    ) -> Any:
        """Builds the network, with all of the published weights if `weights` is their file."""
        with blank(blank.value or weights is not None):
            model = super().build_model(backbone=backbone, weights=weights, seed=seed)
        if weights is not None:
            with concerning(f"{weights}: not the safetensors weights of DETR"):
                detr.load_transformer(model, Safetensors(weights), _COCO_LOGITS)
        return model

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> Detector:
        kind = MaskingDetector if self.keeps_shape else DetrDetector
        return kind(self, model, score_threshold_in(metrics))


def convert_published(path: Path) -> tuple[DetrSpec, models.Detr, dict[str, float]]:
    return DetrSpec(), DetrSpec().build_model(weights=path), {"score_threshold": 0.8}
