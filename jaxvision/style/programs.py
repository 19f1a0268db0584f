"""Compiling for images of any size in a bounded amount of memory."""

import itertools
from collections.abc import Callable, Hashable
from functools import lru_cache, partial, wraps
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxvision.training.state import DEVICE_AXIS

KEPT_SHAPES = 8
"""Enough for all the sizes that one image goes through from coarse to fine."""
_PROGRAMS_BETWEEN_CLEARINGS = 48
_programs = itertools.count(1)


def jit_recent_shapes(function: Callable, **options: Any) -> Callable:
    """Does as `jax.jit`, but keeps the compiled code of only the latest shapes.

    JAX keeps a function's code, tens of megabytes for each shape, for as long as the function
    lives. So each shape gets a copy of the function, and the oldest copy is dropped.
    """

    @lru_cache(KEPT_SHAPES)
    def compiled(shapes: tuple) -> Callable:
        if next(_programs) % _PROGRAMS_BETWEEN_CLEARINGS == 0:
            jax.clear_caches()  # Nothing less frees the traces of inner functions, megabytes each.
        return jax.jit(partial(function), **options)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(tuple(map(np.shape, jax.tree.leaves(arguments))))(*arguments)

    return call


def on_each_device(function: Callable) -> Callable:
    """Compiles `function(static, *shared, own)` to run for each row of `own` on its own device.

    `jax.pmap` would do the same, but it never lets go of the code for a shape.
    """

    def for_all(static: Hashable, *arguments: Any) -> Any:
        def for_one(shared: tuple, own: Any) -> Any:
            result = function(static, *shared, jax.tree.map(lambda x: x[0], own))
            return jax.tree.map(lambda x: x[None], result)

        shared, own, rows = arguments[:-1], arguments[-1], jax.P(DEVICE_AXIS)
        mesh = Mesh(jax.local_devices()[: len(jax.tree.leaves(own)[0])], DEVICE_AXIS)
        specs: dict = {"in_specs": (jax.P(), rows), "out_specs": rows, "check_vma": False}
        return jax.shard_map(for_one, mesh=mesh, **specs)(shared, own)

    return jit_recent_shapes(for_all, static_argnums=0)
