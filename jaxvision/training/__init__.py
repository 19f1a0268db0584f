"""The state, the pmapped step, the loop and checkpoints. Nothing here knows a task."""

from jaxvision.training.budget import Budget
from jaxvision.training.checkpoints import best_figures, restore
from jaxvision.training.loop import Validation, fit
from jaxvision.training.optimizers import default_optimizer, warmup_then_decay
from jaxvision.training.runs import backbone_weights, fit_run, save_imported
from jaxvision.training.state import DEVICE_AXIS, TrainState, init_state
from jaxvision.training.step import device_mean, make_step

__all__ = [
    "DEVICE_AXIS",
    "Budget",
    "TrainState",
    "Validation",
    "backbone_weights",
    "best_figures",
    "default_optimizer",
    "device_mean",
    "fit",
    "fit_run",
    "init_state",
    "make_step",
    "restore",
    "save_imported",
    "warmup_then_decay",
]
