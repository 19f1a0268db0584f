"""The sliding-window detector as a predictor, with its score map."""

from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array
from PIL import Image

from jaxvision.data.io.images import ImageSource
from jaxvision.data.letterbox import Letterbox
from jaxvision.detection.predictor import DEFAULT_SCORE_THRESHOLD, Detections, Detector
from jaxvision.detection.sliding_window.grid import WindowGrid
from jaxvision.detection.sliding_window.plan import WindowPlan
from jaxvision.detection.sliding_window.pyramid import Form, Pyramid
from jaxvision.models.sliding import SlidingClassifier, check_stride
from jaxvision.plots.overlays import draw_score_map


@partial(jax.jit, static_argnums=0)
def _best_scores(graph: Any, weights: dict, canvas: Array) -> list[Array]:
    return [scores[0].max(axis=-1) for scores in nnx.merge(graph, weights)(canvas[None])]


def _at_pixels(grid: WindowGrid, scores: np.ndarray, letterbox: Letterbox) -> np.ndarray:
    """The score of the window centred nearest to each pixel, and 0 beyond the outermost."""

    def cells(axis: int) -> np.ndarray:
        pixels = letterbox.corner[1 - axis] + np.arange(letterbox.scaled[1 - axis]) + 0.5
        cell = (pixels - grid.centre[axis]) / grid.step[axis] + grid.counts[axis] / 2
        return np.clip(cell + 1, 0, grid.counts[axis] + 1).astype(int)

    return np.pad(scores, 1)[np.ix_(cells(1), cells(0))]


class WindowDetector(Detector):
    """A `Detector` that can also slide in another way, and show what its windows scored."""

    def __init__(
        self,
        plan: WindowPlan,
        classifier: SlidingClassifier,
        *,
        stride: int | None = None,
        form: Form = "convolutional",
        score_threshold: float = DEFAULT_SCORE_THRESHOLD,
    ) -> None:
        self.plan, self.stride = plan, classifier.stride if stride is None else stride
        check_stride(self.stride)
        super().__init__(
            Pyramid(classifier, plan, stride=self.stride, form=form),
            plan.classes,
            plan.image_size,
            score_threshold=score_threshold,
            max_detections=plan.max_detections,
        )

    def sliding(
        self, *, stride: int | None = None, form: Form = "convolutional"
    ) -> "WindowDetector":
        """The same detector at another `stride`, in the classifier's pixels, or in another form."""
        classifier, threshold = self.model.classifier, self.score_threshold
        return WindowDetector(
            self.plan, classifier, stride=stride, form=form, score_threshold=threshold
        )

    def score_map(self, image: ImageSource) -> np.ndarray:
        """The best score of any window centred at each pixel, at the scale of the canvas."""
        canvas, letterbox = self.prepare(image)
        maps = jax.device_get(_best_scores(nnx.graphdef(self.model), self.weights, canvas))
        levels = zip(self.plan.grids(self.stride), maps, strict=True)
        return np.max([_at_pixels(grid, scores, letterbox) for grid, scores in levels], axis=0)

    def draw(self, image: np.ndarray, found: Detections) -> Image.Image:
        return super().draw(draw_score_map(image, self.score_map(image)), found)
