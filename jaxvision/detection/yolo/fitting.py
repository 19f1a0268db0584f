"""`jaxvision train yolo`."""

import numpy as np

from jaxvision import data, training
from jaxvision.config.detection import YoloConfig
from jaxvision.console import say
from jaxvision.detection.training_data import describe_data, open_training_data, preloaded_canvases
from jaxvision.detection.yolo.defaults import derive_plan
from jaxvision.detection.yolo.objective import make_loss
from jaxvision.detection.yolo.plan import YoloPlan
from jaxvision.detection.yolo.validation import make_validation
from jaxvision.run import Clock, Run
from jaxvision.training.logs import read_log


def _report_unplaced(run: Run) -> None:
    rates = [row["unplaced_per_image"] for row in read_log(run.folder) if row["split"] == "train"]
    if any(rates):
        say(
            f"{1000 * np.mean(rates):.1f} objects in 1,000 training images found no free anchor; "
            "more --anchors or finer --strides make room."
        )


def train(config: YoloConfig, run: Run, clock: Clock) -> None:
    train_set, val_set = open_training_data(config, run, clock)
    plan = run.settle_plan(config, YoloPlan, lambda config: derive_plan(config, train_set, val_set))
    examples, held_out = preloaded_canvases(train_set, val_set, plan.image_size, plan.pad_size)
    weights = training.backbone_weights(config, plan.backbone, clock)
    training.fit_run(
        run,
        config,
        clock,
        summary=f"{describe_data(train_set, val_set)}\n{plan.describe()}",
        model=plan.build_model(weights=weights, seed=config.seed),
        loss_fn=make_loss(plan),
        learning_rate=plan.learning_rate,
        batches=data.shuffled_batches(examples, plan.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / plan.batch_size,
        validation=make_validation(plan, held_out),
    )
    _report_unplaced(run)
