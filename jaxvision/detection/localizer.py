"""The localizer task: a detector that finds one object in an image."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data, losses, metrics, ops, training
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.backbones import BackboneKind
from jaxvision.config.detection import LocalizerConfig
from jaxvision.data import Augmentation, Dataset
from jaxvision.data.backgrounds import BACKGROUND_SHARE, background_crops, backgrounds_fingerprint
from jaxvision.data.boxes import areas_of
from jaxvision.data.letterbox import canvas_of, usual_shape
from jaxvision.detection import evaluation
from jaxvision.detection.defaults import asked_long_side, measure_objects
from jaxvision.detection.mirroring import choose_flip
from jaxvision.detection.predictor import Detector, predict, score_threshold_in
from jaxvision.detection.recipes import (
    open_training_data,
    preloaded_canvases,
    summarize,
    validation,
)
from jaxvision.models.locator import HEAD_COST, Localizer
from jaxvision.run import Run
from jaxvision.training.step import LossFn, Metrics

__all__ = ["LocalizerSpec", "evaluate", "load", "make_recipe", "predict", "train"]

_ENOUGH_IMAGES, _ENOUGH_IF_PRETRAINED = 25000, 6000
"""The canvas shrinks until the run gets to see this many."""
_AMPLE_SIDE = 96
"""In canvas pixels. An object gains little from being larger."""
_BACKGROUND_WEIGHT = 8.0
"""The weight of all cells outside the object, where those in its middle have 1."""
_BOX_WEIGHT = 30.0
"""A box's squared errors, in shares of the image, are far smaller than a log-loss."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalizerSpec(training.BackboneSpec):
    classes: tuple[str, ...]
    image_size: tuple[int, int]
    """Height and width of the canvas."""

    def build(self, backbone: Any, rngs: nnx.Rngs) -> Localizer:
        return Localizer(backbone, len(self.classes), rngs=rngs)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> Detector:
        threshold = score_threshold_in(metrics)
        return Detector(
            model, self.classes, self.image_size, score_threshold=threshold, max_detections=1
        )

    def class_axes(self) -> dict[str, training.ClassAxis]:
        return {"projection": training.ClassAxis(-1, (*range(5), *self.classes))}


load, train = LocalizerSpec.load, training.train


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalizerTraining:
    frozen_stages: int
    loss: str
    batch_size: int
    learning_rate: float
    augmentation: Augmentation


def encode_largest(batch: data.Batch, num_classes: int) -> Array:
    """Encodes each image's largest object as `[objectness, bx, by, bh, bw, classes...]`."""
    count, height, width, _ = batch.images.shape
    areas = jnp.where((batch.labels >= 0) & ~batch.crowd, ops.box_area(batch.boxes), 0)
    largest = jnp.arange(count), areas.argmax(axis=1)
    box = ops.convert_boxes(
        batch.boxes[largest] / np.array([width, height] * 2, np.float32), "xyxy", "cxcywh"
    )
    present = (areas[largest] > 0)[:, None].astype(jnp.float32)
    classes = jax.nn.one_hot(batch.labels[largest], num_classes)
    return jnp.concatenate([present, box[:, np.array([0, 1, 3, 2])], classes], axis=1)


def _cells_loss(loss: Callable, votes: Array, centres: np.ndarray, targets: Array) -> Array:
    """Trains the cells in the object's middle toward its row, and those outside toward background.

    One row an image teaches little. This makes whatever else is in view an example of background.
    """
    target, present = targets[:, None], targets[:, :1] > 0
    apart, sizes = jnp.abs(centres - target[..., 1:3]), target[..., np.array([4, 3])]
    reach = (apart / jnp.maximum(sizes, 1e-6)).max(axis=-1)
    middle = present & (reach <= jnp.maximum(0.25, reach.min(axis=1, keepdims=True)))
    outside = ~present | ((reach > 0.5) & ~middle)
    each = loss(votes, jnp.where(middle[..., None], target, 0))
    in_middle = each.sum(axis=1, where=middle) / jnp.maximum(middle.sum(axis=1), 1)
    return in_middle + _BACKGROUND_WEIGHT * jnp.where(outside, each, 0).mean(axis=1)


