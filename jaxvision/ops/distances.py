"""Lengths of and distances between embeddings."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

_DIRECT_UP_TO = 2**16
"""So few differences (n x m x d) take about as long as the matrix product."""
_ORIGIN_CANDIDATES = 8


def safe_sqrt(squares: Array) -> Array:
    """Takes the square root, with a gradient of 0 at and below 0, where it would be infinite."""
    vanishes = squares <= 0
    return jnp.where(vanishes, 0, jnp.sqrt(jnp.where(vanishes, 1, squares)))


def central_row(x: Array) -> Array:
    """Picks a row `[..., 1, d]` that is no outlier: the medoid of a few evenly spaced ones.

    Sums of squares cancel badly far from the origin, so distances are worked out about this row.
    """
    rows = jax.lax.stop_gradient(x[..., :: math.ceil(x.shape[-2] / _ORIGIN_CANDIDATES), :])
    rows = jnp.where(jnp.isfinite(rows), rows, 0)
    spread = jnp.abs(rows[..., :, None, :] - rows[..., None, :, :]).sum(axis=(-2, -1))
    return jnp.take_along_axis(rows, spread.argmin(axis=-1)[..., None, None], axis=-2)


@jax.jit
def l2_normalize(x: Real[Array, "*batch d"]) -> Float[Array, "*batch d"]:
    """Scales each row to unit length. Zero stays zero, with a finite gradient.

    >>> l2_normalize(jnp.array([[0, 5], [0, 0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    x = x.astype(jnp.float32)
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    largest = jax.lax.stop_gradient(jnp.abs(x).max(axis=-1, keepdims=True))
    x = x * (1 / jnp.where(largest > 0, largest, 1))
    squares = jnp.square(x).sum(axis=-1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.where(largest > 0, squares, 1))


@jax.jit
def squared_distances(
    a: Real[Array, "*#batch d"], b: Real[Array, "*#batch d"]
) -> Float[Array, "*batch"]:
    """Computes |a - b|^2 for each pair of rows.

    >>> float(squared_distances(jnp.array([1, 1]), jnp.array([4, 5])))
    25.0
    """
    return jnp.square(a.astype(jnp.float32) - b.astype(jnp.float32)).sum(axis=-1)


@jax.jit
def pairwise_squared_distances(
    a: Real[Array, "*#batch n d"], b: Real[Array, "*#batch m d"]
) -> Float[Array, "*batch n m"]:
    """Computes |a_i - b_j|^2 for every i and j. The result is never negative.

    Small inputs are subtracted directly. Larger ones take one matrix product about a central row
    of `b`, with an error of about 1e-6 of the two points' squared distances from that row.

    >>> points = jnp.array([[0, 0], [3, 4]]) + 1_000_000
    >>> pairwise_squared_distances(points, points).tolist()
    [[0.0, 25.0], [25.0, 0.0]]
    """
    a, b = a.astype(jnp.float32), b.astype(jnp.float32)
    if a.shape[-2] * b.shape[-2] * a.shape[-1] <= _DIRECT_UP_TO:
        return squared_distances(a[..., :, None, :], b[..., None, :, :])
    origin = central_row(b)
    a, b = a - origin, b - origin
    squares = jnp.square(a).sum(axis=-1)[..., :, None] + jnp.square(b).sum(axis=-1)[..., None, :]
    return jax.nn.relu(squares - 2 * jnp.matmul(a, b.mT, precision="highest"))
