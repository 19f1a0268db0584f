"""Gradient steps on the pixels, for one picture on each device."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxvision.style.objective import Costs, Objective
from jaxvision.style.optimizers import OPTIMIZERS


class Descent(NamedTuple):
    """Each array starts with an axis of pictures. Pixels run from 0 to 1."""

    content: dict[str, Array]
    pixels: Array
    optimizer_state: Any
    costs: Costs
    """Those of the pixels before the last step."""
    best_pixels: Array
    best_total: Array


@partial(jax.pmap, in_axes=(None, None, 0, 0), static_broadcasted_argnums=0)
def begin(optimizer: str, objective: Objective, photograph: Array, pixels: Array) -> Descent:
    unknown = jnp.float32("inf")
    return Descent(
        content=objective.content_of(photograph[None]),
        pixels=pixels,
        optimizer_state=OPTIMIZERS[optimizer].direction.init(pixels),
        costs=Costs(unknown, unknown, unknown),
        best_pixels=pixels,
        best_total=unknown,
    )


def _direction(optimizer: str, gradient: Array, state: Descent) -> tuple[Array, Any]:
    """Leaves out the pixels that press against black or white, which would only mislead."""
    free = jnp.where(gradient > 0, state.pixels > 0, state.pixels < 1)
    direction, optimizer_state = OPTIMIZERS[optimizer].direction.update(
        jnp.where(free, gradient, 0), state.optimizer_state, state.pixels
    )
    return jnp.where(free, jnp.asarray(direction), 0), optimizer_state


def _step(optimizer: str, objective: Objective, rate: Array, state: Descent) -> Descent:
    def total(pixels: Array) -> tuple[Array, Costs]:
        costs = jax.tree.map(jnp.squeeze, objective(255 * pixels[None], state.content))
        return costs.total, costs

    gradient, costs = jax.grad(total, has_aux=True)(state.pixels)
    direction, optimizer_state = _direction(optimizer, gradient, state)
    better = costs.total < state.best_total
    return state._replace(
        pixels=jnp.clip(state.pixels - rate * direction, 0, 1),
        optimizer_state=optimizer_state,
        costs=costs,
        best_pixels=jnp.where(better, state.pixels, state.best_pixels),
        best_total=jnp.where(better, costs.total, state.best_total),
    )


@partial(jax.pmap, in_axes=(None, None, None, None, None, 0), static_broadcasted_argnums=0)
def advance(
    optimizer: str, objective: Objective, rates: Array, first: int, last: int, state: Descent
) -> Descent:
    """Takes a step at each of `rates[first:last]`.

    Several steps share a call, because every call costs an accelerator a wait for the host, and
    a CPU the page faults of fresh working memory.
    """
    return jax.lax.fori_loop(
        first, last, lambda index, state: _step(optimizer, objective, rates[index], state), state
    )