def make_loss(settings: LocalizerTraining, array_loss: Callable) -> LossFn:
    loss = partial(array_loss, kind=settings.loss, box_weight=_BOX_WEIGHT)

    def loss_fn(model: Localizer, batch: data.Batch, keys: Array) -> tuple[Array, Metrics]:
        batch = data.augment(keys, batch, settings=settings.augmentation)
        votes, centres = model.votes(batch.images)
        targets = encode_largest(batch, model.num_classes)
        only_a_crowd = (targets[:, 0] == 0) & (batch.crowd & (batch.labels >= 0)).any(axis=1)
        terms = {
            "image": loss(model.tally(votes), targets),
            "cells": _cells_loss(loss, votes, centres, targets),
        }
        means = {name: jnp.where(only_a_crowd, 0, term).mean() for name, term in terms.items()}
        return means["image"] + means["cells"], means

    return loss_fn


def _largest_objects(dataset: Dataset) -> np.ndarray:
    """Gives the index, among all objects, of the largest in each image that has one."""
    areas = areas_of(dataset.column("boxes")) * ~dataset.column("crowd")
    order = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]
    return order[np.unique(dataset.image_of_each_object()[order], return_index=True)[1]]


def _one_an_image(found: metrics.Found, count: int) -> metrics.Found:
    """Gives a row for each image, with score 0 and label -1 where nothing was found."""
    rows = metrics.Found(
        np.arange(count), np.zeros((count, 4)), np.full(count, -1), np.zeros(count)
    )
    for row, column in zip(rows, found, strict=True):
        row[found.image] = column
    return rows


def crops_of(dataset: Dataset, canvas: tuple[int, int]) -> list[np.ndarray]:
    return list(background_crops(dataset, dataset.image_sizes(), canvas))


