"""The table of tasks. A task's package is imported only when it is used.

A task's module offers:

- `train(config, run, clock)`
- `load(run)`, which gives an `inference.Predictor`
- `evaluate(predictor, run, source, split)`, which gives a dict for JSON
- `predict(predictor, images, images, config)`, which yields a dict or a UserError for each image

A task that uses another is handed a function for it, as a further keyword of `train` and `load`.
"""

import importlib
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from jaxvision.config.detection import (
    FasterRcnnConfig,
    FastRcnnConfig,
    LandmarksConfig,
    LocalizerConfig,
    RcnnConfig,
    SlidingWindowConfig,
    YoloConfig,
)
from jaxvision.config.faces import FacesConfig
from jaxvision.config.style import StyleConfig
from jaxvision.config.training import TrainConfig
from jaxvision.console import say
from jaxvision.errors import UserError
from jaxvision.run import Clock, Run


class Task(NamedTuple):
    config: type[TrainConfig]
    module: str


TASKS = {
    "yolo": Task(YoloConfig, "jaxvision.detection.yolo"),
    "localizer": Task(LocalizerConfig, "jaxvision.detection.localizer"),
    "sliding-window": Task(SlidingWindowConfig, "jaxvision.detection.sliding_window"),
    "rcnn": Task(RcnnConfig, "jaxvision.detection.rcnn"),
    "fast-rcnn": Task(FastRcnnConfig, "jaxvision.detection.rcnn"),
    "faster-rcnn": Task(FasterRcnnConfig, "jaxvision.detection.rcnn"),
    "landmarks": Task(LandmarksConfig, "jaxvision.landmarks"),
    "faces": Task(FacesConfig, "jaxvision.faces"),
    "style": Task(StyleConfig, "jaxvision.style"),
}


def module_of(run: Run) -> ModuleType:
    if run.task not in TASKS:
        raise UserError(f"{run.folder}: this jaxvision has no task {run.task!r}; upgrade it")
    return importlib.import_module(TASKS[run.task].module)


def _open_aligner(folder: Path) -> Callable:
    landmarker = load(folder, task="landmarks")
    if not Run.open(folder).finished:
        raise UserError(f"{folder}: this run has not finished; run its training command again")
    if len(landmarker.names) < 2:
        raise UserError(f"{folder}: aligning takes two points or more, and this run finds one")
    return landmarker.align


def _handed_to(run: Run) -> dict[str, Callable]:
    return {"open_aligner": _open_aligner} if run.task == "faces" else {}


def train(config: TrainConfig, clock: Clock | None = None) -> None:
    """Trains the task that `config` belongs to, or resumes it, as `jaxvision train` does."""
    clock = clock or Clock()
    config.check()
    task = next(name for name, task in TASKS.items() if type(config) is task.config)
    run = Run.for_training(task, config)
    from jaxvision.training.checkpoints import can_rebuild_best  # These import JAX.
    from jaxvision.training.distributed import joined

    if run.finished and not can_rebuild_best(run.folder):
        say(f"{run.folder} has already finished its {run.steps} steps.")
        return
    with joined(config, run):
        module_of(run).train(config, run, clock, **_handed_to(run))


def load(run: str | os.PathLike, *, task: str | None = None) -> Any:
    """The predictor of a run, with its best weights. It needs nothing but the folder."""
    opened = Run.open(run)
    if task not in (None, opened.task):
        raise UserError(f"{run}: this is a {opened.task} run, and not one of `train {task}`")
    from jaxvision.models.layers import blank  # Imports JAX.

    with blank(True):
        return module_of(opened).load(opened, **_handed_to(opened))
