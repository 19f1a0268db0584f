"""Lengths of and distances between embeddings."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real


def safe_sqrt(squares: Array) -> Array:
    """The square root, with a gradient of 0 at and below 0, where the true one is infinite."""
    vanishes = squares <= 0
    return jnp.where(vanishes, 0, jnp.sqrt(jnp.where(vanishes, 1, squares)))


@jax.checkpoint  # Or a gradient would fill its arrays even where it is not called.
def _inverse_length_at_any_scale(x: Array) -> Array:
    """Dividing by the largest entry first keeps the squares from overflowing or vanishing."""
    largest = jax.lax.stop_gradient(jnp.abs(x).max(axis=-1, keepdims=True))
    scale = 1 / jnp.where(largest > 0, largest, 1)
    squares = jnp.square(x * scale).sum(axis=-1, keepdims=True)
    return scale * jax.lax.rsqrt(jnp.where(largest > 0, squares, 1))


@jax.jit
def l2_normalize(x: Real[Array, "*batch d"]) -> Float[Array, "*batch d"]:
    """x / |x| over the last axis. Zero stays zero, with a finite gradient.

    >>> l2_normalize(jnp.array([[0, 5], [0, 0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    x = x.astype(jnp.float32)
    squares = jnp.square(x).sum(axis=-1, keepdims=True)
    is_usual = ((squares > 1e-20) & (squares < 1e20)).all()
    return x * jax.lax.cond(
        is_usual, lambda: jax.lax.rsqrt(squares), lambda: _inverse_length_at_any_scale(x)
    )


@jax.jit
def squared_distances(
    a: Real[Array, "*#batch d"], b: Real[Array, "*#batch d"]
) -> Float[Array, "*batch"]:
    """|a - b|^2 for each pair of rows.

    >>> float(squared_distances(jnp.array([1, 1]), jnp.array([4, 5])))
    25.0
    """
    return jnp.square(a.astype(jnp.float32) - b.astype(jnp.float32)).sum(axis=-1)


@jax.jit
def pairwise_squared_distances(
    a: Real[Array, "*#batch n d"], b: Real[Array, "*#batch m d"]
) -> Float[Array, "*batch n m"]:
    """|a_i - b_j|^2 for every i and j, as |a_i|^2 + |b_j|^2 - 2 a_i . b_j. Never negative.

    >>> points = jnp.array([[0, 0], [3, 4]]) + 1_000_000
    >>> pairwise_squared_distances(points, points).tolist()
    [[0.0, 25.0], [25.0, 0.0]]
    """
    a, b = a.astype(jnp.float32), b.astype(jnp.float32)
    # The three terms cancel badly far from the origin, so the origin moves to one of the points.
    origin = jax.lax.stop_gradient(b[..., :1, :].sum(axis=-2, keepdims=True))
    a, b = a - origin, b - origin
    lengths_a, lengths_b = (jnp.square(x).sum(axis=-1, keepdims=True) for x in (a, b))
    # With two more columns one product sums all three terms, and the result is written once.
    left = jnp.concatenate([a, lengths_a, jnp.ones_like(lengths_a)], axis=-1)
    right = jnp.concatenate([-2 * b, jnp.ones_like(lengths_b), lengths_b], axis=-1)
    return jax.nn.relu(jnp.matmul(left, right.mT, precision="highest"))
