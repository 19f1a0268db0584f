"""What the detectors' recipes share: opening the data, and validating on it."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from flax import nnx

from jaxvision import data, training
from jaxvision.data.batches import CACHE_BYTES
from jaxvision.detection.evaluation import EVALUATION_THRESHOLDS, as_columns
from jaxvision.detection.predictor import DEFAULT_SCORE_THRESHOLD, Detections, Detector
from jaxvision.detection.scoring import score_detections
from jaxvision.inference import Prepared
from jaxvision.training.budget import SAVING_STEPS

_MIN_VALIDATION_IMAGES = 200


def open_training_data(request: training.Request) -> tuple[data.Dataset, data.Dataset]:
    """Gives the training set, and as much of the validation set as a timed run can afford."""
    splits, seconds = request.open_data(data.Splits), request.config.time_allowed
    train, val = splits.for_training()
    request.run.use_data(splits.fingerprint())
    most = len(val) if seconds is None else max(_MIN_VALIDATION_IMAGES, 2 * seconds)
    return train, val[:: math.ceil(len(val) / most)]


def preloaded_canvases(
    train: data.Dataset, val: data.Dataset, image_size: tuple[int, int], pad_size: int | None = None
) -> tuple[data.Canvases, data.Canvases]:
    examples = data.Canvases(train, image_size, pad_size)
    held_out = data.Canvases(val, image_size, pad_size, cache_bytes=CACHE_BYTES // 4)
    examples.preload()
    held_out.preload()
    return examples, held_out


def summarize(train: data.Dataset, val: data.Dataset, lines: Iterable[str]) -> str:
    """Describes the data, and adds a task's own lines."""
    return "\n  ".join(
        [
            f"{len(train)} training images, {len(val)} for validation, "
            f"{len(train.classes)} classes",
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
