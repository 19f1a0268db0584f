"""The losses of metric learning: triplets, pairs and ArcFace."""

from functools import partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, Real, Shaped

from jaxvision import ops
from jaxvision.errors import UserError
from jaxvision.losses.mining import TripletIndices, batch_hard_triplets, mine_triplets
from jaxvision.ops.distances import central_row, safe_sqrt
from jaxvision.ops.matching import one_hot

Difference = Literal["absolute", "chi_squared"]


@partial(jax.jit, static_argnames="squared")
def triplet_loss(
    anchor: Real[Array, "*#batch d"],
    positive: Real[Array, "*#batch d"],
    negative: Real[Array, "*#batch d"],
    *,
    margin: float | Array = 0.2,
    squared: bool = True,
) -> Float[Array, "*batch"]:
    """Computes max(|a - p|^2 - |a - n|^2 + margin, 0) for each triplet (Schroff et al., 2015).

    Without `squared`, the distances are Euclidean.

    >>> anchor, positive, negative = jnp.array([[0, 0], [0, 2], [1, 0]])
    >>> float(triplet_loss(anchor, positive, negative, margin=0.5))
    3.5
    """
    near, far = ops.squared_distances(anchor, positive), ops.squared_distances(anchor, negative)
    gap = near - far if squared else safe_sqrt(near) - safe_sqrt(far)
    return jax.nn.relu(gap + margin)


def _rows_at(embeddings: Array, indices: Array) -> Array:
    """Gathers the rows `[..., n, d]` at indices `[..., n]`."""
    return jnp.take_along_axis(embeddings, indices[..., None], axis=-2, mode="promise_in_bounds")


@jax.jit
def indexed_triplet_loss(
    embeddings: Array, triplets: TripletIndices, *, margin: float | Array = 0.2
) -> Array:
    """Averages `triplet_loss` over those of the given triplets that are active, or gives 0."""
    positive, negative = (_rows_at(embeddings, indices) for indices in triplets[:2])
    each = jnp.where(triplets.valid, triplet_loss(embeddings, positive, negative, margin=margin), 0)
    return each.sum(axis=-1) / jnp.maximum((each > 0).sum(axis=-1, dtype="float32"), 1)


def _replace_padding(embeddings: Array, labels: Array) -> Array:
    """Puts a real row in the place of padding, which may hold anything, even NaN."""
    real = labels >= 0
    embeddings = jnp.where(real[..., None], embeddings, 0)
    stand_in = _rows_at(embeddings, real.argmax(axis=-1, keepdims=True))
    return jnp.where(real[..., None], embeddings, jax.lax.stop_gradient(stand_in))


def _value_and_gradient(embeddings: Array, weights: Array) -> tuple[Array, Array]:
    x, symmetric = embeddings - central_row(embeddings), weights + weights.mT
    pull = jnp.matmul(symmetric, x, precision="highest")
    half_gradient = symmetric.sum(axis=-1, keepdims=True) * x - pull
    return (x * half_gradient).sum(axis=(-2, -1)), 2 * half_gradient


@jax.custom_jvp
def _weighted_distances(embeddings: Array, weights: Array) -> Array:
    """Sums w_ij |x_i - x_j|^2 for fixed w. One product gives both the sum and its gradient."""
    return _value_and_gradient(embeddings, weights)[0]


@_weighted_distances.defjvp
def _weighted_distances_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    total, gradient = _value_and_gradient(*primals)
    return total, (gradient * tangents[0]).sum(axis=(-2, -1))


@partial(jax.jit, static_argnames="mining")
def mined_triplet_loss(
    embeddings: Real[Array, "*batch n d"],
    labels: Int[Array, "*#batch n"],
    *,
    mining: str = "all",
    margin: float | Array = 0.2,
) -> Float[Array, "*batch"]:
    """Mines a batch's triplets and averages `triplet_loss` over those whose loss is above 0.

    `mining` is "all", "semi_hard" or "hard", as for `mine_triplets`. The embeddings are used as
    given, and label -1 marks padding. The loss is 0 if there is no such triplet.

    >>> embeddings, labels = jnp.array([[0.0], [2.0], [3.0]]), jnp.array([0, 0, 1])
    >>> float(mined_triplet_loss(embeddings, labels, margin=1.0))
    4.0
    """
    labels = jnp.broadcast_to(labels, embeddings.shape[:-1])
    embeddings = _replace_padding(embeddings.astype(jnp.float32), labels)
    distances = ops.pairwise_squared_distances(embeddings, embeddings)
    if mining == "hard":
        # With one triplet for each anchor, gathering rows is cheaper than a matrix product.
        return indexed_triplet_loss(
            embeddings, batch_hard_triplets(distances, labels), margin=margin
        )
    mined = mine_triplets(distances, labels, mining=mining, margin=margin)
    total = _weighted_distances(embeddings, mined.weights) + margin * mined.active
    return total / jnp.maximum(mined.active, 1)


