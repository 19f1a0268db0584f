"""Max pooling in forms whose gradients are fast on a CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def max_pool_3x3(x: Array, *, padded: bool) -> Array:
    """Pools 3 x 3 windows at stride 2. The padding is 0, which suits the output of a ReLU.

    It takes slices, which jax2onnx also converts rightly, unlike `max_pool`.
    """
    for axis in (1, 2):
        x = jnp.pad(x, [(int(padded and i == axis),) * 2 for i in range(x.ndim)])
        a, b, c = (jax.lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3))
        x = jnp.maximum(jnp.maximum(a, b), c)
    return x


@jax.custom_vjp
def _largest(squares: Array) -> Array:
    return squares.max(axis=(2, 4))


def _largest_forward(squares: Array) -> tuple[Array, Array]:
    """Keeps a byte for each square, where JAX's own gradient would keep eight floats."""
    a, b, c, d = (squares[:, :, row, :, column] for row in (0, 1) for column in (0, 1))
    upper, lower = jnp.maximum(a, b), jnp.maximum(c, d)
    place = jnp.where(upper >= lower, jnp.uint8(b > a), 2 + jnp.uint8(d > c))
    return jnp.maximum(upper, lower), place


def _largest_backward(place: Array, cotangent: Array) -> tuple[Array]:
    places = jnp.arange(4, dtype=jnp.uint8).reshape(2, 1, 2, 1)
    return (jnp.where(place[:, :, None, :, None] == places, cotangent[:, :, None, :, None], 0),)


_largest.defvjp(_largest_forward, _largest_backward)


def max_pool_2x2(x: Array) -> Array:
    """Pools 2 x 2 windows, and drops an odd last row or column."""
    batch, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    return _largest(x.reshape(batch, height // 2, 2, width // 2, 2, channels))
