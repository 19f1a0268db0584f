"""Lifting a function of one example over any leading batch axes."""

import math
from collections.abc import Callable
from typing import Any

import jax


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
    results = jax.lax.map(lambda xs: function(*xs), flat) if in_turn else jax.vmap(function)(*flat)
    return jax.tree.map(lambda y: y.reshape(*batch_shape, *y.shape[1:]), results)
