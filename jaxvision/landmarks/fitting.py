"""`jaxvision train landmarks`."""

import math
import textwrap

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import data, losses, training
from jaxvision.config.detection import LandmarksConfig
from jaxvision.data.backgrounds import BACKGROUND_SHARE, refuse_changed_backgrounds
from jaxvision.landmarks.evaluation import HeldOut
from jaxvision.landmarks.plan import LandmarksPlan, derive_plan
from jaxvision.landmarks.predictor import Landmarker
from jaxvision.models.locator import LandmarkNet
from jaxvision.run import Clock, Run
from jaxvision.training.budget import SAVING_STEPS
from jaxvision.training.step import LossFn, Metrics

_POINT_WEIGHT = 15.0
"""Distances, in shares of the image, are far smaller than a log-loss."""
_MOST_TO_VALIDATE = 600


def make_loss(plan: LandmarksPlan) -> LossFn:
    def loss_fn(model: LandmarkNet, batch: data.PointBatch, keys: Array) -> tuple[Array, Metrics]:
        images, points, labelled = data.augment_points(
            keys, batch, mirror=plan.anatomy.mirror, settings=plan.augmentation
        )
        rows, present = model(images), labelled.any(axis=1)
        shares = (points / np.array(plan.image_size[::-1], np.float32)).reshape(len(rows), -1)
        targets = jnp.column_stack([present.astype(jnp.float32), shares])
        each = losses.landmark_loss(rows, targets, labelled, point_weight=_POINT_WEIGHT)
        right = ((rows[:, 0] > 0) == present).astype(jnp.float32)
        return each.mean(), {"presence_accuracy": right.mean()}

    return loss_fn


def _validation(plan: LandmarksPlan, val: data.Subjects) -> training.Validation:
    held_out = HeldOut(val[:: math.ceil(len(val) / _MOST_TO_VALIDATE)], plan.image_size)
    return training.Validation(
        lambda model: held_out.measure(Landmarker(model, plan.anatomy, plan.image_size))[0],
        score="auc",
        images=len(held_out.subjects),
        cost=len(held_out.subjects) / plan.batch_size + SAVING_STEPS,
    )


def _summary(plan: LandmarksPlan, splits: data.SubjectSplits) -> str:
    train, val = splits.for_training()
    names = textwrap.shorten(", ".join(train.names), 200, placeholder=" ...")
    lines = [
        f"{len(train)} training subjects, {len(val)} for validation",
        f"  {len(train.names)} points: {names}",
    ]
    if missing := np.isnan(train.points()[..., 0]).mean():
        lines.append(f"  {missing:.1%} of the points are not labelled")
    if others := sorted(set(splits.names) - {"train", "val", "test"}):
        lines.append(f"  splits that are not trained on: {', '.join(others)}")
    if train.skipped:
        lines.append(f"  {train.skipped} more have no labelled point, and are skipped")
    return "\n".join([*lines, plan.describe()])


def train(config: LandmarksConfig, run: Run, clock: Clock) -> None:
    splits = data.SubjectSplits(config.data, config.images)
    train_set, val_set = splits.for_training()
    run.use_data(splits.fingerprint())
    plan = run.settle_plan(config, LandmarksPlan, lambda config: derive_plan(config, train_set))
    refuse_changed_backgrounds(run, config.backgrounds)
    examples = data.PointCanvases(train_set, plan.image_size)
    examples.preload()
    pictures, shapes = train_set.examples(), train_set.sizes()
    backgrounds = data.Backgrounds(pictures, shapes, plan.image_size, config.backgrounds)
    weights = training.backbone_weights(config, plan.backbone, clock)
    training.fit_run(
        run,
        config,
        clock,
        summary=_summary(plan, splits),
        model=plan.build_model(weights=weights, seed=config.seed),
        loss_fn=make_loss(plan),
        learning_rate=plan.learning_rate,
        batches=backgrounds.mixed_into(
            examples, examples.blank(), plan.batch_size, seed=config.seed
        ),
        steps_per_epoch=len(examples) / (1 - BACKGROUND_SHARE) / plan.batch_size,
        validation=_validation(plan, val_set),
    )
