"""Box formats, areas and clipping, and R-CNN's box coder (Girshick et al., 2014).

Inside, boxes are one array for each coordinate, which XLA fuses into a single vectorised loop.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple, get_args

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Real

from jaxvision.errors import UserError

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]

_MAX_LOG_RATIO = math.log(1000 / 16)
_MIN_SIDE, _MIN_RATIO = 1e-3, 1e-30


def at_least(x: Array, floor: ArrayLike) -> Array:
    """Does as `jnp.maximum` for a floor that is not NaN, but faster on a CPU."""
    return jnp.where(x < floor, floor, x)


def at_most(x: Array, ceiling: ArrayLike) -> Array:
    return jnp.where(x > ceiling, ceiling, x)


class Columns(NamedTuple):
    """Holds `xyxy` boxes as one array for each coordinate."""

    x1: Array
    y1: Array
    x2: Array
    y2: Array

    @property
    def width(self) -> Array:
        return at_least(self.x2 - self.x1, 0)

    @property
    def height(self) -> Array:
        return at_least(self.y2 - self.y1, 0)

    @property
    def area(self) -> Array:
        return self.width * self.height


@jax.custom_jvp
def _unstack(rows: Array) -> tuple[Array, ...]:
    return tuple(jnp.unstack(rows, axis=-1))


@_unstack.defjvp
def _unstack_jvp(primals: tuple, tangents: tuple) -> tuple:
    """Splits the tangent by selection, so that the gradient vectorises as `from_columns` does."""
    columns = tuple(jnp.where(jnp.arange(4) == i, tangents[0], 0).sum(axis=-1) for i in range(4))
    return _unstack(*primals), columns


def to_columns(boxes: Array) -> Columns:
    chex.assert_axis_dimension(boxes, -1, 4)
    return Columns(*_unstack(boxes.astype(jnp.float32)))


def from_columns(columns: Iterable[Array]) -> Array:
    """Stacks four columns on the last axis by selection, which XLA vectorises."""
    a, b, c, d = (column[..., None] for column in columns)
    place = jnp.arange(4)
    return jnp.where(place < 2, jnp.where(place == 0, a, b), jnp.where(place == 2, c, d))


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
    """Returns the width and height of `xyxy` boxes, with 0 along a reversed axis."""
    boxes = boxes.astype(jnp.float32)
    return at_least(boxes[..., 2:] - boxes[..., :2], 0)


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
    return at_most(at_least(boxes.astype(jnp.float32), 0), from_columns([width, height] * 2))


def _centres_and_sizes(boxes: Array) -> tuple[Array, ...]:
    return from_corners(to_columns(boxes), "cxcywh")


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
    width, height, across, down = (at_least(side, _MIN_SIDE) for side in (*unit, *size))
    shifts, ratios = ((x - x0) / width, (y - y0) / height), (across / width, down / height)
    # The floor also separates the logarithm from the strided reads, so that XLA can vectorise it.
    log_ratios = (weights[1] * jnp.log(at_least(ratio, _MIN_RATIO)) for ratio in ratios)
    return from_columns([*(weights[0] * shift for shift in shifts), *log_ratios])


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
    (x, y, width, height), (dx, dy, *log_ratios) = (
        _centres_and_sizes(references),
        to_columns(deltas),
    )
    centre = x + dx / weights[0] * width, y + dy / weights[0] * height
    wider, taller = (jnp.exp(at_most(d / weights[1], _MAX_LOG_RATIO)) for d in log_ratios)
    return from_columns(to_corners((*centre, wider * width, taller * height), "cxcywh"))
