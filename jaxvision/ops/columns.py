"""Boxes as one array for each coordinate, which XLA fuses into a single vectorised loop."""

from collections.abc import Iterable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array


def at_least(x: Array, floor: ArrayLike) -> Array:
    """`jnp.maximum` for a floor that is not NaN. On a CPU it and its gradient are faster."""
    return jnp.where(x < floor, floor, x)


def at_most(x: Array, ceiling: ArrayLike) -> Array:
    return jnp.where(x > ceiling, ceiling, x)


class Columns(NamedTuple):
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
    """Written so that its transpose, the gradient, selects as `from_columns` does."""
    columns = tuple(jnp.where(jnp.arange(4) == i, tangents[0], 0).sum(axis=-1) for i in range(4))
    return _unstack(*primals), columns


def to_columns(boxes: Array) -> Columns:
    chex.assert_axis_dimension(boxes, -1, 4)
    return Columns(*_unstack(boxes.astype(jnp.float32)))


def from_columns(columns: Iterable[Array]) -> Array:
    """`jnp.stack` on the last axis. XLA vectorises a selection, and not a concatenation."""
    a, b, c, d = (column[..., None] for column in columns)
    place = jnp.arange(4)
    return jnp.where(place < 2, jnp.where(place == 0, a, b), jnp.where(place == 2, c, d))
