"""Gradient steps on the pixels, for one picture on each device."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision.style.objective import Costs, Objective
from jaxvision.style.optimizers import OPTIMIZERS


class Descent(NamedTuple):
    """Pixels run from 0 to 1."""

    pixels: Array
    optimizer_state: Any
    best_pixels: Array
    best_total: Array


@partial(jax.pmap, in_axes=(None, None, 0, 0), static_broadcasted_argnums=0)
def _begin(optimizer: str, objective: Objective, photograph: Array, pixels: Array) -> tuple:
    state = Descent(
        pixels, OPTIMIZERS[optimizer].direction.init(pixels), pixels, jnp.float32("inf")
    )
    return objective.content_of(photograph[None]), state


@partial(jax.pmap, in_axes=(None, None, None, 0, 0), static_broadcasted_argnums=0)
def _step(
    optimizer: str, objective: Objective, rate: Array, content: dict, state: Descent
) -> tuple[Descent, Costs]:
    def total(pixels: Array) -> tuple[Array, Costs]:
        costs = jax.tree.map(jnp.squeeze, objective(255 * pixels[None], content))
        return costs.total, costs

    gradient, costs = jax.grad(total, has_aux=True)(state.pixels)
    direction, optimizer_state = OPTIMIZERS[optimizer].direction.update(
        gradient, state.optimizer_state, state.pixels
    )
    better = costs.total < state.best_total
    return Descent(
        pixels=jnp.clip(state.pixels - rate * direction, 0, 1),
        optimizer_state=optimizer_state,
        best_pixels=jnp.where(better, state.pixels, state.best_pixels),
        best_total=jnp.where(better, costs.total, state.best_total),
    ), costs


def descend(
    objective: Objective,
    photographs: np.ndarray,
    pixels: np.ndarray,
    optimizer: str,
    rates: np.ndarray,
) -> Iterator[tuple[Descent, Costs]]:
    """Takes a step at each of `rates`. Yields the state after it, and the costs from before it."""
    content, state = _begin(optimizer, objective, photographs, pixels)
    for rate in rates:
        state, costs = _step(optimizer, objective, rate, content, state)
        yield state, jax.device_get(costs)
