"""`train detector`: a short trial chooses between fine-tuning DETR and training YOLO."""

import dataclasses
import timeit
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from jaxvision import models, training
from jaxvision.config import DetectorConfig, DetrConfig, TrainConfig, YoloConfig
from jaxvision.console import say
from jaxvision.detection.detr import DetrSpec
from jaxvision.detection.detr import defaults as detr
from jaxvision.detection.recipes import open_training_data
from jaxvision.detection.tiling import choose_tiling
from jaxvision.errors import UserError
from jaxvision.models.backbones import backbone_in
from jaxvision.run import Clock, Run
from jaxvision.training.distributed import joined, on_first

_FAMILIAR_AP = 0.1
"""Where DETR scores this with no training, fine-tuning it beats a new head."""
_CONFIGS: dict[str, Any] = {config.TASK: config for config in (DetrConfig, YoloConfig)}


def _trial(request: training.Request) -> tuple[str, dict[str, Any], str]:
    """Gives the task to train, its options, and the reason."""
    (train, val), spec, weights = open_training_data(request), DetrSpec(), request.config.weights
    if weights and (name := backbone_in(weights)) != spec.backbone:
        return "yolo", {}, f"--weights holds {name}"
    if choose_tiling(train, request.config.image_size, None):
        return "yolo", {}, "these objects are so small that they need tiles"
    if (most := len(detr.most_objects(train, val).labels)) > spec.sizes.queries:
        return "yolo", {}, f"an image has {most} objects, and DETR finds {spec.sizes.queries}"
    canvas, layers = detr.choose_canvas(request, train), detr.trained_layers(spec)
    trial = detr.try_untrained(detr.source_of(request), train, canvas, layers)
    score = f"untrained, DETR has AP {trial.ap:.2f} on {trial.images} of the training images"
    if trial.ap < _FAMILIAR_AP:
        return "yolo", {}, f"these objects are unlike COCO's ({score})"
    return "detr", {"start_from": trial.nearest}, f"these objects are like COCO's ({score})"


def _decide(config: DetectorConfig, clock: Clock, data: Any) -> tuple[str, dict[str, Any], str]:
    if run := Run.holding(config.out):
        return run.task, {"start_from": run.settings.get("start_from")}, ""
    if config.init:
        with clock.paused():
            return Run.open(config.init).task, {}, f"{config.init} is such a run"
    run = Run.new(Path(config.out), config.TASK)
    return _trial(training.Request(config=config, run=run, clock=clock, data=data))


def choose(config: DetectorConfig, clock: Clock, data: Any = None) -> TrainConfig:
    """Gives the config of the task that suits the data, or of the run that is to be resumed."""
    with joined(config):
        task, options, reason = on_first(lambda: _decide(config, clock, data))
        if task not in _CONFIGS:
            raise UserError(
                f"{config.init or config.out}: a {task} run goes on with `train {task}`"
            )
        if reason:
            say(f"Chose `train {task}`, as {reason}.")
    chosen = {name: tuple(value) for name, value in options.items() if value}
    return _CONFIGS[task](**vars(config), **chosen)


def with_prediction_time(recipe: training.Recipe) -> training.Recipe:
    """Adds to the summary how long the chosen network takes for one image on this machine."""
    models.freeze(model := nnx.clone(recipe.model))
    model.eval()
    detector = recipe.spec.predictor(model, {})
    image = np.zeros((*detector.canvas, 3), np.uint8)
    seconds = min(timeit.repeat(lambda: detector(image), number=1, repeat=4))
    each = " for each tile" if getattr(recipe.spec, "tiling", None) else ""
    summary = f"{recipe.summary}\n  one prediction takes {1000 * seconds:.0f} ms{each}"
    return dataclasses.replace(recipe, summary=summary)
