"""Box formats, areas and clipping, and R-CNN's box coder (Girshick et al., 2014)."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple, get_args

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxvision.errors import UserError

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]

_MAX_LOG_RATIO = math.log(1000 / 16)
_MIN_SIDE = 1e-3


class Columns(NamedTuple):
    """Holds `xyxy` boxes as one array for each coordinate, which XLA vectorises."""

    x1: Array
    y1: Array
    x2: Array
    y2: Array

    @property
    def width(self) -> Array:
        return jnp.maximum(self.x2 - self.x1, 0)

    @property
    def height(self) -> Array:
        return jnp.maximum(self.y2 - self.y1, 0)

    @property
    def area(self) -> Array:
        return self.width * self.height


def to_columns(boxes: Array) -> Columns:
    chex.assert_axis_dimension(boxes, -1, 4)
    return Columns(*jnp.unstack(boxes.astype(jnp.float32), axis=-1))


def _from_columns(columns: Iterable[Array]) -> Array:
    """Stacks four columns by selection, which XLA vectorises where it would not `jnp.stack`."""
    a, b, c, d = (column[..., None] for column in columns)
    index = jnp.arange(4)
    return jnp.where(index < 2, jnp.where(index == 0, a, b), jnp.where(index == 2, c, d))


def _to_corners(columns: Iterable[Array], source: str) -> Columns:
    a, b, c, d = columns
    match source:
        case "xywh":
            return Columns(a, b, a + c, b + d)
        case "cxcywh":
            return Columns(a - c / 2, b - d / 2, a + c / 2, b + d / 2)
        case "yxyx":
            return Columns(b, a, d, c)
    return Columns(a, b, c, d)


def _from_corners(corners: Columns, target: str) -> tuple[Array, ...]:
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
    return _from_columns(_from_corners(_to_corners(columns, source), target))


@jax.jit
def box_sizes(boxes: Real[Array, "*batch 4"]) -> Float[Array, "*batch 2"]:
    """Returns the width and height of `xyxy` boxes, with 0 along a reversed axis."""
    boxes = boxes.astype(jnp.float32)
    return jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0)


@jax.jit
def box_area(boxes: Real[Array, "*batch 4"]) -> Float[Array, "*batch"]:
    """Returns the area of `xyxy` boxes, which is 0 for a flat or reversed one.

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
    return jnp.clip(boxes.astype(jnp.float32), 0, _from_columns([width, height] * 2))


def _centres_and_sizes(boxes: Array) -> tuple[Array, ...]:
    return _from_corners(to_columns(boxes), "cxcywh")


@jax.jit
def encode_deltas(
    boxes: Real[Array, "*#batch 4"],
    references: Real[Array, "*#batch 4"],
    *,
    weights: tuple = (1.0, 1.0),
) -> Float[Array, "*batch 4"]:
    """Encodes boxes as R-CNN's regression targets `[dx, dy, dw, dh]` from reference boxes.

    dx and dy are the centre's shift over the reference's size, and dw and dh the logarithms of
    the sizes' ratios. `weights` multiply each pair. Flat boxes, and so padding, give finite values.

    >>> encode_deltas(jnp.array([5, 0, 15, 10]), jnp.array([0, 0, 10, 10])).tolist()
    [0.5, 0.0, 0.0, 0.0]
    """
    (x, y, *size), (x0, y0, *unit) = _centres_and_sizes(boxes), _centres_and_sizes(references)
    w, h, w0, h0 = (jnp.maximum(side, _MIN_SIDE) for side in (*size, *unit))
    dx, dy, dw, dh = (x - x0) / w0, (y - y0) / h0, jnp.log(w / w0), jnp.log(h / h0)
    return _from_columns([weights[0] * dx, weights[0] * dy, weights[1] * dw, weights[1] * dh])


@jax.jit
def decode_deltas(
    deltas: Real[Array, "*#batch 4"],
    references: Real[Array, "*#batch 4"],
    *,
    weights: tuple = (1.0, 1.0),
) -> Float[Array, "*batch 4"]:
    """Inverts `encode_deltas`. A side grows 62.5 times at most, so it cannot overflow.

    >>> decode_deltas(jnp.array([0.5, 0, 0, 0]), jnp.array([0, 0, 10, 10])).tolist()
    [5.0, 0.0, 15.0, 10.0]
    """
    (x, y, width, height), (dx, dy, dw, dh) = _centres_and_sizes(references), to_columns(deltas)
    centre = x + dx / weights[0] * width, y + dy / weights[0] * height
    wider, taller = (jnp.exp(jnp.minimum(d / weights[1], _MAX_LOG_RATIO)) for d in (dw, dh))
    return _from_columns(_to_corners((*centre, wider * width, taller * height), "cxcywh"))
