"""The localizer task: a detector that finds one object in an image."""

from jaxvision import models, training
from jaxvision.detection.localizer.evaluation import evaluate
from jaxvision.detection.localizer.fitting import train
from jaxvision.detection.localizer.plan import LocalizerPlan
from jaxvision.detection.prediction import predict
from jaxvision.detection.predictor import Detector, calibrated_threshold
from jaxvision.run import Run

__all__ = ["evaluate", "load", "predict", "train"]


def load(run: Run) -> Detector:
    plan = run.read_plan(LocalizerPlan)
    model = training.restore(run.folder, plan.build_model())
    models.freeze(model)
    threshold = calibrated_threshold(run)
    return Detector(
        model, plan.classes, plan.image_size, score_threshold=threshold, max_detections=1
    )
