"""The default optimiser and learning-rate schedule."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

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


def _kernel_axes(params: Any) -> Any:
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    return jax.tree.map(lambda param: axes if param.ndim == 4 else None, params)


def default_optimizer(
    learning_rate: float, *, weight_decay: float = 0.05
) -> optax.GradientTransformation:
    """Muon for convolution kernels and Adam for the rest, with updates of Adam's usual size."""
    muon = optax.contrib.muon(
        learning_rate,
        beta=0.9,
        weight_decay=weight_decay,
        adam_b2=0.99,
        muon_weight_dimension_numbers=_kernel_axes,
        consistent_rms=0.2,
    )
    return optax.chain(optax.clip_by_global_norm(10.0), muon)
