"""The tasks `rcnn`, `fast-rcnn` and `faster-rcnn`."""

from jaxvision import models, training
from jaxvision.config.run import Run
from jaxvision.detection.evaluation import evaluate
from jaxvision.detection.prediction import predict
from jaxvision.detection.predictor import Detector, calibrated_threshold
from jaxvision.detection.rcnn.fitting import train
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.detection.rcnn.predictor import make_detector

__all__ = ["evaluate", "load", "predict", "train"]


def load(run: Run) -> Detector:
    plan = run.read_plan(RcnnPlan)
    model = training.restore(run.folder, plan.build_model())
    models.freeze(model)
    return make_detector(plan, model, calibrated_threshold(run))
