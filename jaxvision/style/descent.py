"""Gradient steps on the pixels, for one image on each device.

L-BFGS descends an augmented Lagrangian of the style cost. In the eigenvectors of the target Gram
matrix, the cost's curvature for entry (i, j) grows with the eigenvalues l[i] + l[j]. The largest
are hundreds of times the usual, and they keep every step short. So the gradient sees only a share
of the error there. A multiplier, which slowly sums up the error, makes up for the rest, so that
the steps come to rest where the true cost is least.
"""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import losses
from jaxvision.style.objective import Costs, Objective
from jaxvision.style.optimizers import OPTIMIZERS
from jaxvision.style.programs import on_each_device

_STIFF = 5
"""A sum of eigenvalues of this many times the mean one has half of its error seen at once."""

_MULTIPLIER_RATE = 0.15
"""Twice this is faster on real paintings, but diverges on plain patterns such as stripes."""


class AugmentedLagrangian(NamedTuple):
    """Holds one layer's part of the augmented Lagrangian, as `[channels, channels]` matrices."""

    eigenvectors: Array
    shares: Array

    @classmethod
    def of(cls, target: Array) -> "AugmentedLagrangian":
        values, vectors = np.linalg.eigh(np.asarray(target))
        values = np.maximum(values, 1e-20)
        stiffness = (values[:, None] + values) / (_STIFF * values.mean())
        return cls(jax.device_put(vectors), jax.device_put(1 / (1 + stiffness)))

    def target(self, gram: Array, target: Array, multiplier: Array) -> tuple[Array, Array]:
        """Returns the target to take this step's gradient toward, and the next multiplier."""
        basis = self.eigenvectors
        push = self.shares * (basis.T @ (gram - target) @ basis - multiplier)
        return gram - basis @ (multiplier + push) @ basis.T, multiplier + _MULTIPLIER_RATE * push


class DescentState(NamedTuple):
    """Each array starts with an axis of images. Pixels run from 0 to 1."""

    content: dict[str, Array]
    pixels: Array
    optimizer_state: Any
    multipliers: list[Array]
    costs: Costs
    """Those of the pixels before the last step."""
    best_pixels: Array
    best_total: Array


@on_each_device
def begin(optimizer: str, objective: Objective, images: tuple[Array, Array]) -> DescentState:
    """Gives the state before the first step, from a photograph and the pixels to start with."""
    (photograph, pixels), unknown = images, jnp.float32("inf")
    return DescentState(
        content=objective.content_of(photograph[None]),
        pixels=pixels,
        optimizer_state=OPTIMIZERS[optimizer].direction.init(pixels),
        multipliers=list(map(jnp.zeros_like, objective.grams)),
        costs=Costs(unknown, unknown, unknown),
        best_pixels=pixels,
        best_total=unknown,
    )


def _direction(optimizer: str, gradient: Array, state: DescentState) -> tuple[Array, Any]:
    """Leaves out the pixels that press against black or white, which would only mislead."""
    free = jnp.where(gradient > 0, state.pixels > 0, state.pixels < 1)
    direction, optimizer_state = OPTIMIZERS[optimizer].direction.update(
        jnp.where(free, gradient, 0), state.optimizer_state, state.pixels
    )
    return jnp.where(free, jnp.asarray(direction), 0), optimizer_state


def _augmented_cost(
    pixels: Array, objective: Objective, lagrangians: list[AugmentedLagrangian], state: DescentState
) -> tuple[Array, tuple]:
    """Returns the cost to descend, with the true costs and the next multipliers."""
    images = 255 * pixels[None]
    features = objective.features_of(images)
    costs = jax.tree.map(jnp.squeeze, objective.costs(images, features, state.content))
    if not lagrangians:
        return costs.total, (costs, state.multipliers)
    grams = [losses.gram_matrix(features[name])[0] for name in objective.style_layers]
    moved = map(AugmentedLagrangian.target, lagrangians, grams, objective.grams, state.multipliers)
    targets, multipliers = map(list, zip(*moved, strict=True))
    augmented = dataclasses.replace(objective, grams=jax.lax.stop_gradient(targets))
    return augmented.costs(images, features, state.content).total[0], (costs, multipliers)


def _step(
    optimizer: str,
    objective: Objective,
    lagrangians: list[AugmentedLagrangian],
    rate: Array,
    state: DescentState,
) -> DescentState:
    gradient, (costs, multipliers) = jax.grad(_augmented_cost, has_aux=True)(
        state.pixels, objective, lagrangians, state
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


@on_each_device
def advance(
    optimizer: str,
    objective: Objective,
    lagrangians: list[AugmentedLagrangian],
    rates: Array,
    first: int,
    last: int,
    state: DescentState,
) -> DescentState:
    """Takes a step at each of `rates[first:last]`.

    Several steps share a call, because every call costs an accelerator a wait for the host, and
    a CPU the page faults of fresh working memory.
    """
    step = partial(_step, optimizer, objective, lagrangians)
    return jax.lax.fori_loop(first, last, lambda index, state: step(rates[index], state), state)
