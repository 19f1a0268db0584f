"""What the detectors' recipes share: opening the data, and validating on it."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from flax import nnx

from jaxvision import data, training
from jaxvision.backend import on_cpu
from jaxvision.config.detection import TilingConfig
from jaxvision.data.batches import cache_size
from jaxvision.detection.defaults import kept_from_init
from jaxvision.detection.evaluation import EVALUATION_THRESHOLDS, as_columns
from jaxvision.detection.predictor import DEFAULT_SCORE_THRESHOLD, Detections, Detector
from jaxvision.detection.scoring import score_detections
from jaxvision.detection.tiling import Tiles, Tiling, choose_tiling, cut_tiles, stored_tiling
from jaxvision.inference import Prepared
from jaxvision.training.budget import SAVING_STEPS

_MIN_VALIDATION_IMAGES = 200
_TILES_A_SECOND = 25


def _tiling(request: training.Request, train: data.Dataset) -> Tiling | None:
    """Gives the tiling of a resumed run, else that of `--init` on known classes, else a new one."""
    config = request.config
    if not isinstance(config, TilingConfig):
        return None
    if request.run.network:
        return stored_tiling(request.run)
    if (
        config.tile is None
        and request.init
        and request.init.training
        and kept_from_init(request, train)
    ):
        return stored_tiling(request.init)
    return choose_tiling(train, config.image_size, config.tile)


def _as_tiles(
    train: data.Dataset, val: data.Dataset, tiling: Tiling, seconds: float | None
) -> tuple[Tiles, Tiles]:
    """Cuts no more tiles than the run can see. Whole images would be too slow to validate on."""
    seen = _TILES_A_SECOND * seconds if seconds and on_cpu() else math.inf
    validated = max(64, 0.8 * seconds) if seconds and on_cpu() else 2 * _MIN_VALIDATION_IMAGES
    return cut_tiles(train, tiling, 0.5, seen), cut_tiles(val, tiling, 0.5, validated)


def open_training_data(request: training.Request) -> tuple[data.Dataset, data.Dataset]:
    """Gives the training set, and as much of the validation set as a timed run can afford."""
    splits, seconds = request.open_data(data.Splits), request.config.time_allowed
    train, val = splits.for_training()
    request.run.use_data(splits.fingerprint())
    if tiling := _tiling(request, train):
        return _as_tiles(train, val, tiling, seconds)
    most = len(val) if seconds is None else max(_MIN_VALIDATION_IMAGES, 2 * seconds)
    return train, val[:: math.ceil(len(val) / most)]


def preloaded_canvases(
    train: data.Dataset, val: data.Dataset, image_size: tuple[int, int], pad_size: int | None = None
) -> tuple[data.Canvases, data.Canvases]:
    examples = data.Canvases(train, image_size, pad_size)
    held_out = data.Canvases(val, image_size, pad_size, cache_bytes=cache_size() // 4)
    examples.preload()
    held_out.preload()
    return examples, held_out


def _describe_images(train: data.Dataset, val: data.Dataset) -> Iterator[str]:
    images = [x.images if isinstance(x, Tiles) else len(x) for x in (train, val)]
    yield f"{images[0]} training images, {images[1]} for validation, {len(train.classes)} classes"
    if isinstance(train, Tiles):
        yield f"cut into {len(train)} and {len(val)} {train.tiling}"
    elif choose_tiling(train, None, None):
        yield "many objects are so small that whole images lose them; `train yolo` uses tiles"


def summarize(train: data.Dataset, val: data.Dataset, lines: Iterable[str]) -> str:
    """Describes the data, and adds a task's own lines."""
    return "\n  ".join(
        [
            *_describe_images(train, val),
            *lines,
        ]
    )


def forward_cost(spec: Any, settings: Any) -> float:
    """Estimates the time of validating one image, in training steps."""
    return (0.8 if settings.frozen_stages == spec.stages else 0.4) / settings.batch_size


def average_precision(
    _: Detector, dataset: data.Dataset, found: list[Detections]
) -> dict[str, Any]:
    """Gives the mAP, and the score threshold of best F1."""
    scores = score_detections(dataset, as_columns(found, dataset.classes, dataset))
    threshold = scores.best_threshold or DEFAULT_SCORE_THRESHOLD
    return {
        "ap": scores.figures["ap"],
        "ap50": scores.figures["ap50"],
        "score_threshold": threshold,
    }


def validation(
    detector_of: Callable[[Any, dict], Detector],
    canvases: data.Canvases,
    *,
    cost: float = 0.1,
    inputs: Callable[[int], Any] | None = None,
    measure: Callable[[Any, data.Dataset, list], dict[str, Any]] = average_precision,
    score: str = "ap",
) -> training.Validation:
    """Validates any detector on held-out images, through the predictor that a user will get.

    Args:
        detector_of: A spec's `predictor`.
        canvases: The held-out images.
        cost: The time of one image, in training steps.
        inputs: Gives the network's input for an image's index, if that is more than its canvas.
        measure: Turns the detector, the data set and the detections into metrics.
        score: The metric that chooses the best checkpoint.
    """
    count, inputs = len(canvases), inputs or (lambda index: canvases[index].images)

    def validate(model: nnx.Module) -> dict[str, Any]:
        detector = detector_of(model, {})
        prepared = (Prepared(inputs(index), canvases.letterbox(index)) for index in range(count))
        found = list(detector.stream_prepared(prepared, **EVALUATION_THRESHOLDS))
        return measure(detector, canvases.dataset, found)

    return training.Validation(validate, score, cost=cost * count + SAVING_STEPS, images=count)
