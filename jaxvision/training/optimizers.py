"""The default optimiser and schedule, and learning rates by parameter path."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxvision.models.layers import is_below

WARMUP_STEPS = 20


def warmup_then_decay(step: Array, total_steps: Array) -> Array:
    """Rises from 0 to 1 over the first steps, then falls in a line to 0 at the end.

    The rise does not depend on the total, so a timed run can settle its length meanwhile.
    """
    warmup = jnp.minimum(WARMUP_STEPS, total_steps // 2 + 1).astype(jnp.float32)
    step, total = step.astype(jnp.float32), total_steps.astype(jnp.float32)
    return jnp.where(
        step < warmup, (step + 1) / warmup, (total - step) / jnp.maximum(total - warmup, 1)
    )


def _matching(path: tuple, patterns: Iterable[str]) -> list[str]:
    dotted = jax.tree_util.keystr(path, simple=True, separator=".")
    return [pattern for pattern in patterns if is_below(dotted, pattern)]


def _kernel_axes(dense: tuple[str, ...], params: Any) -> Any:
    def axes(path: tuple, param: Array) -> Any:
        is_full_convolution = param.ndim == 4 and param.shape[2] > 1
        if is_full_convolution or (param.ndim == 2 and _matching(path, dense)):
            return optax.contrib.MuonDimensionNumbers(tuple(range(param.ndim - 1)), param.ndim - 1)
        return None

    return jax.tree.map_with_path(axes, params)


def scale_by_path(
    optimizer: optax.GradientTransformation, factors: Mapping[str, float]
) -> optax.GradientTransformation:
    """Multiplies the learning rate of the parameters below each path. The state stays the same."""
    inner = optax.with_extra_args_support(optimizer)

    def scaled(path: tuple, update: Array) -> Array:
        return update * math.prod(factors[pattern] for pattern in _matching(path, factors))

    def update(gradients: Any, state: Any, params: Any = None, **extras: Any) -> tuple:
        updates, state = inner.update(gradients, state, params, **extras)
        return jax.tree.map_with_path(scaled, updates), state

    return optax.GradientTransformationExtraArgs(inner.init, update) if factors else optimizer


def default_optimizer(
    learning_rate: float, *, weight_decay: float = 0.05, muon: tuple[str, ...] = ()
) -> optax.GradientTransformation:
    """Gives Muon for convolution kernels and Adam for the rest, with updates of Adam's usual size.

    The dense kernels below the paths in `muon` get Muon too. Depthwise kernels get Adam, since
    their channels are separate filters and not the columns of one matrix.
    """
    mixed = optax.contrib.muon(
        learning_rate,
        beta=0.9,
        weight_decay=weight_decay,
        adam_b2=0.99,
        muon_weight_dimension_numbers=partial(_kernel_axes, muon),
        consistent_rms=0.2,
    )
    return optax.chain(optax.clip_by_global_norm(10.0), mixed)
