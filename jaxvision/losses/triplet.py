"""The triplet loss of FaceNet (Schroff, Kalenichenko and Philbin, 2015)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from jaxvision import ops
from jaxvision.losses.mining import Partners, hardest_partners, mine_triplets
from jaxvision.ops.distances import safe_sqrt


@partial(jax.jit, static_argnames="squared")
def triplet_loss(
    anchor: Real[Array, "*#batch d"],
    positive: Real[Array, "*#batch d"],
    negative: Real[Array, "*#batch d"],
    *,
    margin: float | Array = 0.2,
    squared: bool = True,
) -> Float[Array, "*batch"]:
    """max(|a - p|^2 - |a - n|^2 + margin, 0) for each triplet, or with plain distances.

    >>> anchor, positive, negative = jnp.array([[0, 0], [0, 2], [1, 0]])
    >>> float(triplet_loss(anchor, positive, negative, margin=0.5))
    3.5
    """
    near, far = ops.squared_distances(anchor, positive), ops.squared_distances(anchor, negative)
    gap = near - far if squared else safe_sqrt(near) - safe_sqrt(far)
    return jax.nn.relu(gap + margin)


def _rows_at(embeddings: Array, indices: Array) -> Array:
    """The rows `[..., n, d]` that indices `[..., n]` name."""
    return jnp.take_along_axis(embeddings, indices[..., None], axis=-2, mode="promise_in_bounds")


@jax.jit
def partner_loss(embeddings: Array, partners: Partners, *, margin: float | Array = 0.2) -> Array:
    """The mean over the active triplets that the anchors form with their partners, or 0."""
    positive, negative = (_rows_at(embeddings, indices) for indices in partners[:2])
    each = jnp.where(partners.valid, triplet_loss(embeddings, positive, negative, margin=margin), 0)
    return each.sum(axis=-1) / jnp.maximum((each > 0).sum(axis=-1, dtype="float32"), 1)


def _with_harmless_padding(embeddings: Array, labels: Array) -> Array:
    """Puts a real row in the place of padding, which may hold anything, even NaN."""
    real = labels >= 0
    embeddings = jnp.where(real[..., None], embeddings, 0)
    stand_in = _rows_at(embeddings, real.argmax(axis=-1, keepdims=True))
    return jnp.where(real[..., None], embeddings, jax.lax.stop_gradient(stand_in))


def _distances_and_slope(embeddings: Array, weights: Array) -> tuple[Array, Array]:
    x, both_ways = embeddings - embeddings[..., :1, :], weights + weights.mT
    pull = jnp.matmul(both_ways, x, precision="highest")
    half_slope = both_ways.sum(axis=-1, keepdims=True) * x - pull
    return (x * half_slope).sum(axis=(-2, -1)), 2 * half_slope


@jax.custom_jvp
def _weighted_distances(embeddings: Array, weights: Array) -> Array:
    """The sum of w_ij |x_i - x_j|^2 for fixed w. One product gives both it and its gradient."""
    return _distances_and_slope(embeddings, weights)[0]


@_weighted_distances.defjvp
def _weighted_distances_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    total, slope = _distances_and_slope(*primals)
    return total, (slope * tangents[0]).sum(axis=(-2, -1))


@partial(jax.jit, static_argnames="mining")
def mined_triplet_loss(
    embeddings: Real[Array, "*batch n d"],
    labels: Int[Array, "*#batch n"],
    *,
    mining: str = "all",
    margin: float | Array = 0.2,
) -> Float[Array, "*batch"]:
    """The mean `triplet_loss` of the mined triplets whose loss is above 0, or 0 if there are none.

    `mining` is "all", "semi_hard" or "hard", as for `mine_triplets`. The embeddings are used as
    given, and label -1 marks padding.

    >>> embeddings, labels = jnp.array([[0.0], [2.0], [3.0]]), jnp.array([0, 0, 1])
    >>> float(mined_triplet_loss(embeddings, labels, margin=1.0))
    4.0
    """
    labels = jnp.broadcast_to(labels, embeddings.shape[:-1])
    embeddings = _with_harmless_padding(embeddings.astype(jnp.float32), labels)
    distances = ops.pairwise_squared_distances(embeddings, embeddings)
    if mining == "hard":
        # With one triplet an anchor, gathering rows spares the backward pass its two products.
        return partner_loss(embeddings, hardest_partners(distances, labels), margin=margin)
    mined = mine_triplets(distances, labels, mining=mining, margin=margin)
    total = _weighted_distances(embeddings, mined.weights) + margin * mined.active
    return total / jnp.maximum(mined.active, 1)
