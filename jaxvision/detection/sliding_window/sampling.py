"""Choosing the boxes that one image trains on: close ones, random ones and hard negatives."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxvision import ops
from jaxvision.data import Batch
from jaxvision.detection.sliding_window.grid import WindowGrid, boxes_around
from jaxvision.detection.sliding_window.plan import WindowPlan
from jaxvision.losses.detection import window_quality
from jaxvision.models.sliding import SlidingClassifier

_JITTER = 0.3
"""The most that a close crop's place and size deviate, as a share of its object's size."""
_SEARCHED = (9, 9)
"""The columns and rows of windows in one search for hard negatives."""
_MINED = 2
"""Kept from each search. More would be the neighbours of these."""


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


def _random_window(plan: WindowPlan, draws: Array) -> tuple[Array, Array]:
    """The centre and shape of any window of the pyramid, from three numbers between 0 and 1."""
    extent = jnp.array(plan.image_size[::-1], jnp.float32)
    shape = jnp.array(plan.window_shapes)[(draws[0] * len(plan.window_shapes)).astype(int)]
    room = jnp.maximum(extent - shape, 0) + shape / 4
    return extent / 2 + (draws[1:] - 0.5) * room, shape


def random_box(plan: WindowPlan, draws: Array) -> Array:
    return boxes_around(*_random_window(plan, draws))


def close_box(example: Batch, draws: Array, otherwise: Array) -> Array:
    """A box near one of the objects, from six numbers between 0 and 1, if the image has any."""
    seen = jnp.cumsum((example.labels >= 0) & ~example.crowd)
    box = example.boxes[jnp.argmax(seen > draws[0] * seen[-1])]
    # Some crops fit closely and some barely, so that the classifier learns to tell which.
    noise = _JITTER * (0.2 + 0.8 * draws[1]) * (2 * draws[2:] - 1)
    centre, size = (box[:2] + box[2:]) / 2, ops.box_sizes(box)
    near = boxes_around(centre + size * noise[:2], size * jnp.exp(2 * noise[2:]))
    return jnp.where(seen[-1] > 0, near, otherwise)


def hard_negatives(
    plan: WindowPlan, classifier: SlidingClassifier, example: Batch, draws: Array
) -> Array:
    """Slides the classifier over a part of the pyramid, and gives the misses it overrates most."""
    grid = WindowGrid(*_random_window(plan, draws), _SEARCHED, plan.window, classifier.stride)
    logits = classifier.convolutional(grid.cut(example.images)[None], grid.stride)
    scores, boxes = 1 - jax.nn.softmax(logits)[..., 0].ravel(), grid.boxes().reshape(-1, 4)
    _, overlaps, counted = match(boxes, example)
    excess = jnp.where(counted & (overlaps < 0.5), scores - window_quality(overlaps), -1)
    return boxes[jax.lax.top_k(excess, _MINED)[1]]


def training_boxes(
    plan: WindowPlan, classifier: SlidingClassifier, example: Batch, key: Array
) -> Array:
    """`[plan.crops, 4]`: close, random and mined boxes, in that order."""
    close, other, mined = plan.crop_counts
    # One call of the generator, as each takes long to compile.
    draws = jax.random.uniform(key, (close + other + mined // _MINED, 3 + 6))
    places, jitters = draws[:, :3], draws[:close, 3:]
    anywhere = jax.vmap(partial(random_box, plan))(places[: close + other])
    near = jax.vmap(partial(close_box, example))(jitters, anywhere[:close])
    hard = jax.vmap(partial(hard_negatives, plan, classifier, example))(places[close + other :])
    return jnp.concatenate([near, anywhere[close:], hard.reshape(-1, 4)])
