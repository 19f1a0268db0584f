"""Recipes, the pmapped step, the loop and checkpoints. Nothing here knows a task."""

from jaxvision.training.budget import Budget
from jaxvision.training.checkpoints import best_figures, restore
from jaxvision.training.features import StagedLoss
from jaxvision.training.logs import read_log
from jaxvision.training.loop import Validation, fit
from jaxvision.training.optimizers import default_optimizer, warmup_then_decay
from jaxvision.training.recipe import Recipe, save_imported, state_and_step, train
from jaxvision.training.request import Request, backbone_weights, first_stages
from jaxvision.training.spec import BackboneSpec, ClassAxis, Spec
from jaxvision.training.state import DEVICE_AXIS, TrainState, init_state
from jaxvision.training.step import device_gather, device_mean, make_step

__all__ = [
    "DEVICE_AXIS",
    "BackboneSpec",
    "Budget",
    "ClassAxis",
    "Recipe",
    "Request",
    "Spec",
    "StagedLoss",
    "TrainState",
    "Validation",
    "backbone_weights",
    "best_figures",
    "default_optimizer",
    "device_gather",
    "device_mean",
    "first_stages",
    "fit",
    "init_state",
    "make_step",
    "read_log",
    "restore",
    "save_imported",
    "state_and_step",
    "train",
    "warmup_then_decay",
]
