"""Matches anchors or proposals to the ground truth, and samples those that a step trains on."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, Integer, PRNGKeyArray, Real, ScalarLike

from jaxvision.ops.boxes import box_area
from jaxvision.ops.iou import box_iou

BACKGROUND, IGNORED = -1, -2
_OBJECTS_AT_ONCE = 32


def one_hot(labels: Array, count: int) -> Array:
    """Encodes labels in float32. Padding gives zeros, and a label of `count` or more gives NaN."""
    encoded = jax.nn.one_hot(labels, count, dtype=jnp.float32)
    return jnp.where(labels[..., None].astype(jnp.int32) < count, encoded, jnp.nan)


class _BestMatch(NamedTuple):
    """Holds each region's highest IoU, that object's index, and whether it is an object's best."""

    iou: Array
    matched_index: Array
    is_best: Array
    in_crowd: Array


def _mostly_inside(regions: Array, boxes: Array) -> Array:
    """Tells whether each box covers more than half of each region, `[..., objects, regions]`."""
    iou, own = box_iou(boxes, regions), box_area(regions)[..., None, :]
    shared = iou * (own + box_area(boxes)[..., None]) / (1 + iou)
    return shared > own / 2


def _best_matches(
    regions: Array, boxes: Array, is_object: Array, crowd: Array | None
) -> _BestMatch:
    """Compares a few objects at a time, as a crowded image's IoU matrix would fill the memory."""
    count, axis = is_object.shape[-1], is_object.ndim - 1
    size = min(count, _OBJECTS_AT_ONCE)

    def turn(chunk: int | Array, match: _BestMatch) -> _BestMatch:
        first = jnp.minimum(chunk * size, count - size)  # Objects that come twice do no harm.
        take = partial(jax.lax.dynamic_slice_in_dim, start_index=first, slice_size=size, axis=axis)
        some, are_objects = take(boxes), take(is_object)
        iou = jnp.where(are_objects[..., None], box_iou(some, regions), 0)
        # Anchors that all enclose a small object fit it equally well, but for rounding.
        is_best = (iou > (1 - 1e-4) * iou.max(axis=-1, keepdims=True)).any(axis=-2)
        in_crowd = match.in_crowd
        if crowd is not None:
            in_crowd |= (take(crowd)[..., None] & _mostly_inside(regions, some)).any(axis=-2)
        best = iou.max(axis=-2)
        index = jnp.where(best > match.iou, first + iou.argmax(axis=-2), match.matched_index)
        return _BestMatch(jnp.maximum(best, match.iou), index, is_best | match.is_best, in_crowd)

    shape = *is_object.shape[:-1], regions.shape[-2]
    start = _BestMatch(*(jnp.zeros(shape, dtype) for dtype in (jnp.float32, int, bool, bool)))
    return jax.lax.fori_loop(0, -(-count // size), turn, start) if count else start


@partial(jax.jit, static_argnames="keep_best")
def match_regions(
    regions: Real[Array, "*#batch n 4"],
    boxes: Real[Array, "*batch objects 4"],
    labels: Integer[Array, "*batch objects"],
    crowd: Bool[Array, "*batch objects"] | None = None,
    *,
    object_iou: ScalarLike = 0.5,
    background_iou: ScalarLike = 0.5,
    keep_best: bool = False,
) -> Int[Array, "*batch n"]:
    """Matches each region to a ground-truth index, or to -1 for background or -2 for ignored.

    A region is matched to the object that it overlaps most if their IoU is `object_iou` or more,
    and is background below `background_iou`. With `keep_best`, which torchvision calls
    `allow_low_quality_matches`, the regions that fit an object best are matched however low their
    IoU. Flat regions, and those mostly inside a crowd, are ignored.

    >>> regions = jnp.array([[0, 0, 10, 9], [0, 0, 10, 4], [0, 0, 10, 1]])
    >>> objects = jnp.array([[0, 0, 10, 10]]), jnp.array([7])
    >>> match_regions(regions, *objects, background_iou=0.3).tolist()
    [0, -2, -1]
    """
    is_object = labels >= 0
    if crowd is not None:
        is_object, crowd = is_object & ~crowd, is_object & crowd
    match = _best_matches(regions, boxes, is_object, crowd)
    matched = ((match.iou >= object_iou) & (match.iou > 0)) | (keep_best & match.is_best)
    background = (match.iou < background_iou) & (box_area(regions) > 0) & ~match.in_crowd
    return jnp.where(matched, match.matched_index, jnp.where(background, BACKGROUND, IGNORED))


@partial(jax.jit, static_argnames=("count", "max_objects"))
def sample_matches(
    key: PRNGKeyArray, matches: Integer[Array, "*batch n"], *, count: int, max_objects: int
) -> Int[Array, "*batch count"]:
    """Samples `count` regions from the result of `match_regions`, as indices padded with -1.

    Up to `max_objects` positives come first, and background fills the rest.

    >>> sample_matches(jax.random.key(0), jnp.array([-2, -1, 0]), count=3, max_objects=1).tolist()
    [2, 1, -1]
    """
    spare = [(0, 0)] * (matches.ndim - 1) + [(0, max(0, count - matches.shape[-1]))]
    matches = jnp.pad(matches, spare, constant_values=IGNORED)
    noise = jax.random.uniform(key, matches.shape, jnp.float32)
    drawn = jax.lax.top_k(jnp.where(matches >= 0, noise, -1), max_objects)[0]
    is_drawn = (matches >= 0) & (noise >= drawn.min(axis=-1, keepdims=True, initial=1))
    rank = jnp.where(is_drawn, 1 + noise, jnp.where(matches == BACKGROUND, noise, -1))
    ranks, indices = jax.lax.top_k(rank, count)
    return jnp.where(ranks >= 0, indices, -1)
