"""A network as a predictor: images of any size in, boxes in their own pixels out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array
from PIL import Image

from jaxvision import ops
from jaxvision.backend import on_cpu
from jaxvision.data.io.images import ImageSource, image_size
from jaxvision.data.letterbox import Letterbox
from jaxvision.inference import Predictor, Prepared
from jaxvision.plots.overlays import draw_boxes
from jaxvision.run import Run
from jaxvision.training import best_figures

_PIXELS_IN_A_CPU_BATCH = 100_000
DEFAULT_SCORE_THRESHOLD = 0.25
"""For a model whose validation found nothing to calibrate on."""


class Detections(NamedTuple):
    """One image's objects, by falling score."""

    boxes: np.ndarray
    """`[objects, 4]`: `xyxy` in the image's pixels."""
    scores: np.ndarray
    labels: Any
    """Indices into the predictor's `classes`."""


def suppress(candidates: tuple[Array, ...], limit: int, thresholds: dict[str, Any]) -> Detections:
    """A batch of boxes, scores and labels after NMS for each class, padded with label -1."""
    kept = ops.nms(*candidates, max_output=limit, **thresholds)
    boxes, scores, labels = jax.vmap(lambda kept, *xs: [x[kept] for x in xs])(kept, *candidates)
    return Detections(boxes, scores, jnp.where(kept >= 0, labels, -1))


def unpad(padded: Detections, letterbox: Letterbox) -> Detections:
    """One image's detections, without the boxes that lie wholly in the canvas's border."""
    boxes = letterbox.to_original(padded.boxes)
    real = (padded.labels >= 0) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return Detections(boxes[real], padded.scores[real], padded.labels[real])


def calibrated_threshold(run: Run) -> float:
    return best_figures(run.folder)["score_threshold"]


def _detect(limit: int, model: Any, inputs: Any, **thresholds: Array) -> Detections:
    return suppress(model.candidates(inputs), limit, thresholds)


def _batch_size(canvas: tuple[int, int]) -> int:
    """On a CPU a batch pays only while its features stay in the cache."""
    return int(np.clip(_PIXELS_IN_A_CPU_BATCH // np.prod(canvas), 1, 4)) if on_cpu() else 32


class Detector(Predictor[Detections]):
    """Finds objects. A call takes `score_threshold` and `iou_threshold`.

    `model.candidates(images)` gives boxes, scores and labels for images of the size `canvas`.
    Detections score above `score_threshold`, by default the one calibrated in training.
    """

    def __init__(
        self,
        model: nnx.Module,
        classes: Sequence[str],
        canvas: tuple[int, int],
        *,
        score_threshold: float = DEFAULT_SCORE_THRESHOLD,
        max_detections: int = 300,
    ) -> None:
        super().__init__(model, _detect, max_detections, batch_size=_batch_size(canvas))
        self.classes, self.canvas, self.score_threshold = list(classes), canvas, score_threshold

    def prepare(self, image: ImageSource) -> Prepared:
        letterbox = Letterbox(image_size(image), self.canvas)
        return Prepared(letterbox.paint(image), letterbox)

    def finish(self, outputs: Detections, context: Letterbox) -> Detections:
        return unpad(outputs, context)

    def options(
        self, *, score_threshold: float | None = None, iou_threshold: float = 0.5
    ) -> dict[str, np.float32]:
        score = self.score_threshold if score_threshold is None else score_threshold
        return {"score_threshold": np.float32(score), "iou_threshold": np.float32(iou_threshold)}

    def draw(self, image: np.ndarray, found: Detections) -> Image.Image:
        return draw_boxes(image, found.boxes, found.labels, self.classes, found.scores)
