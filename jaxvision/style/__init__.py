"""Neural style transfer: by optimising the pixels, or in one pass of a trained network."""

from jaxvision.style.objective import Costs, Objective, make_objective
from jaxvision.style.predictor import StyleSpec, load, predict
from jaxvision.style.recipe import evaluate, make_recipe
from jaxvision.style.stylizer import Stylizer
from jaxvision.training import train

__all__ = [
    "Costs",
    "Objective",
    "StyleSpec",
    "Stylizer",
    "evaluate",
    "load",
    "make_objective",
    "make_recipe",
    "predict",
    "train",
]
