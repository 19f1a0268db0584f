"""Box formats, areas and clipping, and R-CNN's box coder (Girshick et al., 2014)."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxvision.errors import UserError
from jaxvision.ops.columns import Columns, at_least, at_most, from_columns, to_columns

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]


def to_corners(columns: Iterable[Array], source: str) -> Columns:
    a, b, c, d = columns
    match source:
        case "xywh":
            return Columns(a, b, a + c, b + d)
        case "cxcywh":
            return Columns(a - c / 2, b - d / 2, a + c / 2, b + d / 2)
        case "yxyx":
            return Columns(b, a, d, c)
    return Columns(a, b, c, d)


def from_corners(corners: Columns, target: str) -> tuple[Array, ...]:
    x1, y1, x2, y2 = corners
    match target:
        case "xywh":
            return x1, y1, x2 - x1, y2 - y1
        case "cxcywh":
            return (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        case "yxyx":
            return y1, x1, y2, x2
    return corners


@partial(jax.jit, static_argnames=("source", "target"))
def convert_boxes(
    boxes: Real[Array, "*batch 4"], source: str, target: str
) -> Float[Array, "*batch 4"]:
    """Converts boxes between the formats "xyxy", "xywh", "cxcywh" and "yxyx".

    >>> convert_boxes(jnp.array([10, 20, 50, 40]), "xyxy", "cxcywh").tolist()
    [30.0, 30.0, 40.0, 20.0]
    """
    for name in (source, target):
        if name not in get_args(BoxFormat):
            raise UserError(f"unknown box format {name!r}: use {', '.join(get_args(BoxFormat))}")
    columns = to_columns(boxes)
    if source == target:
        return boxes.astype(jnp.float32)
    return from_columns(from_corners(to_corners(columns, source), target))


@jax.jit
def box_sizes(boxes: Real[Array, "*batch 4"]) -> Float[Array, "*batch 2"]:
    """The width and height of `xyxy` boxes; 0 along an axis that is reversed."""
    boxes = boxes.astype(jnp.float32)
    return at_least(boxes[..., 2:] - boxes[..., :2], 0)


@jax.jit
def box_area(boxes: Real[Array, "*batch 4"]) -> Float[Array, "*batch"]:
    """The area of `xyxy` boxes; 0 for a flat or reversed one.

    >>> float(box_area(jnp.array([10, 20, 50, 40])))
    800.0
    """
    return to_columns(boxes).area


@jax.jit
def clip_boxes(
    boxes: Real[Array, "*batch 4"], image_size: tuple | list | Array
) -> Float[Array, "*batch 4"]:
    """Clips `xyxy` boxes to an image of `image_size`, which is (height, width).

    >>> clip_boxes(jnp.array([-5, 10, 120, 70]), (50, 100)).tolist()
    [0.0, 10.0, 100.0, 50.0]
    """
    height, width = (jnp.asarray(side, jnp.float32) for side in image_size)
    return at_most(at_least(boxes.astype(jnp.float32), 0), from_columns([width, height] * 2))


_MAX_STRETCH = math.log(1000 / 16)

_MIN_SIDE, _MIN_RATIO = 1e-3, 1e-30


def _centres_and_sizes(boxes: Array) -> tuple[Array, ...]:
    return from_corners(to_columns(boxes), "cxcywh")


@jax.jit
def encode_deltas(
    boxes: Real[Array, "*#batch 4"],
    references: Real[Array, "*#batch 4"],
    *,
    weights: tuple = (1.0, 1.0),
) -> Float[Array, "*batch 4"]:
    """`[dx, dy, dw, dh]`: the centre's shift over the reference's size, and log(size / its size).

    `weights` multiply the shift and the stretch. Flat boxes, and so padding, give finite values.

    >>> encode_deltas(jnp.array([5, 0, 15, 10]), jnp.array([0, 0, 10, 10])).tolist()
    [0.5, 0.0, 0.0, 0.0]
    """
    (x, y, *size), (x0, y0, *unit) = _centres_and_sizes(boxes), _centres_and_sizes(references)
    width, height, across, down = (at_least(side, _MIN_SIDE) for side in (*unit, *size))
    shifts, ratios = ((x - x0) / width, (y - y0) / height), (across / width, down / height)
    # The floor also parts the logarithm from the strided reads, so that XLA can vectorise it.
    stretches = (weights[1] * jnp.log(at_least(ratio, _MIN_RATIO)) for ratio in ratios)
    return from_columns([*(weights[0] * shift for shift in shifts), *stretches])


@jax.jit
def decode_deltas(
    deltas: Real[Array, "*#batch 4"],
    references: Real[Array, "*#batch 4"],
    *,
    weights: tuple = (1.0, 1.0),
) -> Float[Array, "*batch 4"]:
    """The inverse of `encode_deltas`. A side grows 62.5 times at most, so it cannot overflow.

    >>> decode_deltas(jnp.array([0.5, 0, 0, 0]), jnp.array([0, 0, 10, 10])).tolist()
    [5.0, 0.0, 15.0, 10.0]
    """
    (x, y, width, height), (dx, dy, *stretches) = _centres_and_sizes(references), to_columns(deltas)
    centre = x + dx / weights[0] * width, y + dy / weights[0] * height
    wider, taller = (jnp.exp(at_most(stretch / weights[1], _MAX_STRETCH)) for stretch in stretches)
    return from_columns(to_corners((*centre, wider * width, taller * height), "cxcywh"))
