"""R-CNN's box coder: a box as a shift and a stretch of a reference box (Girshick et al., 2014)."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxvision.ops.boxes import convert_boxes

_MAX_STRETCH = math.log(1000 / 16)
_MIN_SIDE = 1e-3


def _centres_and_sizes(boxes: Array) -> list[Array]:
    return jnp.split(convert_boxes(boxes, "xyxy", "cxcywh"), 2, axis=-1)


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
    (centre, size), (origin, unit) = _centres_and_sizes(boxes), _centres_and_sizes(references)
    size, unit = jnp.maximum(size, _MIN_SIDE), jnp.maximum(unit, _MIN_SIDE)
    shift, stretch = (centre - origin) / unit, jnp.log(size / unit)
    return jnp.concatenate([weights[0] * shift, weights[1] * stretch], axis=-1)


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
    origin, unit = _centres_and_sizes(references)
    shift, stretch = jnp.split(deltas.astype(jnp.float32), 2, axis=-1)
    centre = origin + shift / weights[0] * unit
    size = unit * jnp.exp(jnp.minimum(stretch / weights[1], _MAX_STRETCH))
    return convert_boxes(jnp.concatenate([centre, size], axis=-1), "cxcywh", "xyxy")
