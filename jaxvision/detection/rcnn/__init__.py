"""The tasks `rcnn`, `fast-rcnn` and `faster-rcnn`."""

from typing import Any

from jaxvision import models, training
from jaxvision.data.proposals import cached_selective_search
from jaxvision.detection import evaluation
from jaxvision.detection.prediction import predict
from jaxvision.detection.predictor import Detector, calibrated_threshold
from jaxvision.detection.rcnn.fitting import train
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.detection.rcnn.predictor import SearchingDetector, make_detector
from jaxvision.run import Run

__all__ = ["evaluate", "load", "predict", "train"]


def load(run: Run) -> Detector:
    plan = run.read_plan(RcnnPlan)
    model = training.restore(run.folder, plan.build_model())
    models.freeze(model)
    return make_detector(plan, model, calibrated_threshold(run))


def evaluate(detector: Detector, run: Run, source: str | None, split: str | None) -> dict[str, Any]:
    """A data set comes round again, so its proposals are cached. A user's photographs' are not."""
    if isinstance(detector, SearchingDetector):
        detector.search = cached_selective_search
    return evaluation.evaluate(detector, run, source, split)
