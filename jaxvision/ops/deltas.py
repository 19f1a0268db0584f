"""R-CNN's box coder: a box as a shift and a stretch of a reference box (Girshick et al., 2014)."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxvision.ops.boxes import from_corners, to_corners
from jaxvision.ops.columns import at_least, at_most, from_columns, to_columns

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
