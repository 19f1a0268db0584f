"""Box formats, areas and clipping."""

from functools import partial
from typing import Literal, get_args

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxvision.errors import UserError

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]


def _to_corners(boxes: Array, source: str) -> tuple[Array, Array]:
    first, second = boxes[..., :2], boxes[..., 2:]
    match source:
        case "xywh":
            return first, first + second
        case "cxcywh":
            return first - second / 2, first + second / 2
        case "yxyx":
            return first[..., ::-1], second[..., ::-1]
    return first, second


def _from_corners(low: Array, high: Array, target: str) -> tuple[Array, Array]:
    match target:
        case "xywh":
            return low, high - low
        case "cxcywh":
            return (low + high) / 2, high - low
        case "yxyx":
            return low[..., ::-1], high[..., ::-1]
    return low, high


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
    chex.assert_axis_dimension(boxes, -1, 4)
    boxes = boxes.astype(jnp.float32)
    if source == target:
        return boxes
    return jnp.concatenate(_from_corners(*_to_corners(boxes, source), target), axis=-1)


@jax.jit
def box_sizes(boxes: Real[Array, "*batch 4"]) -> Float[Array, "*batch 2"]:
    """The width and height of `xyxy` boxes; 0 along an axis that is reversed."""
    boxes = boxes.astype(jnp.float32)
    return jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0)


@jax.jit
def box_area(boxes: Real[Array, "*batch 4"]) -> Float[Array, "*batch"]:
    """The area of `xyxy` boxes; 0 for a flat or reversed one.

    >>> float(box_area(jnp.array([10, 20, 50, 40])))
    800.0
    """
    sizes = box_sizes(boxes)
    return sizes[..., 0] * sizes[..., 1]


@jax.jit
def clip_boxes(
    boxes: Real[Array, "*batch 4"], image_size: tuple | list | Array
) -> Float[Array, "*batch 4"]:
    """Clips `xyxy` boxes to an image of `image_size`, which is (height, width).

    >>> clip_boxes(jnp.array([-5, 10, 120, 70]), (50, 100)).tolist()
    [0.0, 10.0, 100.0, 50.0]
    """
    height, width = (jnp.asarray(side, jnp.float32) for side in image_size)
    return jnp.clip(boxes.astype(jnp.float32), 0, jnp.stack([width, height, width, height]))
