"""The optimisers for pixels from 0 to 1, `[H, W, 3]`."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array

_EMPHASIS = 0.5
_FLAT_BELOW = 0.05
"""In cycles a pixel. The preconditioner scales all frequencies below this alike."""
_LONGEST_STEP = 0.03
"""As a root mean square over the pixels."""


class PixelOptimizer(NamedTuple):
    direction: optax.GradientTransformation
    learning_rate: float
    rate_from_afar: float
    """The rate at the first size for a start, such as noise, that lacks the photograph's layout."""
    decays: bool
    """Whether the learning rate falls to 0 over the steps."""
    augmented: bool = False
    """Whether it descends the augmented Lagrangian of `descent.py` instead of the plain cost."""


def _scale_frequencies(image: Array, power: float) -> Array:
    """Multiplies each Fourier component by its frequency to this power."""
    height, width = image.shape[:2]
    squared = jnp.fft.fftfreq(height)[:, None] ** 2 + jnp.fft.rfftfreq(width) ** 2
    gain = ((squared + _FLAT_BELOW**2) ** (power / 2)).astype(image.dtype)
    spectrum = jnp.fft.rfft2(image, axes=(0, 1)) * gain[..., None]
    return jnp.fft.irfft2(spectrum, (height, width), axes=(0, 1))


def _fourier_preconditioned(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Runs `inner` on a sharpened image, and softens its steps back.

    VGG reacts far more to fine patterns than to broad ones, so plain steps that are small enough
    for the fine ones leave the broad ones behind.
    """

    def update(gradient: Any, state: optax.OptState, pixels: Any = None) -> tuple:
        sharp = _scale_frequencies(pixels, _EMPHASIS)
        direction: Any
        direction, state = inner.update(_scale_frequencies(gradient, -_EMPHASIS), state, sharp)
        return _scale_frequencies(direction, -_EMPHASIS), state

    return optax.GradientTransformation(inner.init, update)


def _to_unit_size(gradient: Array, _: object) -> Array:
    """Scales to a root mean square of 1, so that one rate suits all sizes and weights."""
    return gradient / (optax.tree.norm(gradient) / math.sqrt(gradient.size) + 1e-30)


# A line search would cost further passes through VGG. The kinks of its ReLUs make the cost seem
# more curved than it is, so a step somewhat longer than L-BFGS's own is nearly always good.
_LBFGS = optax.chain(
    _fourier_preconditioned(optax.scale_by_lbfgs(memory_size=16)),
    optax.clip_by_block_rms(_LONGEST_STEP),
)
_ADAM = _fourier_preconditioned(optax.scale_by_adam(b1=0.9, b2=0.9, eps=1e-12))

OPTIMIZERS = {
    "lbfgs": PixelOptimizer(_LBFGS, 1.5, 1.5, decays=False, augmented=True),
    "adam": PixelOptimizer(_ADAM, 0.012, 0.025, decays=True),
    "sgd": PixelOptimizer(optax.stateless_with_tree_map(_to_unit_size), 0.02, 0.05, decays=True),
}
