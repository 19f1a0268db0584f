"""The pretrained `yunet`: a detector of faces of any size, each with five points."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array
from PIL import Image

from jaxvision import ops, training
from jaxvision.data.io.images import ImageSource, image_size
from jaxvision.data.letterbox import Letterbox
from jaxvision.detection.evaluation import evaluate
from jaxvision.detection.predictor import Detections, Detector, predict, score_threshold_in
from jaxvision.inference import Prepared
from jaxvision.models.faces.yunet import YuNet, join_heads, onnx_names
from jaxvision.models.layers import blank
from jaxvision.models.weights import load_weights, read_onnx
from jaxvision.plots.overlays import draw_dots

__all__ = ["FaceDetector", "YuNetSpec", "convert_published", "evaluate", "load", "predict"]

CANVASES = ((256, 256), (640, 640), (896, 1280), (1280, 896), (1536, 2048), (2048, 1536))
"""There are few, as each is compiled."""
_SCORE_THRESHOLD, _IOU_THRESHOLD, _MAX_FACES = 0.7, 0.3, 1000
_LEVEL_STEP, _SMALLEST_LEVEL = 4, 256
_SMALLEST_FACE, _LARGEST_FACE = 48, 320
"""In a level's own pixels. A face beyond these is left to the next finer or coarser level."""


def _shrink(images: Array) -> Array:
    batch, height, width, _ = images.shape
    rows = images.reshape(batch, height // _LEVEL_STEP, _LEVEL_STEP, -1).astype(jnp.float32)
    rows = sum(jnp.unstack(rows, axis=2), jnp.float32(0))
    cells = rows.reshape(batch, height // _LEVEL_STEP, width // _LEVEL_STEP, _LEVEL_STEP, 3)
    return sum(jnp.unstack(cells, axis=3), jnp.float32(0)) / _LEVEL_STEP**2


def _pyramid_candidates(model: YuNet, images: Array, scale: int = 1) -> tuple[Array, ...]:
    """Searches the images and ever smaller copies, since the network misses very large faces."""
    boxes, scores, points = model.candidates(images)
    sides = (boxes[..., 2:] - boxes[..., :2]).max(axis=-1)
    is_last = min(images.shape[1:3]) <= _SMALLEST_LEVEL
    scores = scores if scale == 1 else jnp.where(sides >= _SMALLEST_FACE, scores, 0)
    scores = scores if is_last else jnp.where(sides <= _LARGEST_FACE, scores, 0)
    own = scale * boxes, scores, scale * points
    if is_last:
        return own
    coarser = _pyramid_candidates(model, _shrink(images), scale * _LEVEL_STEP)
    return tuple(jnp.concatenate(pair, axis=1) for pair in zip(own, coarser, strict=True))


def _detect(limit: int, model: YuNet, images: Array, **thresholds: Array) -> tuple:
    candidates = _pyramid_candidates(model, images)
    kept = ops.nms(*candidates[:2], max_output=min(limit, candidates[1].shape[1]), **thresholds)
    boxes, scores, points = jax.vmap(lambda kept, *xs: [x[kept] for x in xs])(kept, *candidates)
    return boxes, scores, jnp.minimum(kept, 0), points


def canvas_for(size: Any) -> tuple[int, int]:
    """Chooses the smallest canvas that holds an image, or else the one that shrinks it least."""
    return max(CANVASES, key=lambda canvas: min(canvas[0] / size[0], canvas[1] / size[1], 1))


class FaceDetector(Detector):
    """Finds faces. Their `points` are the eyes, the nose's tip and the corners of the mouth.

    Of each pair, the one on the image's left comes first.
    """

    TASK = "yunet"

    def __init__(self, model: YuNet, *, score_threshold: float = _SCORE_THRESHOLD) -> None:
        super().__init__(model, ["face"], CANVASES[-1], score_threshold=score_threshold)
        self.batch_size = 1
        self.use_program(_detect, _MAX_FACES)

    def prepare(self, image: ImageSource) -> Prepared:
        size = image_size(image)
        letterbox = Letterbox(size, canvas_for(size))
        return Prepared(letterbox.paint(image), letterbox)

    def finish(self, outputs: tuple, context: Letterbox) -> Detections:
        boxes, scores, labels, points = (x[outputs[2] >= 0] for x in outputs)
        boxes, scale = context.to_original(boxes), np.divide(context.scaled, context.original)
        points = np.float32((points - context.corner[::-1]) / scale[::-1])
        found = Detections(boxes, scores, labels, tuple(self.classes), np.asarray(points))
        return found[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]

    def options(
        self, *, score_threshold: float | None = None, iou_threshold: float = _IOU_THRESHOLD
    ) -> dict[str, np.float32]:
        return super().options(score_threshold=score_threshold, iou_threshold=iou_threshold)

    def draw(self, image: np.ndarray, found: Detections, *, labels: bool = True) -> Image.Image:
        canvas = super().draw(image, found, labels=labels)
        for box, points in zip(found.boxes, np.asarray(found.points), strict=True):
            draw_dots(canvas, points, radius=(box[2] - box[0]) / 40)
        return canvas


@dataclasses.dataclass(frozen=True, kw_only=True)
class YuNetSpec(training.Spec):
    TASK = "yunet"

    classes: tuple[str, ...] = ("face",)

    def build(self, backbone: Any, rngs: nnx.Rngs) -> YuNet:
        return YuNet(rngs=rngs)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> FaceDetector:
        return FaceDetector(model, score_threshold=score_threshold_in(metrics))


load = YuNetSpec.load


def convert_published(path: Path) -> tuple[YuNetSpec, YuNet, dict[str, float]]:
    with blank(True):
        model = YuNetSpec().build_model()
    load_weights(onnx_names(model), join_heads(model, read_onnx(path)))
    return YuNetSpec(), model, {"score_threshold": _SCORE_THRESHOLD}
