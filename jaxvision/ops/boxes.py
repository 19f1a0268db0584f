"""Box formats, areas and clipping."""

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
