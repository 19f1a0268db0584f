"""A network as a detector: images of any size in, boxes in their own pixels out."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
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
from jaxvision.config.detection import ResultsConfig
from jaxvision.data.io.images import ImageSource, image_size
from jaxvision.data.letterbox import Letterbox
from jaxvision.detection.crops import CropWriter
from jaxvision.errors import UserError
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


def suppress(
    candidates: tuple[Array, ...], limit: int, thresholds: dict[str, Any], voting: bool = False
) -> tuple:
    """Applies NMS by class to a batch of boxes, scores and labels. Label -1 pads the result.

    With `voting`, each box becomes the mean of those that it suppressed, led by the best ones.
    """
    kept = ops.nms(*candidates, max_output=limit, **thresholds)
    boxes, scores, labels = jax.vmap(lambda kept, *xs: [x[kept] for x in xs])(kept, *candidates)
    if voting:
        near = jnp.maximum(thresholds["iou_threshold"], 0.5)
        voters, weights, classes = candidates
        boxes = ops.vote_boxes(voters, weights**4, classes, kept, iou_threshold=near)
    return boxes, scores, jnp.where(kept >= 0, labels, -1)


def score_threshold_in(metrics: Mapping[str, Any]) -> float:
    """Gives the threshold that validation calibrated, if there was one."""
    return metrics.get("score_threshold", DEFAULT_SCORE_THRESHOLD)


def _detect(settings: tuple[int, bool], model: Any, inputs: Any, **thresholds: Array) -> tuple:
    limit, voting = settings
    return suppress(model.candidates(inputs), limit, thresholds, voting)


def _batch_size(canvas: tuple[int, int]) -> int:
    """Chooses the batch size. On a CPU a batch pays only while its features stay in the cache."""
    return int(np.clip(_PIXELS_IN_A_CPU_BATCH // np.prod(canvas), 1, 4)) if on_cpu() else 32


class Detector(Predictor[Detections]):
    """Finds objects. A call takes `score_threshold`, `iou_threshold` and the `classes` to keep.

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
        voting: bool = False,
    ) -> None:
        super().__init__(model, _detect, (max_detections, voting), batch_size=_batch_size(canvas))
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

    def labels_of(self, names: str | Sequence[str]) -> list[int]:
        """Gives the index of each class, and refuses a name that this detector does not know."""
        names = [names] if isinstance(names, str) else names
        if unknown := [name for name in names if name not in self.classes]:
            known = ", ".join(get_close_matches(str(unknown[0]), self.classes, 100, 0))
            raise UserError(f"there is no class {unknown[0]!r}; this model knows {known}")
        return [self.classes.index(name) for name in names]

    def stream_prepared(
        self, prepared: Iterable[Any], *, classes: str | Sequence[str] | None = None, **options: Any
    ) -> Iterator[Any]:
        return self._only(classes, super().stream_prepared(prepared, **options))

    def _only(self, classes: str | Sequence[str] | None, results: Iterator[Any]) -> Iterator[Any]:
        if classes is None:
            return results
        wanted = self.labels_of(classes)
        return (x if isinstance(x, UserError) else x[np.isin(x.labels, wanted)] for x in results)

    def draw(self, image: np.ndarray, found: Detections, *, labels: bool = True) -> Image.Image:
        """Draws the boxes on a copy of the image, with their names and scores if `labels`."""
        classes = self.classes if labels else None
        return draw_boxes(image, found.boxes, found.labels, classes, found.scores)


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
    detector: Detector, images: list[str], outputs: list[Path] | None, config: ResultsConfig
) -> Iterator[Report]:
    """Does `jaxvision predict` for any detector."""
    detector.labels_of(config.classes or ())
    return predict_files(
        detector,
        images,
        outputs,
        describe=_as_json,
        draw=partial(detector.draw, labels=not config.hide_labels),
        keep=CropWriter(config.crops) if config.crops else None,
        classes=config.classes or None,
        **config.chosen(),
    )
