"""Maps a function of one example over a batch."""

import math
from collections.abc import Callable
from typing import Any

import jax

from jaxvision import backend


def map_in_chunks(function: Callable[[Any], Any], rows: Any, size: int | None = None) -> Any:
    """Maps `function` over the first axis, `size` rows or one at a time, to bound its memory."""
    if backend.onnx_operators.value:  # jax2onnx cannot convert a gather inside a loop.
        return jax.vmap(function)(rows)
    return jax.lax.map(function, rows, batch_size=size)


def map_leading_axes(
    function: Callable[..., Any], batch_shape: tuple[int, ...], *arrays: Any, in_turn: bool = False
) -> Any:
    """Applies `function` to each example of `arrays`, which all start with `batch_shape`.

    `in_turn` runs one example after another instead of all at once, so that a loop inside
    `function` stops when its own example is done and not when the slowest is.
    """
    if not batch_shape:
        return function(*arrays)
    count, axes = math.prod(batch_shape), len(batch_shape)
    flat = jax.tree.map(lambda x: x.reshape(count, *x.shape[axes:]), arrays)
    results = map_in_chunks(lambda x: function(*x), flat) if in_turn else jax.vmap(function)(*flat)
    return jax.tree.map(lambda y: y.reshape(*batch_shape, *y.shape[1:]), results)
