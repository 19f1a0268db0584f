"""`jaxvision train rcnn`, `fast-rcnn` and `faster-rcnn`."""

from collections.abc import Sequence
from typing import Any

from jaxvision import data, training
from jaxvision.config.detection import RegionsConfig
from jaxvision.detection.rcnn.defaults import derive_plan
from jaxvision.detection.rcnn.examples import SearchedCanvases, within_time
from jaxvision.detection.rcnn.objective import make_loss
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.detection.rcnn.validation import make_validation
from jaxvision.detection.training_data import describe_data, open_training_data, preloaded_canvases
from jaxvision.run import Clock, Run


def _examples(plan: RcnnPlan, canvases: data.Canvases) -> Sequence[Any]:
    return SearchedCanvases(canvases, plan.proposals) if plan.searches else canvases


def _summary(plan: RcnnPlan, sets: tuple, train_set: data.Dataset, val_set: data.Dataset) -> str:
    lines = [describe_data(*sets), plan.describe()]
    if len(train_set) + len(val_set) < sum(map(len, sets)):
        lines.insert(1, f"  there is time for only {len(train_set)} and {len(val_set)} of them")
    return "\n".join(lines)


def train(config: RegionsConfig, run: Run, clock: Clock) -> None:
    sets = open_training_data(config, run, clock)
    plan = run.settle_plan(config, RcnnPlan, lambda config: derive_plan(run.task, config, *sets))
    train_set, val_set = within_time(plan, *sets, config.time_allowed)
    canvases, held_out = preloaded_canvases(train_set, val_set, plan.image_size, plan.pad_size)
    weights = training.backbone_weights(config, plan.backbone, clock)
    model = plan.build_model(weights=weights, seed=config.seed)
    examples, val_examples = _examples(plan, canvases), _examples(plan, held_out)
    training.fit_run(
        run,
        config,
        clock,
        summary=_summary(plan, sets, train_set, val_set),
        model=model,
        loss_fn=make_loss(plan),
        learning_rate=plan.learning_rate,
        batches=data.shuffled_batches(examples, plan.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / plan.batch_size,
        validation=make_validation(plan, held_out, val_examples),
    )
