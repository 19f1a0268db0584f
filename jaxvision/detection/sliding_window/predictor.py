"""A classifier slid over an image at every shape of window, as a detector with a score map."""

import dataclasses
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array
from PIL import Image

from jaxvision import ops, training
from jaxvision.data.io.images import ImageSource
from jaxvision.data.letterbox import Letterbox
from jaxvision.detection.predictor import (
    DEFAULT_SCORE_THRESHOLD,
    Detections,
    Detector,
    score_threshold_in,
)
from jaxvision.detection.sliding_window.grid import WindowGrid
from jaxvision.errors import UserError
from jaxvision.models.sliding import LAST_LAYER, SlidingClassifier, check_stride, window_classifier
from jaxvision.plots.overlays import draw_score_map


@dataclasses.dataclass(frozen=True, kw_only=True)
class WindowSpec(training.Spec):
    classes: tuple[str, ...]
    image_size: tuple[int, int]
    """Height and width of the canvas."""
    window: int
    window_shapes: tuple[tuple[float, float], ...]
    """Widths and heights on the canvas."""
    max_detections: int = 100

    @property
    def windows_slid(self) -> int:
        """An image's cost in windows. A grid's border costs like a few more rows and columns."""
        return sum(math.prod(n + 4 for n in grid.counts) for grid in self.grids(self.window // 8))

    def grids(self, stride: int) -> list[WindowGrid]:
        """Lays the windows of each shape over the canvas."""
        extent = np.array(self.image_size[::-1], np.float32)
        return [
            WindowGrid(extent / 2, shape, (1, 1), self.window, stride).covering(extent)
            for shape in np.array(self.window_shapes, np.float32)
        ]

    def build(self, backbone: None, rngs: nnx.Rngs) -> SlidingClassifier:
        return window_classifier(len(self.classes), self.window, rngs=rngs)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> "WindowDetector":
        return WindowDetector(self, model, score_threshold=score_threshold_in(metrics))

    def class_axes(self) -> dict[str, training.ClassAxis]:
        logits = training.ClassAxis(-1, (None, *self.classes))
        return {f"network.layers.{LAST_LAYER}.{name}": logits for name in ("kernel", "bias")}


Form = Literal["convolutional", "window_by_window"]

_SAME_WINDOW = 0.7
"""Windows that overlap this much would be voted to nearly the same box, so one stands for all."""


class Pyramid(nnx.Module):
    """Slides a classifier at each shape of window, over images of the size of the canvas."""

    def __init__(
        self, classifier: SlidingClassifier, spec: WindowSpec, *, stride: int, form: Form
    ) -> None:
        if form not in get_args(Form):
            raise UserError(f"unknown form {form!r}: use {' or '.join(get_args(Form))}")
        self.classifier, self.spec, self.stride, self.form = classifier, spec, stride, form

    def __call__(self, images: Array) -> list[Array]:
        """Gives for each shape the scores `[batch, rows, columns, classes]`."""
        slide = getattr(self.classifier, self.form)
        levels = (jax.vmap(grid.cut)(images) for grid in self.spec.grids(self.stride))
        return [jax.nn.softmax(slide(level, self.stride))[..., 1:] for level in levels]

    def windows(self, images: Array) -> tuple[Array, Array, Array]:
        """Gives every window's box, score and label."""
        grids = self.spec.grids(self.stride)
        boxes = jnp.concatenate([grid.boxes().reshape(-1, 4) for grid in grids])
        scores = jnp.concatenate([jax.lax.collapse(level, 1, 3) for level in self(images)], axis=1)
        return jnp.tile(boxes, (len(images), 1, 1)), scores.max(axis=-1), scores.argmax(axis=-1)

    def candidates(self, images: Array) -> tuple[Array, Array, Array]:
        """Gives the best windows, each moved off its grid by box voting."""
        boxes, scores, labels = self.windows(images)
        limit = 3 * self.spec.max_detections
        best = ops.nms(boxes, scores, labels, max_output=limit, iou_threshold=_SAME_WINDOW)
        voted = ops.vote_boxes(boxes, scores**3, labels, best)
        scores, labels = (jnp.take_along_axis(x, best, axis=1) for x in (scores, labels))
        return voted, scores, jnp.where(best >= 0, labels, -1)


@partial(jax.jit, static_argnums=0)
def _best_scores(graph: Any, weights: dict, canvas: Array) -> list[Array]:
    return [scores[0].max(axis=-1) for scores in nnx.merge(graph, weights)(canvas[None])]


def _at_pixels(grid: WindowGrid, scores: np.ndarray, letterbox: Letterbox) -> np.ndarray:
    """Gives the score of the window centred nearest to each pixel, and 0 beyond the outermost."""

    def cells(axis: int) -> np.ndarray:
        pixels = letterbox.corner[1 - axis] + np.arange(letterbox.scaled[1 - axis]) + 0.5
        cell = (pixels - grid.centre[axis]) / grid.step[axis] + grid.counts[axis] / 2
        return np.clip(cell + 1, 0, grid.counts[axis] + 1).astype(int)

    return np.pad(scores, 1)[np.ix_(cells(1), cells(0))]


class WindowDetector(Detector):
    """A `Detector` that can also slide in another way, and show what its windows scored."""

    def __init__(
        self,
        spec: WindowSpec,
        classifier: SlidingClassifier,
        *,
        stride: int | None = None,
        form: Form = "convolutional",
        score_threshold: float = DEFAULT_SCORE_THRESHOLD,
    ) -> None:
        self.spec, self.stride = spec, classifier.stride if stride is None else stride
        check_stride(self.stride)
        super().__init__(
            Pyramid(classifier, spec, stride=self.stride, form=form),
            spec.classes,
            spec.image_size,
            score_threshold=score_threshold,
            max_detections=spec.max_detections,
        )

    def sliding(
        self, *, stride: int | None = None, form: Form = "convolutional"
    ) -> "WindowDetector":
        """Gives the same detector in another form, or at a `stride` in the classifier's pixels."""
        classifier, threshold = self.model.classifier, self.score_threshold
        return WindowDetector(
            self.spec, classifier, stride=stride, form=form, score_threshold=threshold
        )

    def score_map(self, image: ImageSource) -> np.ndarray:
        """Gives the best score of any window centred at each pixel, at the scale of the canvas."""
        canvas, letterbox = self.prepare(image)
        maps = jax.device_get(_best_scores(nnx.graphdef(self.model), self.weights, canvas))
        levels = zip(self.spec.grids(self.stride), maps, strict=True)
        return np.max([_at_pixels(grid, scores, letterbox) for grid, scores in levels], axis=0)

    def draw(self, image: np.ndarray, found: Detections, *, labels: bool = True) -> Image.Image:
        return super().draw(draw_score_map(image, self.score_map(image)), found, labels=labels)
