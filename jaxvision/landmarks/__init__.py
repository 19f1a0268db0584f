"""The landmarks task: the points of one face or body in an image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision.config.detection import PredictConfig
from jaxvision.inference.files import Report, predict_files
from jaxvision.landmarks.evaluation import evaluate
from jaxvision.landmarks.predictor import Landmarker, Landmarks, LandmarksSpec
from jaxvision.landmarks.recipe import make_recipe, validation
from jaxvision.landmarks.schema import KeypointSchema, measure_schema
from jaxvision.plots.overlays import draw_points
from jaxvision.training import train

__all__ = [
    "KeypointSchema",
    "Landmarker",
    "Landmarks",
    "LandmarksSpec",
    "evaluate",
    "load",
    "make_recipe",
    "measure_schema",
    "predict",
    "train",
    "validation",
]


load = LandmarksSpec.load


def _shown(found: Landmarks) -> np.ndarray:
    return found.points if found.present else found.points[:0]


def predict(
    landmarker: Landmarker, images: list[str], outputs: list[Path] | None, config: PredictConfig
) -> Iterator[Report]:
    def describe(found: Landmarks) -> dict[str, Any]:
        points = [
            {"point": [round(x, 2), round(y, 2)], "name": name}
            for name, (x, y) in zip(landmarker.names, _shown(found).tolist(), strict=False)
        ]
        return {"score": found.score, "points": points}

    return predict_files(
        landmarker,
        images,
        outputs,
        describe=describe,
        draw=lambda pixels, found: draw_points(pixels, _shown(found)),
        score_threshold=config.score_threshold,
    )