def presence_scores(
    detector: Detector, dataset: Dataset, found: metrics.Found, crops: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the scores of the images with an object, and those of empty images and of crops."""
    scores = _one_an_image(found, len(dataset)).scores
    empty = [not len(example.labels) for example in dataset]
    of_crops = [one.scores.sum() for one in detector(crops, score_threshold=0)]
    with_object = dataset.image_of_each_object()[_largest_objects(dataset)]
    return scores[with_object], np.concatenate([scores[empty], of_crops])


def object_metrics(dataset: Dataset, found: metrics.Found) -> dict[str, float | None]:
    largest, rows = _largest_objects(dataset), _one_an_image(found, len(dataset))
    images = dataset.image_of_each_object()[largest]
    overlaps = np.asarray(ops.aligned_iou(rows.boxes[images], dataset.column("boxes")[largest]))
    each = {
        "class_accuracy": rows.labels[images] == dataset.column("labels")[largest],
        "box_accuracy": overlaps >= 0.5,
        "mean_iou": overlaps,
    }
    return {name: float(values.mean()) if len(largest) else None for name, values in each.items()}


def _validation_metrics(
    crops: list[np.ndarray], detector: Detector, dataset: Dataset, detections: list
) -> dict[str, Any]:
    found = evaluation.as_columns(detections, detector.classes, dataset)
    scores = presence_scores(detector, dataset, found, crops)
    threshold = metrics.presence_threshold(*scores)
    presence = {"presence_accuracy": metrics.presence_accuracy(*scores, threshold)}
    return presence | object_metrics(dataset, found) | {"score_threshold": threshold}


def _own_metrics(detector: Detector, dataset: Dataset, found: metrics.Found) -> dict[str, Any]:
    crops = crops_of(dataset, detector.canvas)
    objects, backgrounds = presence_scores(detector, dataset, found, crops)
    accuracy = metrics.presence_accuracy(objects, backgrounds, detector.score_threshold)
    presence = {"backgrounds": len(backgrounds), "presence_accuracy": accuracy}
    return presence | object_metrics(dataset, found)


def evaluate(detector: Detector, run: Run, source: Any, split: str | None) -> dict[str, Any]:
    """Gives a detector's metrics, and the localizer's own."""
    return evaluation.evaluate(detector, run, source, split, _own_metrics)


def _canvas(
    request: training.Request, train: Dataset, kind: BackboneKind, frozen: int
) -> tuple[int, int]:
    shape = usual_shape(train.image_sizes())
    ample = _AMPLE_SIDE / measure_objects(train, shape, request.source_name).side(0.5)
    images = max(_ENOUGH_IF_PRETRAINED if kind.pretrained else _ENOUGH_IMAGES, 3 * len(train))
    work = images * shape.prod() * kind.training_cost(4, frozen, HEAD_COST)
    limits = (ample, 192) if on_cpu() else (2 * ample, 384)
    derived = max(96, min(math.sqrt(work_allowed(request.config.time_allowed) / work), *limits))
    return canvas_of(asked_long_side(request, train) or derived, shape)


def derive(
    request: training.Request[LocalizerConfig], train: Dataset
) -> tuple[LocalizerSpec, LocalizerTraining]:
    config, (backbone, kind) = request.config, request.choose_backbone()
    if (frozen := request.frozen_stages()) is None:
        frozen = kind.pretrained * (4 if on_cpu() else 2)
    spec = LocalizerSpec(
        backbone=backbone,
        stages=request.stages(kind, 4),
        classes=tuple(train.classes),
        image_size=_canvas(request, train, kind, frozen),
    )
    return spec, LocalizerTraining(
        frozen_stages=frozen,
        loss=config.loss,
        batch_size=config.batch_size or jax.device_count() * (8 if on_cpu() else 32),
        # A backbone that is pretrained and also trained would forget at the higher rate.
        learning_rate=config.learning_rate or (2e-3 if kind.pretrained and frozen < 4 else 6e-3),
        augmentation=Augmentation(
            flip=choose_flip(config, train), scale=0.5, stretch=0.25, shift=0.15, colour=0.3
        ),
    )


def _describe(spec: LocalizerSpec, settings: LocalizerTraining, train: Dataset) -> Iterator[str]:
    if several := sum((~example.crowd).sum() > 1 for example in train):
        yield f"{several} images have several objects, of which the largest counts"
    yield f"image size {spec.image_size[1]} x {spec.image_size[0]}, batch {settings.batch_size}"
    yield f"backbone {spec.backbone}: {settings.frozen_stages} stages frozen"
    yield f"loss {settings.loss}, learning rate {settings.learning_rate:.2g}"
    yield settings.augmentation.describe()


def make_recipe(request: training.Request[LocalizerConfig]) -> training.Recipe:
    config, (train, val) = request.config, open_training_data(request)
    spec, settings = request.plan(LocalizerSpec, LocalizerTraining, lambda: derive(request, train))
    if folder := config.backgrounds:
        request.keep_unchanged(
            "backgrounds", backgrounds_fingerprint(folder), f"{folder}: the images have"
        )
    examples, held_out = preloaded_canvases(train, val, spec.image_size)
    blank = examples[0]._replace(labels=np.full_like(examples[0].labels, -1))
    backgrounds = data.Backgrounds(train, train.image_sizes(), spec.image_size, folder)
    measure = partial(_validation_metrics, crops_of(val, spec.image_size))
    return request.recipe(
        spec,
        settings,
        summary=summarize(train, val, _describe(spec, settings, train)),
        loss_fn=make_loss(settings, request.loss or losses.localization_loss),
        frozen=training.first_stages(settings.frozen_stages, "cells.backbone"),
        batches=backgrounds.mixed_into(examples, blank, settings.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / (1 - BACKGROUND_SHARE) / settings.batch_size,
        validation=validation(
            spec.predictor,
            held_out,
            cost=2 / settings.batch_size,
            measure=measure,
            score="mean_iou",
        ),
    )
