"""The sliding-window task."""

from jaxvision import training
from jaxvision.detection.evaluation import evaluate
from jaxvision.detection.prediction import predict
from jaxvision.detection.predictor import calibrated_threshold
from jaxvision.detection.sliding_window.fitting import train
from jaxvision.detection.sliding_window.plan import WindowPlan
from jaxvision.detection.sliding_window.predictor import WindowDetector
from jaxvision.run import Run

__all__ = ["evaluate", "load", "predict", "train"]


def load(run: Run) -> WindowDetector:
    plan = run.read_plan(WindowPlan)
    classifier = training.restore(run.folder, plan.build_model())
    return WindowDetector(plan, classifier, score_threshold=calibrated_threshold(run))
