"""The additive angular margin loss, ArcFace (Deng, Guo, Xue and Zafeiriou, 2019)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from jaxvision import ops
from jaxvision.ops.distances import safe_sqrt


def _widen(cosine: Array, margin: float | Array) -> Array:
    """cos(angle + margin). Past a half turn that would rise again, so there it goes on falling."""
    widened = cosine * jnp.cos(margin) - safe_sqrt(1 - jnp.square(cosine)) * jnp.sin(margin)
    return jnp.where(cosine > -jnp.cos(margin), widened, cosine - margin * jnp.sin(margin))


@jax.jit
def arcface_loss(
    embeddings: Real[Array, "*batch d"],
    labels: Int[Array, "*batch"],
    centres: Real[Array, "classes d"],
    *,
    margin: float | Array = 0.5,
    scale: float | Array = 64.0,
) -> Float[Array, "*batch"]:
    """The cross-entropy of scale x cos(angle to each centre), with `margin` added to the true one.

    The margin is in radians. Only directions count, and label -1 marks padding, whose loss is 0.

    >>> between, centres = jnp.array([1, 1]), jnp.eye(2)
    >>> round(float(arcface_loss(between, 0, centres, margin=jnp.pi / 4, scale=2**0.5)), 3)
    1.313
    """
    directions = ops.l2_normalize(jnp.where(labels[..., None] >= 0, embeddings, 0))
    cosines = jnp.matmul(directions, ops.l2_normalize(centres).T, precision="highest")
    is_own = labels[..., None] == jnp.arange(len(centres))
    own = _widen(jnp.where(is_own, cosines, 0).sum(axis=-1), margin)
    logits = scale * jnp.where(is_own, own[..., None], cosines)
    return jnp.where(labels >= 0, jax.nn.logsumexp(logits, axis=-1) - scale * own, 0)
