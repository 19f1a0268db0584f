"""`jaxvision train rcnn`, `fast-rcnn` and `faster-rcnn`."""

import math
from collections.abc import Sequence
from typing import Any

from jaxvision import data, training
from jaxvision.config.clock import Clock
from jaxvision.config.rcnn import RegionsConfig
from jaxvision.config.run import Run
from jaxvision.data.batches import CACHE_BYTES
from jaxvision.detection.rcnn.defaults import derive_plan
from jaxvision.detection.rcnn.examples import SearchedCanvases
from jaxvision.detection.rcnn.objective import make_loss
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.detection.rcnn.validation import make_validation
from jaxvision.detection.training_data import describe_data, open_training_data

_PIXELS_SEARCHED_A_SECOND = 5e5
"""By selective search, on two cores."""


def _examples(plan: RcnnPlan, canvases: data.Canvases, seconds: float | None) -> Sequence[Any]:
    """Searches all images at once, unless that would take much of the run's time."""
    canvases.preload()
    if not plan.searches:
        return canvases
    searched = SearchedCanvases(canvases, plan.proposals)
    needed = len(canvases) * math.prod(plan.image_size) / _PIXELS_SEARCHED_A_SECOND
    if seconds is None or needed < seconds / 3:
        searched.proposals.preload()
    return searched


def train(config: RegionsConfig, run: Run, clock: Clock) -> None:
    sets = train_set, val_set = open_training_data(config, run, clock)
    plan = run.settle_plan(config, RcnnPlan, lambda config: derive_plan(run.task, config, *sets))
    canvases = data.Canvases(train_set, plan.image_size, plan.pad_size)
    held_out = data.Canvases(val_set, plan.image_size, plan.pad_size, cache_bytes=CACHE_BYTES // 4)
    weights = training.backbone_weights(config, plan.backbone, clock)
    model = plan.build_model(weights=weights, seed=config.seed)
    examples, val_examples = (_examples(plan, x, config.time_allowed) for x in (canvases, held_out))
    training.fit_run(
        run,
        config,
        clock,
        summary=f"{describe_data(train_set, val_set)}\n{plan.describe()}",
        model=model,
        loss_fn=make_loss(plan),
        learning_rate=plan.learning_rate,
        batches=data.shuffled_batches(examples, plan.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / plan.batch_size,
        validation=make_validation(plan, held_out, val_examples),
    )
