"""A network as a detector: images of any size in, boxes in their own pixels out."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array
from PIL import Image

from jaxvision import ops
from jaxvision.backend import on_cpu
from jaxvision.config.detection import PredictConfig
from jaxvision.data.io.images import ImageSource, image_size
from jaxvision.data.letterbox import Letterbox
from jaxvision.inference import Predictor, Prepared
from jaxvision.inference.files import Report, predict_files
from jaxvision.plots.overlays import draw_boxes

_PIXELS_IN_A_CPU_BATCH = 100_000

DEFAULT_SCORE_THRESHOLD = 0.25
"""For a model whose validation found nothing to calibrate on."""


class Detection(NamedTuple):
    """One object."""

    box: np.ndarray
    score: float
    label: int
    name: str


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Detections:
    """One image's objects, by falling score. They behave like an array of objects.

    `len(found)` counts them, `found[found.scores > 0.9]` selects some, and iterating gives each
    as a `Detection`.
    """

    boxes: np.ndarray
    """`[objects, 4]`: `xyxy` in the image's pixels."""
    scores: np.ndarray
    labels: np.ndarray
    """Indices into `classes`."""
    classes: Sequence[str] = dataclasses.field(default=(), repr=False, metadata={"static": True})
    points: np.ndarray | None = dataclasses.field(default=None, repr=False)
    """`[objects, points, 2]`: each one's keypoints as (x, y), from a detector that finds some."""

    @property
    def names(self) -> list[str]:
        """The class name of each object."""
        return [self.classes[i] if self.classes else str(i) for i in self.labels.tolist()]

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        return map(Detection, self.boxes, self.scores.tolist(), self.labels.tolist(), self.names)

    def __getitem__(self, index: Any) -> Any:
        """Gives the objects that a mask, a slice or indices select, or for one index the object."""
        if isinstance(index, int | np.integer):
            return next(iter(self[[index]]))
        arrays = {name: x[index] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return dataclasses.replace(self, **arrays)


def suppress(candidates: tuple[Array, ...], limit: int, thresholds: dict[str, Any]) -> tuple:
    """Applies NMS by class to a batch of boxes, scores and labels. Label -1 pads the result."""
    kept = ops.nms(*candidates, max_output=limit, **thresholds)
    boxes, scores, labels = jax.vmap(lambda kept, *xs: [x[kept] for x in xs])(kept, *candidates)
    return boxes, scores, jnp.where(kept >= 0, labels, -1)


def score_threshold_in(metrics: Mapping[str, Any]) -> float:
    """Gives the threshold that validation calibrated, if there was one."""
    return metrics.get("score_threshold", DEFAULT_SCORE_THRESHOLD)


def _detect(limit: int, model: Any, inputs: Any, **thresholds: Array) -> tuple:
    return suppress(model.candidates(inputs), limit, thresholds)


def _batch_size(canvas: tuple[int, int]) -> int:
    """Chooses the batch size. On a CPU a batch pays only while its features stay in the cache."""
    return int(np.clip(_PIXELS_IN_A_CPU_BATCH // np.prod(canvas), 1, 4)) if on_cpu() else 32


class Detector(Predictor[Detections]):
    """Finds objects. A call takes `score_threshold` and `iou_threshold`.

    `model.candidates(images)` gives boxes, scores and labels for images of the size `canvas`.
    Detections score above `score_threshold`, by default the one calibrated in training.
    """

    TASK = "yolo"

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

    def finish(self, outputs: tuple, context: Letterbox) -> Detections:
        """Drops the padding, and the boxes that lie wholly in the canvas's border."""
        boxes, scores, labels = outputs
        boxes = context.to_original(boxes)
        real = (labels >= 0) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return Detections(boxes, scores, labels, tuple(self.classes))[real]

    def options(
        self, *, score_threshold: float | None = None, iou_threshold: float = 0.5
    ) -> dict[str, np.float32]:
        score = self.score_threshold if score_threshold is None else score_threshold
        return {"score_threshold": np.float32(score), "iou_threshold": np.float32(iou_threshold)}

    def draw(self, image: np.ndarray, found: Detections) -> Image.Image:
        return draw_boxes(image, found.boxes, found.labels, self.classes, found.scores)


def _as_json(found: Detections) -> dict[str, Any]:
    rows = [
        {"box": [round(x, 2) for x in box.tolist()], "score": score, "label": name}
        for box, score, _, name in found
    ]
    if found.points is not None:
        points = found.points.astype(float).round(2).tolist()
        rows = [{"points": own} | row for own, row in zip(points, rows, strict=True)]
    return {"detections": rows}


def predict(
    detector: Detector, images: list[str], outputs: list[Path] | None, config: PredictConfig
) -> Iterator[Report]:
    """Does `jaxvision predict` for any detector."""
    return predict_files(
        detector, images, outputs, describe=_as_json, draw=detector.draw, **config.chosen()
    )
