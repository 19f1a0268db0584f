"""`jaxvision train yolo`."""

import jax
import numpy as np

from jaxvision import data, models, training
from jaxvision.config.clock import Clock
from jaxvision.config.run import Run
from jaxvision.config.yolo import YoloConfig
from jaxvision.console import say
from jaxvision.data.batches import CACHE_BYTES
from jaxvision.data.dataset import fingerprint
from jaxvision.data.problems import summarize_problems
from jaxvision.detection.yolo.defaults import derive_plan
from jaxvision.detection.yolo.objective import make_loss
from jaxvision.detection.yolo.plan import YoloPlan
from jaxvision.detection.yolo.validation import make_validation
from jaxvision.training.logs import read_log
from jaxvision.training.step import check_batch_size

_MIN_VALIDATION_IMAGES = 200


def _validation_sample(val: data.Dataset, config: YoloConfig) -> data.Dataset:
    """All of it, unless that would take much of a timed run."""
    if config.time_allowed is None:
        return val
    most = max(_MIN_VALIDATION_IMAGES, 2 * config.time_allowed)
    return val[:: int(np.ceil(len(val) / most))]


def _introduce(plan: YoloPlan, train: data.Dataset, val: data.Dataset, validated: int) -> None:
    say(f"{len(train)} training images, {validated} for validation, {len(plan.classes)} classes")
    for kind, found in summarize_problems([*train.problems, *val.problems]).items():
        say(f"  {found['count']} x {kind}, first in {found['first']}")
    say(plan.describe())


def _report_unplaced(run: Run) -> None:
    rates = [row["unplaced_per_image"] for row in read_log(run.folder) if row["split"] == "train"]
    if any(rates):
        say(
            f"{1000 * np.mean(rates):.1f} objects in 1,000 training images found no free anchor; "
            "more --anchors or finer --strides make room."
        )


def train(config: YoloConfig, run: Run, clock: Clock) -> None:
    with clock.paused(config.may_download_data):
        splits = data.Splits(config.data)
    train_set, val_set = splits.for_training()
    run.use_data(fingerprint(train_set, val_set))
    if not run.plan:
        run.set_plan(derive_plan(config, train_set, val_set))
    plan = run.read_plan(YoloPlan)
    check_batch_size(plan.batch_size, jax.local_device_count())
    examples = data.Canvases(train_set, plan.image_size, plan.pad_size)
    sample = _validation_sample(val_set, config)
    held_out = data.Canvases(sample, plan.image_size, plan.pad_size, cache_bytes=CACHE_BYTES // 4)
    examples.preload()
    held_out.preload()
    with clock.paused():
        weights = config.weights or models.pretrained_weights(plan.backbone)
    model = plan.build_model(weights=weights, seed=config.seed)
    optimizer = training.default_optimizer(plan.learning_rate)
    _introduce(plan, train_set, val_set, len(sample))
    training.fit_run(
        run,
        config,
        clock,
        state=training.init_state(model, optimizer, seed=config.seed),
        step=training.make_step(make_loss(plan), optimizer, schedule=training.warmup_then_decay),
        batches=data.shuffled_batches(examples, plan.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / plan.batch_size,
        validation=make_validation(plan, held_out),
    )
    _report_unplaced(run)
