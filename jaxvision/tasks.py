"""The table of tasks, and the functions that serve them all. A task is imported when it is used.

A task's module offers:

- `make_recipe(request)`, which turns a `training.Request` into a `training.Recipe`
- `load`, which is that of its `training.Spec`
- `evaluate(predictor, run, source, split)`, which gives a dict for JSON
- `predict(predictor, images, outputs, config)`, which yields a dict or a UserError for each image
"""

import dataclasses
import importlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxvision import config as configs
from jaxvision.config import TrainConfig
from jaxvision.config.detection import check_image_size, check_tile
from jaxvision.config.pretrained import PRETRAINED
from jaxvision.errors import UserError
from jaxvision.run import Clock, Run

if TYPE_CHECKING:
    from jaxvision.training import Recipe


class Task(NamedTuple):
    config: type[TrainConfig]
    module: str


TASKS = {
    task.config.TASK: task
    for task in (
        Task(configs.YoloConfig, "jaxvision.detection.yolo"),
        Task(configs.DetrConfig, "jaxvision.detection.detr"),
        Task(configs.LocalizerConfig, "jaxvision.detection.localizer"),
        Task(configs.SlidingWindowConfig, "jaxvision.detection.sliding_window"),
        Task(configs.RcnnConfig, "jaxvision.detection.rcnn"),
        Task(configs.FastRcnnConfig, "jaxvision.detection.rcnn"),
        Task(configs.FasterRcnnConfig, "jaxvision.detection.rcnn"),
        Task(configs.LandmarksConfig, "jaxvision.landmarks"),
        Task(configs.FacesConfig, "jaxvision.faces"),
        Task(configs.StyleConfig, "jaxvision.style"),
    )
}


def module_of(run: Run) -> ModuleType:
    # A pretrained model whose task cannot be trained brings the module for it.
    modules = {row.task: row.module for row in PRETRAINED.values()}
    modules |= {name: task.module for name, task in TASKS.items()}
    if run.task not in modules:
        raise UserError(f"{run.folder}: this jaxvision has no task {run.task!r}; upgrade it")
    return importlib.import_module(modules[run.task])


def _recipe(config: TrainConfig, run: Run, **options: Any) -> "Recipe":
    from jaxvision import training  # Imports JAX.
    from jaxvision.training.distributed import joined

    with joined(config):
        request = training.Request(config=run.as_first_planned(config), run=run, **options)
        return dataclasses.replace(module_of(run).make_recipe(request), config=config)


def _choice() -> ModuleType:
    """Imports `train detector`, which is no task of its own: it chooses one."""
    return importlib.import_module("jaxvision.detection.choice")


def recipe(
    config: TrainConfig, *, data: Any = None, backbone: Any = None, loss: Callable | None = None
) -> "Recipe":
    """Turns a task's config into a `training.Recipe`, to change and then give to `train`.

    Args:
        config: Such as a `config.YoloConfig`.
        data: A data set, as from `data.from_arrays`, or `{"train": ..., "val": ...}`. It takes
            the place of `config.data`.
        backbone: An NNX module with `.channels`, which maps float RGB images from 0 to 255 to a
            list of features at strides 4, 8 and so on.
        loss: Replaces the task's array loss, such as `losses.yolo_loss`, and has its signature.
    """
    if isinstance(data, str | os.PathLike):
        config, data = dataclasses.replace(config, data=os.fspath(data)), None
    elif data is not None:
        config = dataclasses.replace(config, data=None)
    config.check()
    if isinstance(config, configs.DetectorConfig):
        config = _choice().choose(config, Clock(), data)
    # Compiled code is cached by the loss, and a partial is hashable even if the callable is not.
    loss = loss and partial(loss)
    return _recipe(config, Run.for_training(config), data=data, backbone=backbone, loss=loss)


