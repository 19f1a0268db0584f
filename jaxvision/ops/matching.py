"""Which anchors or proposals show which object, and which of them a step trains on."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, Integer, PRNGKeyArray, Real, ScalarLike

from jaxvision.ops.boxes import box_area
from jaxvision.ops.iou import box_iou

BACKGROUND, IGNORED = -1, -2
_OBJECTS_A_TURN = 32


class _Fit(NamedTuple):
    """For each region: its highest IoU, and with which object; whether it is any object's best."""

    iou: Array
    owner: Array
    is_best: Array
    in_crowd: Array


def _mostly_inside(regions: Array, boxes: Array) -> Array:
    """`[..., objects, regions]`: whether a box covers more than half of a region."""
    iou, own = box_iou(boxes, regions), box_area(regions)[..., None, :]
    shared = iou * (own + box_area(boxes)[..., None]) / (1 + iou)
    return shared > own / 2


def _fit(regions: Array, boxes: Array, is_object: Array, crowd: Array | None) -> _Fit:
    """Takes a few objects at a time: a crowded image's whole table would fill the memory."""
    count, axis = is_object.shape[-1], is_object.ndim - 1
    size = min(count, _OBJECTS_A_TURN)

    def turn(index: Array, fit: _Fit) -> _Fit:
        first = jnp.minimum(index * size, count - size)  # Objects that come twice do no harm.
        take = partial(jax.lax.dynamic_slice_in_dim, start_index=first, slice_size=size, axis=axis)
        some, are_objects = take(boxes), take(is_object)
        iou = jnp.where(are_objects[..., None], box_iou(some, regions), 0)
        # Anchors that all enclose a small object fit it equally well, but for rounding.
        is_best = (iou > (1 - 1e-4) * iou.max(axis=-1, keepdims=True)).any(axis=-2)
        in_crowd = fit.in_crowd
        if crowd is not None:
            in_crowd |= (take(crowd)[..., None] & _mostly_inside(regions, some)).any(axis=-2)
        best = iou.max(axis=-2)
        owner = jnp.where(best > fit.iou, first + iou.argmax(axis=-2), fit.owner)
        return _Fit(jnp.maximum(best, fit.iou), owner, is_best | fit.is_best, in_crowd)

    shape = *is_object.shape[:-1], regions.shape[-2]
    start = _Fit(*(jnp.zeros(shape, dtype) for dtype in (jnp.float32, int, bool, bool)))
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
    """For each region, the index of its object, or -1 for background, or -2 to be ignored.

    A region shows the object that it overlaps most if their IoU is `object_iou` or more, and is
    background below `background_iou`. With `keep_best`, the regions that fit an object best are
    matched however low their IoU. Flat regions, and those mostly inside a crowd, are ignored.

    >>> regions = jnp.array([[0, 0, 10, 9], [0, 0, 10, 4], [0, 0, 10, 1]])
    >>> objects = jnp.array([[0, 0, 10, 10]]), jnp.array([7])
    >>> match_regions(regions, *objects, background_iou=0.3).tolist()
    [0, -2, -1]
    """
    is_object = labels >= 0
    if crowd is not None:
        is_object, crowd = is_object & ~crowd, is_object & crowd
    fit = _fit(regions, boxes, is_object, crowd)
    matched = ((fit.iou >= object_iou) & (fit.iou > 0)) | (keep_best & fit.is_best)
    background = (fit.iou < background_iou) & (box_area(regions) > 0) & ~fit.in_crowd
    return jnp.where(matched, fit.owner, jnp.where(background, BACKGROUND, IGNORED))


@partial(jax.jit, static_argnames=("count", "max_objects"))
def sample_matches(
    key: PRNGKeyArray, matches: Integer[Array, "*batch n"], *, count: int, max_objects: int
) -> Int[Array, "*batch count"]:
    """The indices of `count` random regions, padded with -1, for the result of `match_regions`.

    Up to `max_objects` that show an object come first, and background fills the rest.

    >>> sample_matches(jax.random.key(0), jnp.array([-2, -1, 0]), count=3, max_objects=1).tolist()
    [2, 1, -1]
    """
    spare = [(0, 0)] * (matches.ndim - 1) + [(0, max(0, count - matches.shape[-1]))]
    matches = jnp.pad(matches, spare, constant_values=IGNORED)
    luck = jax.random.uniform(key, matches.shape)
    drawn = jax.lax.top_k(jnp.where(matches >= 0, luck, -1), max_objects)[0]
    is_drawn = (matches >= 0) & (luck >= drawn.min(axis=-1, keepdims=True, initial=1))
    rank = jnp.where(is_drawn, 1 + luck, jnp.where(matches == BACKGROUND, luck, -1))
    ranks, indices = jax.lax.top_k(rank, count)
    return jnp.where(ranks >= 0, indices, -1)
