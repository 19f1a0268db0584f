"""The loss of the R-CNN family, for the box head and the proposal network alike."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Integer

_BETA = 1 / 9


class RcnnTerms(NamedTuple):
    classes: Array
    box: Array


@jax.jit
def rcnn_loss(
    logits: Float[Array, "*batch regions classes"],
    deltas: Float[Array, "*batch regions 4"],
    labels: Integer[Array, "*batch regions"],
    targets: Float[Array, "*batch regions 4"],
    quality: Float[Array, "*batch regions"] | None = None,
) -> RcnnTerms:
    """Fast R-CNN's two terms (Girshick, 2015) for each image, summed over its regions.

    `labels` index `logits`, with 0 for background and -1 for padding. The first term is the
    cross-entropy. The second is the smooth L1 distance (beta 1/9) from `deltas` to `targets`,
    which only objects have. With `quality`, an object's class is trained toward that probability
    and background toward the rest, so that well-placed boxes come to score highest.

    >>> logits, deltas = jnp.zeros((2, 2)), jnp.array([[1.0, 0, 0, 0], [9, 9, 9, 9]])
    >>> terms = rcnn_loss(logits, deltas, jnp.array([1, 0]), jnp.zeros((2, 4)))
    >>> [round(float(term), 3) for term in terms]
    [1.386, 0.944]
    """
    share = 1.0 if quality is None else quality[..., None]
    own, background = (jax.nn.one_hot(label, logits.shape[-1]) for label in (labels, 0))
    wanted = share * own + (1 - share) * background
    classes = optax.softmax_cross_entropy(logits.astype(jnp.float32), wanted)
    errors = jnp.where(labels[..., None] > 0, deltas.astype(jnp.float32) - targets, 0)
    box = optax.huber_loss(errors, delta=_BETA) / _BETA
    return RcnnTerms(classes.sum(axis=-1, where=labels >= 0), box.sum(axis=(-2, -1)))