def _train_config(config: TrainConfig, clock: Clock) -> None:
    config.check()
    if chooses := isinstance(config, configs.DetectorConfig):
        config = _choice().choose(config, clock)
    run = Run.for_training(config)
    # These import JAX, which is slow, so they come after the checks above.
    from jaxvision import training
    from jaxvision.training.recipe import has_finished

    if not (run.from_config and has_finished(run)):
        made = _recipe(config, run, clock=clock, from_config=True)
        made = _choice().with_prediction_time(made) if chooses else made
        training.train(made, clock, from_config=True)


def train(config: "TrainConfig | Recipe", clock: Clock | None = None) -> None:
    """Trains a recipe, or a config as `jaxvision train` does. The same call resumes the run."""
    clock = clock or Clock()
    if isinstance(config, TrainConfig):
        _train_config(config, clock)
    else:
        from jaxvision import training

        training.train(config, clock)


def load(
    run: str | os.PathLike,
    *,
    backbone: Any = None,
    model: Any = None,
    task: str | None = None,
    image_size: int | None = None,
    tile: int | None = None,
) -> Any:
    """Gives the predictor of a run, with its best weights. It runs no code from the folder.

    Args:
        run: The run's folder, or the name of a pretrained model.
        backbone: A module like the one that `recipe` was given, if it was given one.
        model: A network like the recipe's `model`, if that was replaced or altered.
        task: Refuses a run of any other task.
        image_size: For DETR, the long side that images are scaled to. Less is faster.
        tile: Makes a detector work on overlapping tiles of this many pixels, or with 0 on whole
            images. By default it does as it was trained.
    """
    check_tile(tile)
    check_image_size(image_size)
    opened = Run.open(run, task)
    predictor = module_of(opened).load(opened, backbone=backbone, model=model)
    if image_size:
        predictor.use_image_size(image_size)
    if tile is not None:
        from jaxvision.detection.tiling import retiled  # Imports JAX.

        predictor = retiled(predictor, tile)
    return predictor


def as_predictor(given: Any) -> tuple[Any, Run]:
    """Gives the predictor and the run of a folder, or of a predictor, which may have no run."""
    predictor = load(given) if isinstance(given, str | os.PathLike) else given
    if predictor.run:
        return predictor, predictor.run
    run = Run(folder=Path(type(predictor).__name__), task=predictor.TASK, settings={"data": None})
    run.read_only = True
    return predictor, run


def evaluate(predictor: Any, data: Any = None, split: str | None = None) -> dict[str, Any]:
    """Scores a predictor or a run's folder, and gives what `jaxvision evaluate --json` prints.

    Args:
        predictor: What `load` gave, or a run's folder.
        data: A source or a data set. By default, the run's own.
        split: By default test, or val if there is no test split.
    """
    predictor, run = as_predictor(predictor)
    return module_of(run).evaluate(predictor, run, run.source(data), split)


def _shared_data(runs: Sequence[Run]) -> Any:
    sources = {run.settings["data"] for run in runs} - {None}
    if len(sources) > 1:
        raise UserError("these runs were trained on different data; give --data to compare them on")
    return runs[0].source(next(iter(sources), None))


def compare(
    predictors: Sequence[Any], data: Any = None, split: str | None = None
) -> list[dict[str, Any]]:
    """Scores predictors or runs on the same data, and gives what `jaxvision compare --json` prints.

    Each gets a dict with its name under "run", and the metrics of `evaluate`. For detectors,
    "within_noise" says whether chance could explain how far the mAP is behind the best one's.
    """
    from jaxvision.detection import evaluation  # Imports JAX.
    from jaxvision.detection.predictor import Detector

    if isinstance(predictors, str) or len(predictors) < 2:
        raise UserError("name two or more runs to compare")
    loaded, runs = zip(*map(as_predictor, predictors), strict=True)
    source = _shared_data(runs) if data is None else runs[0].source(data)
    if all(isinstance(predictor, Detector) for predictor in loaded):
        rows = evaluation.compare(loaded, runs, source, split)
    elif len(kinds := {run.task for run in runs}) == 1:
        rows = [evaluate(predictor, source, split) for predictor in loaded]
    else:
        raise UserError(f"runs of {' and '.join(sorted(kinds))} have no metrics in common")
    return [{"run": run.name, **row} for run, row in zip(runs, rows, strict=True)]
