"""Gradient steps on the pixels, for one picture on each device."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxvision import losses
from jaxvision.style.easing import Easing
from jaxvision.style.objective import Costs, Objective
from jaxvision.style.optimizers import OPTIMIZERS


class Descent(NamedTuple):
    """Each array starts with an axis of pictures. Pixels run from 0 to 1."""

    content: dict[str, Array]
    pixels: Array
    optimizer_state: Any
    multipliers: list[Array]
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
        multipliers=list(map(jnp.zeros_like, objective.grams)),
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


def _eased_cost(
    pixels: Array, objective: Objective, easings: list[Easing], state: Descent
) -> tuple[Array, tuple]:
    """The cost to descend, with the true costs and the next multipliers."""
    pictures = 255 * pixels[None]
    features = objective.features_of(pictures)
    costs = jax.tree.map(jnp.squeeze, objective.costs(pictures, features, state.content))
    if not easings:
        return costs.total, (costs, state.multipliers)
    grams = [losses.gram_matrix(features[name])[0] for name in objective.style_layers]
    moved = map(Easing.target, easings, grams, objective.grams, state.multipliers)
    targets, multipliers = map(list, zip(*moved, strict=True))
    eased = dataclasses.replace(objective, grams=jax.lax.stop_gradient(targets))
    return eased.costs(pictures, features, state.content).total[0], (costs, multipliers)


def _step(
    optimizer: str, objective: Objective, easings: list[Easing], rate: Array, state: Descent
) -> Descent:
    gradient, (costs, multipliers) = jax.grad(_eased_cost, has_aux=True)(
        state.pixels, objective, easings, state
    )
    direction, optimizer_state = _direction(optimizer, gradient, state)
    better = costs.total < state.best_total
    return state._replace(
        pixels=jnp.clip(state.pixels - rate * direction, 0, 1),
        optimizer_state=optimizer_state,
        multipliers=multipliers,
        costs=costs,
        best_pixels=jnp.where(better, state.pixels, state.best_pixels),
        best_total=jnp.where(better, costs.total, state.best_total),
    )


@partial(jax.pmap, in_axes=(None,) * 6 + (0,), static_broadcasted_argnums=0)
def advance(
    optimizer: str,
    objective: Objective,
    easings: list[Easing],
    rates: Array,
    first: int,
    last: int,
    state: Descent,
) -> Descent:
    """Takes a step at each of `rates[first:last]`.

    Several steps share a call, because every call costs an accelerator a wait for the host, and
    a CPU the page faults of fresh working memory.
    """
    step = partial(_step, optimizer, objective, easings)
    return jax.lax.fori_loop(first, last, lambda index, state: step(rates[index], state), state)
