"""A network as a predictor: pictures of any size in, boxes in their own pixels out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, overload

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.data.images import ImageSource, image_size
from jaxvision.data.letterbox import Letterbox
from jaxvision.errors import UserError

DEFAULT_SCORE_THRESHOLD = 0.25
"""For a model whose validation found nothing to calibrate on."""


class Detections(NamedTuple):
    """One picture's objects, by falling score."""

    boxes: np.ndarray
    """`[objects, 4]`: `xyxy` in the picture's pixels."""
    scores: np.ndarray
    labels: Any
    """Indices into the predictor's `classes`."""


def suppress(candidates: tuple[Array, ...], limit: int, thresholds: dict[str, Any]) -> Detections:
    """A batch of boxes, scores and labels after NMS for each class, padded with label -1."""
    kept = ops.nms(*candidates, max_output=limit, **thresholds)
    boxes, scores, labels = jax.vmap(lambda kept, *xs: [x[kept] for x in xs])(kept, *candidates)
    return Detections(boxes, scores, jnp.where(kept >= 0, labels, -1))


def unpad(padded: Detections, index: int, letterbox: Letterbox) -> Detections:
    """One image of a padded batch, without the boxes that lie wholly in the canvas's border."""
    boxes = letterbox.to_original(padded.boxes[index])
    real = (padded.labels[index] >= 0) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return Detections(boxes[real], padded.scores[index][real], padded.labels[index][real])


def _detect(graph: Any, limit: int, weights: dict, images: Array, thresholds: dict) -> Detections:
    return suppress(nnx.merge(graph, weights).candidates(images), limit, thresholds)


class Detector:
    """Finds objects in a picture or a list of them: uint8 arrays, Pillow images or paths.

    `model.candidates(images)` gives boxes, scores and labels for images of the size `canvas`.
    Two shapes are ever compiled, one image and a full batch, whatever the sizes and thresholds.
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
        self.model, self.classes, self.canvas = model, list(classes), canvas
        self.score_threshold = score_threshold
        self.batch_size = 4 if jax.default_backend() == "cpu" else 32
        graph, weights = nnx.split(model)
        self._weights = nnx.to_pure_dict(weights)
        self._detect = jax.jit(partial(_detect, graph, max_detections))

    @overload
    def __call__(self, images: list | tuple, **thresholds: Any) -> list[Detections]: ...
    @overload
    def __call__(self, images: ImageSource, **thresholds: Any) -> Detections: ...
    def __call__(self, images: Any, **thresholds: Any) -> Any:
        """Takes `score_threshold` and `iou_threshold`, as `stream` does."""
        several = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
        results = []
        for result in self.stream(list(images) if several else [images], **thresholds):
            if isinstance(result, UserError):
                raise result
            results.append(result)
        return results if several else results[0]

    def stream(
        self,
        images: Sequence[ImageSource],
        *,
        score_threshold: float | None = None,
        iou_threshold: float = 0.5,
    ) -> Iterator[Detections | UserError]:
        """Yields each picture's detections, or the reason why it cannot be read.

        Detections score above `score_threshold`, by default the one calibrated in training.
        """
        if score_threshold is None:
            score_threshold = self.score_threshold
        thresholds = {
            "score_threshold": np.float32(score_threshold),
            "iou_threshold": np.float32(iou_threshold),
        }
        if len(images) == 1:
            yield from self._run([self._prepare(images[0])], 1, thresholds)
            return
        size = self.batch_size
        with ThreadPoolExecutor() as pool:
            ahead = pool.map(self._prepare, images[:size])
            for start in range(size, len(images) + size, size):
                ready, ahead = list(ahead), pool.map(self._prepare, images[start : start + size])
                yield from self._run(ready, size, thresholds)

    def _prepare(self, image: ImageSource) -> tuple[Letterbox, np.ndarray] | UserError:
        try:
            letterbox = Letterbox(image_size(image), self.canvas)
            return letterbox, letterbox.paint(image)
        except UserError as error:
            return error

    def _run(self, prepared: list, size: int, thresholds: dict) -> Iterator[Detections | UserError]:
        canvases = np.zeros((size, *self.canvas, 3), np.uint8)
        for index, item in enumerate(prepared):
            if not isinstance(item, UserError):
                canvases[index] = item[1]
        padded = jax.device_get(self._detect(self._weights, canvases, thresholds))
        for index, item in enumerate(prepared):
            yield item if isinstance(item, UserError) else unpad(padded, index, item[0])
