"""Intersection over union and its relatives GIoU, DIoU and CIoU."""

from functools import partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxvision.errors import UserError
from jaxvision.ops.boxes import Columns, to_columns

IouKind = Literal["iou", "giou", "diou", "ciou"]


def _divide(numerator: Array, denominator: Array) -> Array:
    """Divides, and takes 0 / 0 to be 0 with a finite gradient."""
    return numerator / jnp.where(denominator > 0, denominator, 1)


def _intersection_and_union(a: Columns, b: Columns) -> tuple[Array, Array]:
    shared = Columns(*map(jnp.maximum, a[:2], b[:2]), *map(jnp.minimum, a[2:], b[2:]))
    intersection = shared.area
    return intersection, a.area + b.area - intersection


def _aspect_angle(box: Columns) -> Array:
    is_point = (box.width == 0) & (box.height == 0)
    return jnp.arctan2(box.width, jnp.where(is_point, 1, box.height))


def column_iou(a: Columns, b: Columns, kind: str = "iou") -> Array:
    """Computes the IoU of boxes whose columns broadcast against each other."""
    if kind not in get_args(IouKind):
        raise UserError(f"unknown kind of IoU {kind!r}: use {', '.join(get_args(IouKind))}")
    intersection, union = _intersection_and_union(a, b)
    iou = _divide(intersection, union)
    if kind == "iou":
        return iou
    hull = Columns(*map(jnp.minimum, a[:2], b[:2]), *map(jnp.maximum, a[2:], b[2:]))
    if kind == "giou":
        return iou - _divide(hull.area - union, hull.area)
    offset = (a.x1 + a.x2 - b.x1 - b.x2) ** 2 / 4 + (a.y1 + a.y2 - b.y1 - b.y2) ** 2 / 4
    diou = iou - _divide(offset, hull.width**2 + hull.height**2)
    if kind == "diou":
        return diou
    mismatch = (2 / jnp.pi * (_aspect_angle(a) - _aspect_angle(b))) ** 2
    return diou - jax.lax.stop_gradient(_divide(mismatch, 1 - iou + mismatch)) * mismatch


@partial(jax.jit, static_argnames="kind")
def aligned_iou(
    a: Real[Array, "*#batch 4"], b: Real[Array, "*#batch 4"], *, kind: str = "iou"
) -> Float[Array, "*batch"]:
    """Computes the IoU of each box in `a` with the box at the same index in `b`.

    `kind` is one of:

    - "iou": intersection / union, and 0 where the union is empty.
    - "giou": IoU - (hull - union) / hull (Rezatofighi et al., 2019).
    - "diou": IoU - (distance of the centres / diagonal of the hull)^2 (Zheng et al., 2020).
    - "ciou": DIoU - v^2 / (1 - IoU + v), with v = (2 / pi * difference of atan(w / h))^2.

    >>> float(aligned_iou(jnp.array([0, 0, 10, 10]), jnp.array([0, 0, 10, 5])))
    0.5
    """
    return column_iou(to_columns(a), to_columns(b), kind)


@partial(jax.jit, static_argnames="kind")
def box_iou(
    a: Real[Array, "*#batch n 4"], b: Real[Array, "*#batch m 4"], *, kind: str = "iou"
) -> Float[Array, "*batch n m"]:
    """Computes the IoU of every `xyxy` box in `a` with every one in `b`.

    `kind` is as for `aligned_iou`.

    >>> box_iou(jnp.array([[0, 0, 10, 10]]), jnp.array([[0, 0, 10, 5], [20, 0, 30, 5]])).tolist()
    [[0.5, 0.0]]
    """
    # The barrier keeps the columns contiguous. Fused, each would be read with a stride of four.
    across = jax.lax.optimization_barrier(to_columns(b[..., None, :, :]))
    return column_iou(to_columns(a[..., :, None, :]), across, kind)


@jax.jit
def shape_iou(
    a: Real[Array, "*#batch n 2"], b: Real[Array, "*#batch m 2"]
) -> Float[Array, "*batch n m"]:
    """Computes the IoU of every (width, height) in `a` with every one in `b`, centre on centre."""
    return box_iou(*(jnp.concatenate([jnp.zeros_like(s), s], axis=-1) for s in (a, b)))
