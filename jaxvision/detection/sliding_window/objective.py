"""The classifier's loss, on crops that are close to objects, random, or hard negatives.

Hard negatives are mined inside the step, so they depend on the state and the keys alone.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data, ops
from jaxvision.data import Augmentation, Batch
from jaxvision.detection.sliding_window.grid import WindowGrid, boxes_around, cut_crops
from jaxvision.detection.sliding_window.predictor import WindowSpec
from jaxvision.losses.detection import window_quality
from jaxvision.models.sliding import SlidingClassifier
from jaxvision.training.step import LossFn, Metrics

_JITTER = 0.3
"""The most that a close crop's place and size deviate, as a share of its object's size."""

_SEARCHED = (9, 9)
"""The columns and rows of windows in one search for hard negatives."""

_MINED = 2
"""Kept from each search. More would be the neighbours of these."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WindowTraining:
    pad_size: int
    """The most objects in one image."""
    batch_size: int
    crops: int
    """From each image of a batch."""
    learning_rate: float
    augmentation: Augmentation
    validate_every: int = 1
    """Validation takes one image in this many."""

    @property
    def crop_counts(self) -> tuple[int, int, int]:
        """How many of an image's crops are close, random and mined."""
        return self.crops // 2, self.crops // 4, self.crops // 4


class Matches(NamedTuple):
    """For each box, the class and IoU of the object that it overlaps most."""

    labels: Array
    overlaps: Array
    counted: Array
    """False for background inside a crowd region, where no answer is wrong."""


def match(boxes: Array, example: Batch) -> Matches:
    real = example.labels >= 0
    overlaps = jnp.where(real & ~example.crowd, ops.box_iou(boxes, example.boxes), 0)
    low, high = example.boxes[:, :2], example.boxes[:, 2:]
    shared = jnp.clip(boxes[:, None], jnp.tile(low, 2), jnp.tile(high, 2))
    inside = ops.box_area(shared) > ops.box_area(boxes)[:, None] / 2
    in_crowd, best = (inside & real & example.crowd).any(axis=1), overlaps.max(axis=1)
    return Matches(example.labels[overlaps.argmax(axis=1)], best, ~in_crowd | (best >= 0.5))


def _random_window(spec: WindowSpec, draws: Array) -> tuple[Array, Array]:
    """Gives the centre and shape of a random window, from three numbers between 0 and 1."""
    extent = jnp.array(spec.image_size[::-1], jnp.float32)
    shape = jnp.array(spec.window_shapes)[(draws[0] * len(spec.window_shapes)).astype(int)]
    room = jnp.maximum(extent - shape, 0) + shape / 4
    return extent / 2 + (draws[1:] - 0.5) * room, shape


def random_box(spec: WindowSpec, draws: Array) -> Array:
    return boxes_around(*_random_window(spec, draws))


def close_box(example: Batch, draws: Array, otherwise: Array) -> Array:
    """Gives a box near one of the image's objects, if any, from six numbers between 0 and 1."""
    seen = jnp.cumsum((example.labels >= 0) & ~example.crowd)
    box = example.boxes[jnp.argmax(seen > draws[0] * seen[-1])]
    # Some crops fit closely and some barely, so that the classifier learns to tell which.
    noise = _JITTER * (0.2 + 0.8 * draws[1]) * (2 * draws[2:] - 1)
    centre, size = (box[:2] + box[2:]) / 2, ops.box_sizes(box)
    near = boxes_around(centre + size * noise[:2], size * jnp.exp(2 * noise[2:]))
    return jnp.where(seen[-1] > 0, near, otherwise)


def hard_negatives(
    spec: WindowSpec, classifier: SlidingClassifier, example: Batch, draws: Array
) -> Array:
    """Slides the classifier over a part of the pyramid, and gives the misses it overrates most."""
    grid = WindowGrid(*_random_window(spec, draws), _SEARCHED, spec.window, classifier.stride)
    logits = classifier.convolutional(grid.cut(example.images)[None], grid.stride)
    scores, boxes = 1 - jax.nn.softmax(logits)[..., 0].ravel(), grid.boxes().reshape(-1, 4)
    _, overlaps, counted = match(boxes, example)
    excess = jnp.where(counted & (overlaps < 0.5), scores - window_quality(overlaps), -1)
    return boxes[jax.lax.top_k(excess, _MINED)[1]]


def training_boxes(
    spec: WindowSpec,
    counts: tuple[int, int, int],
    classifier: SlidingClassifier,
    example: Batch,
    key: Array,
) -> Array:
    """Draws `counts` close, random and mined boxes, in that order."""
    close, other, mined = counts
    # One call of the generator, as each takes long to compile.
    draws = jax.random.uniform(key, (close + other + mined // _MINED, 3 + 6))
    places, jitters = draws[:, :3], draws[:close, 3:]
    anywhere = jax.vmap(partial(random_box, spec))(places[: close + other])
    near = jax.vmap(partial(close_box, example))(jitters, anywhere[:close])
    hard = jax.vmap(partial(hard_negatives, spec, classifier, example))(places[close + other :])
    return jnp.concatenate([near, anywhere[close:], hard.reshape(-1, 4)])


def make_loss(spec: WindowSpec, settings: WindowTraining, array_loss: Callable) -> LossFn:
    def loss_fn(model: SlidingClassifier, batch: data.Batch, keys: Array) -> tuple[Array, Metrics]:
        image_keys, box_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        batch = data.augment(image_keys, batch, settings=settings.augmentation)
        miner = nnx.merge(nnx.graphdef(model), jax.lax.stop_gradient(nnx.state(model)))
        boxes = jax.vmap(partial(training_boxes, spec, settings.crop_counts, miner))(
            batch, box_keys
        )
        crops = jax.vmap(partial(cut_crops, window=spec.window))(batch.images, boxes)
        logits = model(jax.lax.collapse(crops, 0, 2)).reshape(*boxes.shape[:2], -1)
        labels, overlaps, counted = jax.vmap(match)(boxes, batch)
        each = jnp.where(counted, array_loss(logits, labels, overlaps), 0)
        parts = jnp.split(each, np.cumsum(settings.crop_counts[:-1]), axis=1)
        names = ("close_crops", "random_crops", "hard_negatives")
        return each.mean(), dict(zip(names, map(jnp.mean, parts), strict=True))

    return loss_fn
