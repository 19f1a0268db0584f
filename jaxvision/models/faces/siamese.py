"""The Siamese network, and the heads that only its training needs."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.config.backbones import STRIDES
from jaxvision.models.backbones import features_of
from jaxvision.models.layers import random_kernel

_WHITENING_FLOOR = 0.1
"""As a share of the mean variance. It bounds how far a quiet direction is stretched."""


class ClassCentres(nnx.Module):
    """A direction for each training class, for `losses.arcface_loss`."""

    def __init__(self, classes: int, size: int, *, rngs: nnx.Rngs) -> None:
        # Short, so that the optimiser's steps turn a centre far though its class is rarely seen.
        self.centres = random_kernel(rngs, (classes, size), gain=0.05 * math.sqrt(classes))


class PairHead(nnx.Module):
    """The weights and bias of `losses.pair_classifier_loss`. At first, near means the same."""

    def __init__(self, size: int) -> None:
        self.weights = nnx.Param(jnp.full(size, -10 / math.sqrt(size), jnp.float32))
        self.bias = nnx.Param(jnp.float32(8))


class Whitening(nnx.Module):
    """Shrinks the directions in which one person's embeddings vary, such as pose and light.

    This is within-class covariance normalisation (Hatch et al., 2006). Like BatchNorm it keeps a
    running estimate in training, which only inference uses.
    """

    def __init__(self, size: int) -> None:
        self.covariance = nnx.BatchStat(jnp.eye(size, dtype=jnp.float32) / size)

    def observe(self, embeddings: Array, labels: Array) -> None:
        positives = (labels[:, None] == labels).astype(jnp.float32)
        residuals = embeddings - positives @ embeddings / positives.sum(axis=1, keepdims=True)
        latest = jax.lax.stop_gradient(residuals.T @ residuals / len(labels))
        self.covariance[...] = 0.98 * self.covariance[...] + 0.02 * latest

    def __call__(self, embeddings: Array) -> Array:
        covariance, size = self.covariance[...], embeddings.shape[-1]
        # An exported model then holds the matrix, and needs no library of linear algebra.
        with jax.ensure_compile_time_eval():
            floor = _WHITENING_FLOOR * jnp.trace(covariance) / size + 1e-9
            root = jnp.linalg.cholesky(covariance + floor * jnp.eye(size))
            inverse = jax.scipy.linalg.solve_triangular(root, jnp.eye(size), lower=True)
        return ops.l2_normalize(jnp.matmul(embeddings, inverse.T, precision="highest"))


class Siamese(nnx.Module):
    """Square images `[batch, side, side, 3]` to unit vectors `[batch, size]`.

    Both images of a pair pass through these same weights. The last features are flattened, not
    averaged: in a face, where something lies says as much as what it is. `whitening` is a
    further step, for the embeddings that are stored and compared.
    """

    def __init__(
        self,
        backbone: Any,
        side: int,
        size: int = 128,
        *,
        head: ClassCentres | PairHead | None = None,
        rngs: nnx.Rngs,
    ) -> None:
        cells = math.ceil(side / STRIDES[len(backbone.channels) - 1]) ** 2
        self.backbone = backbone
        self.projection = random_kernel(rngs, (cells * backbone.channels[-1], size))
        self.norm = nnx.BatchNorm(size, momentum=0.9, use_bias=False, use_scale=False, rngs=rngs)
        self.whitening = Whitening(size)
        self.head: Any = nnx.data(head)

    def features(self, images: Array) -> Array:
        """Gives the embedding before it is made of unit length."""
        features = features_of(self.backbone, images)[-1].reshape(len(images), -1)
        return self.norm(features.astype(jnp.float32) @ self.projection[...])

    def __call__(self, images: Array) -> Array:
        return ops.l2_normalize(self.features(images))
