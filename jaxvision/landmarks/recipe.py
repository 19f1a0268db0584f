"""`jaxvision train landmarks`: defaults derived from the data and the time, and the recipe."""

import dataclasses
import math
import textwrap
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import data, losses, training
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.backbones import BackboneKind
from jaxvision.config.detection import LandmarksConfig
from jaxvision.data import Augmentation, Subjects
from jaxvision.data.backgrounds import BACKGROUND_SHARE, backgrounds_fingerprint
from jaxvision.data.letterbox import canvas_of, usual_shape
from jaxvision.landmarks.evaluation import HeldOut
from jaxvision.landmarks.predictor import LandmarksSpec
from jaxvision.landmarks.schema import measure_schema
from jaxvision.models.locator import HEAD_COST, LandmarkNet
from jaxvision.training.budget import SAVING_STEPS
from jaxvision.training.step import LossFn, Metrics

_ENOUGH_IMAGES, _ENOUGH_IF_PRETRAINED = 50000, 8000
"""The canvas shrinks until the run gets to see this many."""
_ENOUGH_FOR_TINY = 500
"""With this many instances, a CPU gains more from tiny's speed than from ImageNet weights."""
_POINT_WEIGHT = 15.0
"""Distances, in shares of the image, are far smaller than a log-loss."""
_MOST_TO_VALIDATE = 600


@dataclasses.dataclass(frozen=True, kw_only=True)
class LandmarksTraining:
    frozen_stages: int
    batch_size: int
    learning_rate: float
    augmentation: Augmentation


def _canvas(
    request: training.Request, train: Subjects, kind: BackboneKind, frozen: int
) -> tuple[int, int]:
    config, shape, earlier = (
        request.config,
        usual_shape(train.sizes()),
        request.earlier(LandmarksSpec),
    )
    images = max(_ENOUGH_IF_PRETRAINED if kind.pretrained else _ENOUGH_IMAGES, 3 * len(train))
    work = images * shape.prod() * kind.training_cost(3, frozen, HEAD_COST)
    # Pretrained features suit things of about the size that they have in ImageNet.
    ample = max(np.median(train.sizes().max(axis=1)), 128 if kind.pretrained else 64)
    affordable = math.sqrt(work_allowed(config.time_allowed) / work)
    derived = max(64, min(affordable, ample, 128 if on_cpu() else 256))
    if earlier and set(earlier.anatomy.names) & set(train.names):
        derived = max(earlier.image_size)  # What it has learnt holds at this size.
    return canvas_of(config.image_size or derived, shape)


def derive(
    request: training.Request[LandmarksConfig], train: Subjects
) -> tuple[LandmarksSpec, LandmarksTraining]:
    config, schema = request.config, measure_schema(train, request.source_name)
    wants_pretrained = config.weights or config.frozen_stages
    suits_tiny = on_cpu() and len(train) >= _ENOUGH_FOR_TINY and not wants_pretrained
    backbone, kind = request.choose_backbone("tiny" if suits_tiny else "resnet18")
    if (frozen := request.frozen_stages()) is None:
        frozen = 4 if on_cpu() and kind.pretrained else 0
    canvas = _canvas(request, train, kind, frozen)
    stages = request.stages(kind, 3 if max(canvas) <= 128 else 4)
    per_device = 64 if not on_cpu() else 8 if kind.pretrained else 32
    flip = config.flip and schema.mirror is not None
    spec = LandmarksSpec(backbone=backbone, stages=stages, anatomy=schema, image_size=canvas)
    return spec, LandmarksTraining(
        frozen_stages=min(frozen, stages),
        batch_size=config.batch_size or jax.device_count() * per_device,
        learning_rate=config.learning_rate
        or (2e-3 if kind.pretrained and frozen < stages else 1e-2),
        augmentation=Augmentation(flip=flip, scale=0.25, shift=0.1, rotation=25, colour=0.3),
    )


