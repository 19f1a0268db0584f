"""The YOLO task."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxvision import models, training
from jaxvision.config.prediction import PredictConfig
from jaxvision.config.run import Run
from jaxvision.detection.evaluation import evaluate_detector
from jaxvision.detection.prediction import predict_files
from jaxvision.detection.predictor import Detector
from jaxvision.detection.yolo.fitting import train
from jaxvision.detection.yolo.plan import YoloPlan
from jaxvision.errors import UserError

__all__ = ["evaluate", "load", "predict", "train"]


def load(run: Run) -> Detector:
    plan = run.read_plan(YoloPlan)
    model = training.restore(run.folder, plan.build_model())
    models.freeze(model)
    return Detector(
        model,
        plan.classes,
        plan.image_size,
        score_threshold=training.best_figures(run.folder)["score_threshold"],
        max_detections=plan.max_detections,
    )


def evaluate(run: Run, source: str | None, split: str | None) -> dict[str, Any]:
    return evaluate_detector(load(run), run, source, split)


def predict(
    run: Run, images: list[str], pictures: list[Path] | None, config: PredictConfig
) -> Iterator[dict[str, Any] | UserError]:
    return predict_files(load(run), images, pictures, config)
