"""Losses on pairs of embeddings that show the same person or two different ones."""

from functools import partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Real, Shaped

from jaxvision import ops
from jaxvision.errors import UserError
from jaxvision.ops.distances import safe_sqrt

Difference = Literal["absolute", "chi_squared"]


@jax.jit
def contrastive_loss(
    a: Real[Array, "*#batch d"],
    b: Real[Array, "*#batch d"],
    same: Shaped[Array, "*#batch"],
    *,
    margin: float | Array = 1.0,
) -> Float[Array, "*batch"]:
    """|a - b|^2 / 2 for a same pair, else max(margin - |a - b|, 0)^2 / 2 (Hadsell et al., 2006).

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
    """|a - b|, or the chi-squared (a - b)^2 / (|a| + |b|) of DeepFace (Taigman et al., 2014).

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
    """The log odds that each pair shows one person: weights . pair_features(a, b) + bias."""
    return (pair_features(a, b, kind=kind) * weights).sum(axis=-1) + bias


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
    """The cross-entropy of sigmoid(weights . pair_features(a, b) + bias) (Koch et al., 2015).

    >>> a, b, weights = jnp.array([[0, 0], [1, 2], [-1, -1]])
    >>> round(float(pair_classifier_loss(a, b, True, weights, 3.0)), 3)  # Even odds: log 2.
    0.693
    """
    logits = pair_logits(a, b, weights, jnp.float32(bias), kind=kind)
    return optax.losses.sigmoid_binary_cross_entropy(logits, same.astype(jnp.float32))