def make_loss(spec: LandmarksSpec, settings: LandmarksTraining, array_loss: Callable) -> LossFn:
    def loss_fn(model: LandmarkNet, batch: data.PointBatch, keys: Array) -> tuple[Array, Metrics]:
        images, points, labelled = data.augment_points(
            keys, batch, mirror=spec.anatomy.mirror, settings=settings.augmentation
        )
        rows, present = model(images), labelled.any(axis=1)
        shares = (points / np.array(spec.image_size[::-1], np.float32)).reshape(len(rows), -1)
        targets = jnp.column_stack([present.astype(jnp.float32), shares])
        each = array_loss(rows, targets, labelled, point_weight=_POINT_WEIGHT)
        right = ((rows[:, 0] > 0) == present).astype(jnp.float32)
        return each.mean(), {"presence_accuracy": right.mean()}

    return loss_fn


def validation(spec: LandmarksSpec, val: Subjects, batch_size: int = 16) -> training.Validation:
    """Validates a landmark network on held-out instances, by the AUC of their errors."""
    held_out = HeldOut(val[:: math.ceil(len(val) / _MOST_TO_VALIDATE)], spec.image_size)
    return training.Validation(
        lambda model: held_out.measure(spec.predictor(model, {}))[0],
        score="auc",
        images=len(held_out.subjects),
        cost=len(held_out.subjects) / batch_size + SAVING_STEPS,
    )


def _describe_data(splits: data.SubjectSplits) -> Iterator[str]:
    train, val = splits.for_training()
    yield f"{len(train)} training subjects, {len(val)} for validation"
    names = textwrap.shorten(", ".join(train.names), 200, placeholder=" ...")
    yield f"{len(train.names)} points: {names}"
    if missing := np.isnan(train.points()[..., 0]).mean():
        yield f"{missing:.1%} of the points are not labelled"
    if train.skipped:
        yield f"{train.skipped} more have no labelled point, and are skipped"


def _describe_plan(spec: LandmarksSpec, settings: LandmarksTraining) -> Iterator[str]:
    (height, width), mirror = spec.image_size, spec.anatomy.mirror
    swaps = sum(index < other for index, other in enumerate(mirror or ()))
    flips = f"flips swap {swaps} pair(s) of points" if settings.augmentation.flip else "no flips"
    flips += "" if mirror else ", since left and right points cannot be paired"
    yield f"image size {width} x {height}, batch {settings.batch_size}, {flips}"
    yield f"backbone {spec.backbone}: {spec.stages} stages, {settings.frozen_stages} frozen"
    yield f"learning rate {settings.learning_rate:.2g}"


def make_recipe(request: training.Request[LandmarksConfig]) -> training.Recipe:
    """Turns a `LandmarksConfig` into a recipe. Users call `jaxvision.recipe`."""
    config = request.config
    splits = request.open_data(lambda source: data.SubjectSplits(source, config.images))
    train, val = splits.for_training()
    request.run.use_data(splits.fingerprint())
    spec, settings = request.plan(LandmarksSpec, LandmarksTraining, lambda: derive(request, train))
    if folder := config.backgrounds:
        request.keep_unchanged(
            "backgrounds", backgrounds_fingerprint(folder), f"{folder}: the images have"
        )
    examples = data.PointCanvases(train, spec.image_size)
    examples.preload()
    backgrounds = data.Backgrounds(train.examples(), train.sizes(), spec.image_size, folder)
    return request.recipe(
        spec,
        settings,
        summary="\n  ".join([*_describe_data(splits), *_describe_plan(spec, settings)]),
        loss_fn=make_loss(spec, settings, request.loss or losses.landmark_loss),
        frozen=training.first_stages(settings.frozen_stages, "cells.backbone"),
        batches=backgrounds.mixed_into(
            examples, examples.blank(), settings.batch_size, seed=config.seed
        ),
        steps_per_epoch=len(examples) / (1 - BACKGROUND_SHARE) / settings.batch_size,
        validation=validation(spec, val, settings.batch_size),
    )
