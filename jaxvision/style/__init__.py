"""Neural style transfer: by optimising the pixels, or in one pass of a trained network."""

from jaxvision.style.objective import Costs, Objective, make_objective
from jaxvision.style.one_pass.evaluation import evaluate
from jaxvision.style.one_pass.fitting import train
from jaxvision.style.one_pass.predictor import load, predict
from jaxvision.style.stylizer import Stylizer

__all__ = [
    "Costs",
    "Objective",
    "Stylizer",
    "evaluate",
    "load",
    "make_objective",
    "predict",
    "train",
]
