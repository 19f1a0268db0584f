"""The YOLO task."""

from jaxvision import models, training
from jaxvision.detection.evaluation import evaluate
from jaxvision.detection.prediction import predict
from jaxvision.detection.predictor import Detector, calibrated_threshold
from jaxvision.detection.yolo.fitting import train
from jaxvision.detection.yolo.plan import YoloPlan
from jaxvision.run import Run

__all__ = ["evaluate", "load", "predict", "train"]


def load(run: Run) -> Detector:
    plan = run.read_plan(YoloPlan)
    model = training.restore(run.folder, plan.build_model())
    models.freeze(model)
    return Detector(
        model,
        plan.classes,
        plan.image_size,
        score_threshold=calibrated_threshold(run),
        max_detections=plan.max_detections,
    )
