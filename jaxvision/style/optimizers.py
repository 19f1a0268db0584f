"""The optimisers for pixels from 0 to 1, `[H, W, 3]`."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array

_FLAT_BELOW = 0.05
"""In cycles a pixel. Slower waves than this are all favoured alike."""


class PixelOptimizer(NamedTuple):
    direction: optax.GradientTransformation
    learning_rate: float
    decay: float
    """The rate is multiplied by the share of the steps that is left, to this power."""


def _favour_broad_strokes(update: Array, _: object) -> Array:
    """Scales each wave by 1 / sqrt(frequency), keeping the size of white noise.

    VGG reacts far more to fine patterns than to broad ones, so steps that are small enough for
    the fine ones would leave the broad ones behind.
    """
    height, width = update.shape[:2]
    squared = jnp.fft.fftfreq(height)[:, None] ** 2 + jnp.fft.rfftfreq(width) ** 2
    gain = (squared + _FLAT_BELOW**2) ** -0.25
    gain /= jnp.sqrt((gain**2).mean())
    spectrum = jnp.fft.rfft2(update, axes=(0, 1)) * gain[..., None]
    return jnp.fft.irfft2(spectrum, (height, width), axes=(0, 1))


def _to_unit_size(gradient: Array, _: object) -> Array:
    """A root mean square of 1, so that one rate suits all sizes and weights."""
    return gradient / (optax.tree.norm(gradient) / math.sqrt(gradient.size) + 1e-30)


# Filtering before and after is Adam on a picture whose filtered version is what VGG sees.
_ADAM = optax.chain(
    optax.stateless_with_tree_map(_favour_broad_strokes),
    optax.scale_by_adam(b1=0.8, b2=0.8, eps=1e-12),
    optax.stateless_with_tree_map(_favour_broad_strokes),
)

OPTIMIZERS = {
    "adam": PixelOptimizer(_ADAM, 0.04, decay=1.3),
    "lbfgs": PixelOptimizer(optax.scale_by_lbfgs(memory_size=10), 1.0, decay=0),
    "sgd": PixelOptimizer(optax.stateless_with_tree_map(_to_unit_size), 0.02, decay=1),
}
