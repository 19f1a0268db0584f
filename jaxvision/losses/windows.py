"""The loss of a classifier of windows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer

_MISS, _HIT = 0.3, 0.9


@jax.jit
def window_quality(overlaps: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """The score that a window deserves: 0 up to an IoU of 0.3, rising in a line to 1 at 0.9."""
    return jnp.clip((overlaps.astype(jnp.float32) - _MISS) / (_HIT - _MISS), 0, 1)


@jax.jit
def window_loss(
    logits: Float[Array, "*batch outputs"],
    labels: Integer[Array, "*batch"],
    overlaps: Float[Array, "*batch"],
) -> Float[Array, "*batch"]:
    """The cross-entropy of each window: -q log p(class) - (1 - q) log p(background).

    `logits` are `[background, classes...]`. `labels` and `overlaps` are the class and the IoU of
    the object that the window overlaps most, and q is `window_quality`. With a hard target all
    windows near an object would score alike, and suppression would keep any one of them.

    >>> logits = jnp.log(jnp.array([0.5, 0.25, 0.25]))
    >>> round(float(window_loss(logits, jnp.array(1), jnp.array(0.6)) / jnp.log(2)), 3)
    1.5
    """
    log_p, quality = jax.nn.log_softmax(logits.astype(jnp.float32)), window_quality(overlaps)
    of_class = (jax.nn.one_hot(labels, log_p.shape[-1] - 1) * log_p[..., 1:]).sum(axis=-1)
    return -quality * of_class - (1 - quality) * log_p[..., 0]
