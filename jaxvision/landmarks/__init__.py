"""The landmarks task: the points of one face or body in an image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision import models, training
from jaxvision.config.detection import PredictConfig
from jaxvision.inference.files import Report, predict_files
from jaxvision.landmarks.evaluation import evaluate
from jaxvision.landmarks.fitting import train
from jaxvision.landmarks.plan import LandmarksPlan
from jaxvision.landmarks.predictor import Landmarker, Landmarks
from jaxvision.plots.overlays import draw_points
from jaxvision.run import Run

__all__ = ["Landmarker", "Landmarks", "evaluate", "load", "predict", "train"]


def load(run: Run) -> Landmarker:
    plan = run.read_plan(LandmarksPlan)
    model = training.restore(run.folder, plan.build_model())
    models.freeze(model)
    return Landmarker(model, plan.anatomy, plan.image_size)


def _shown(found: Landmarks) -> np.ndarray:
    return found.points if found.present else found.points[:0]


def predict(
    landmarker: Landmarker, images: list[str], pictures: list[Path] | None, config: PredictConfig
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
        pictures,
        describe=describe,
        draw=lambda pixels, found: draw_points(pixels, _shown(found)),
        score_threshold=config.score_threshold,
    )
