"""The localizer's loss on a batch."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import data, losses, ops
from jaxvision.detection.localizer.plan import LocalizerPlan
from jaxvision.models.locator import Localizer
from jaxvision.training.step import LossFn, Metrics

_BACKGROUND_WEIGHT = 8.0
"""Of all the cells outside the object together, where those in its middle have 1."""
_BOX_WEIGHT = 30.0
"""A box's squared errors, in shares of the image, are far smaller than a log-loss."""


def encode_largest(batch: data.Batch, num_classes: int) -> Array:
    """Each image's `[pc, bx, by, bh, bw, classes...]`, for its largest object that is no crowd."""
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
    """Cells in the object's middle should give its row, and cells outside it a pc of 0.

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


def make_loss(plan: LocalizerPlan) -> LossFn:
    loss = partial(losses.localization_loss, kind=plan.loss, box_weight=_BOX_WEIGHT)

    def loss_fn(model: Localizer, batch: data.Batch, keys: Array) -> tuple[Array, Metrics]:
        batch = data.augment(keys, batch, settings=plan.augmentation)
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