@jax.jit
def contrastive_loss(
    a: Real[Array, "*#batch d"],
    b: Real[Array, "*#batch d"],
    same: Shaped[Array, "*#batch"],
    *,
    margin: float | Array = 1.0,
) -> Float[Array, "*batch"]:
    """Computes the contrastive loss of each pair (Hadsell et al., 2006).

    It is |a - b|^2 / 2 where `same` is true, and max(margin - |a - b|, 0)^2 / 2 elsewhere.

    >>> a, b = jnp.array([[0, 0], [3, 4]])
    >>> contrastive_loss(a, b, jnp.array([True, False]), margin=7.0).tolist()
    [12.5, 2.0]
    """
    squared = ops.squared_distances(a, b)
    return jnp.where(same, squared, jnp.square(jax.nn.relu(margin - safe_sqrt(squared)))) / 2


@partial(jax.jit, static_argnames="kind")
def pair_features(
    a: Real[Array, "*#batch d"], b: Real[Array, "*#batch d"], *, kind: Difference = "absolute"
) -> Float[Array, "*batch d"]:
    """Gives |a - b|, or DeepFace's chi-squared (a - b)^2 / (|a| + |b|) (Taigman et al., 2014).

    The paper divides by a + b, which is the same for its features, as none is negative.

    >>> pair_features(jnp.array([3, 0, -1]), jnp.array([1, 0, 1]), kind="chi_squared").tolist()
    [1.0, 0.0, 2.0]
    """
    if kind not in get_args(Difference):
        raise UserError(f"unknown difference {kind!r}: use {', '.join(get_args(Difference))}")
    a, b = a.astype(jnp.float32), b.astype(jnp.float32)
    if kind == "absolute":
        return jnp.abs(a - b)
    return jnp.square(a - b) / jnp.maximum(jnp.abs(a) + jnp.abs(b), 1e-12)


@partial(jax.jit, static_argnames="kind")
def pair_logits(a: Array, b: Array, weights: Array, bias: Array, *, kind: Difference) -> Array:
    """Gives the log odds that each pair is one identity: weights . pair_features(a, b) + bias."""
    return (pair_features(a, b, kind=kind) * jnp.float32(weights)).sum(axis=-1) + bias


@partial(jax.jit, static_argnames="kind")
def pair_classifier_loss(
    a: Real[Array, "*#batch d"],
    b: Real[Array, "*#batch d"],
    same: Shaped[Array, "*#batch"],
    weights: Real[Array, " d"],
    bias: float | Array,
    *,
    kind: Difference = "absolute",
) -> Float[Array, "*batch"]:
    """Computes the loss of a Siamese network's pair classifier (Koch et al., 2015).

    It is the cross-entropy of sigmoid(weights . pair_features(a, b) + bias) against `same`.

    >>> a, b, weights = jnp.array([[0, 0], [1, 2], [-1, -1]])
    >>> round(float(pair_classifier_loss(a, b, True, weights, 3.0)), 3)  # Even odds: log 2.
    0.693
    """
    logits = pair_logits(a, b, weights, jnp.float32(bias), kind=kind)
    return optax.losses.sigmoid_binary_cross_entropy(logits, same.astype(jnp.float32))


def _add_angular_margin(cosine: Array, margin: float | Array) -> Array:
    """Gives cos(angle + margin), continued so that it goes on falling past a half turn."""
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
    """Computes ArcFace, the additive angular margin loss (Deng et al., 2019), for each row.

    It is the cross-entropy of scale x cos(angle to each centre), with `margin` radians added to
    the true class's angle. Only directions count. Label -1 marks padding, whose loss is 0, and a
    label past the last centre gives NaN.

    >>> between, centres = jnp.array([1, 1]), jnp.eye(2)
    >>> round(float(arcface_loss(between, 0, centres, margin=jnp.pi / 4, scale=2**0.5)), 3)
    1.313
    """
    directions = ops.l2_normalize(jnp.where(labels[..., None] >= 0, embeddings, 0))
    cosines = jnp.matmul(directions, ops.l2_normalize(centres).T, precision="highest")
    targets = one_hot(labels, len(centres))
    own = _add_angular_margin((targets * cosines).sum(axis=-1), margin)
    logits = scale * jnp.where(targets > 0, own[..., None], cosines)
    return jnp.where(labels >= 0, jax.nn.logsumexp(logits, axis=-1) - scale * own, 0)
