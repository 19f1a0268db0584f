"""The optimisers for pixels from 0 to 1."""

import math
from typing import NamedTuple

import optax


class PixelOptimizer(NamedTuple):
    direction: optax.GradientTransformation
    learning_rate: float
    decays: bool = True
    """Whether the learning rate falls to 0 over the steps."""


def _unit_gradient() -> optax.GradientTransformation:
    """The gradient at a root mean square of 1, so that one rate suits all sizes and weights."""
    return optax.stateless(
        lambda gradient, _: (
            gradient / (optax.tree.norm(gradient) / math.sqrt(gradient.size) + 1e-30)
        )
    )


OPTIMIZERS = {
    "adam": PixelOptimizer(optax.scale_by_adam(b1=0.8, b2=0.9, eps=1e-12), 0.1),
    "lbfgs": PixelOptimizer(optax.scale_by_lbfgs(memory_size=10), 1.0, decays=False),
    "sgd": PixelOptimizer(_unit_gradient(), 0.02),
}
