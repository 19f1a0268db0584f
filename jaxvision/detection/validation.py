"""Validating a detector: AP, and the score threshold that is calibrated with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxvision.config.training import TrainConfig
from jaxvision.data import Dataset
from jaxvision.detection.evaluation import as_columns
from jaxvision.detection.predictor import DEFAULT_SCORE_THRESHOLD, Detections
from jaxvision.detection.scoring import score_detections

_MIN_IMAGES = 200


def validation_sample(val: Dataset, config: TrainConfig) -> Dataset:
    """All of it, unless that would take much of a timed run."""
    if config.time_allowed is None:
        return val
    most = max(_MIN_IMAGES, 2 * config.time_allowed)
    return val[:: int(np.ceil(len(val) / most))]


def validation_figures(dataset: Dataset, detections: Sequence[Detections]) -> dict[str, Any]:
    scores = score_detections(dataset, as_columns(detections, dataset.classes, dataset))
    return {
        "ap": scores.figures["ap"],
        "ap50": scores.figures["ap50"],
        "score_threshold": scores.best_threshold or DEFAULT_SCORE_THRESHOLD,
    }
