"""The losses of neural style transfer. All are means, so their weights suit any image size."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Real


@jax.custom_jvp
def _gram(rows: Array) -> Array:
    return jnp.matmul(rows.mT, rows, preferred_element_type=jnp.float32)


@_gram.defjvp
def _gram_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Uses the symmetry, so that a derivative takes one large product instead of two."""
    half = (tangents[0].mT @ primals[0]).astype(jnp.float32)
    return _gram(*primals), half + half.mT


@jax.jit(static_argnames="normalize")
def gram_matrix(
    features: Real[Array, "*batch height width channels"], *, normalize: bool = True
) -> Float[Array, "*batch channels channels"]:
    """Computes the Gram matrix of a feature map's channels (Gatys et al., 2016).

    G[i, j] is the sum of a[i] a[j] over all positions, divided by H W if `normalize`.

    >>> gram_matrix(jnp.array([[[1, 2], [3, 0]]])).tolist()
    [[5.0, 1.0], [1.0, 2.0]]
    """
    *batch, height, width, channels = features.shape
    # bfloat16 has the range of float32 and is summed in float32, so it needs no wider copy.
    if features.dtype != jnp.bfloat16:
        features = features.astype(jnp.float32)
    gram = _gram(features.reshape(*batch, height * width, channels))
    return gram / (height * width) if normalize else gram


@jax.jit
def content_loss(
    features: Real[Array, "*#batch height width channels"],
    target: Real[Array, "*#batch height width channels"],
) -> Float[Array, "*batch"]:
    """Computes the perceptual content loss of each image (Gatys et al., 2016).

    It is sum((features - target)^2) / (4 H W C).

    >>> float(content_loss(jnp.full((2, 2, 3), 5), jnp.full((2, 2, 3), 1)))
    4.0
    """
    difference = features.astype(jnp.float32) - target.astype(jnp.float32)
    return (difference**2).mean(axis=(-3, -2, -1)) / 4


@jax.jit
def style_loss(
    features: Real[Array, "*#batch height width channels"],
    target_gram: Real[Array, "*#batch channels channels"],
) -> Float[Array, "*batch"]:
    """Computes one layer's style loss for each image (Gatys et al., 2016).

    It is sum((gram_matrix(features) - target_gram)^2) / (4 C^2).

    >>> float(style_loss(jnp.full((8, 8, 1), 2), jnp.array([[1]])))
    2.25
    """
    difference = gram_matrix(features) - target_gram.astype(jnp.float32)
    return (difference**2).mean(axis=(-2, -1)) / 4


@jax.jit
def weighted_style_loss(
    features: Sequence[Array], target_grams: Sequence[Array], weights: Sequence[ArrayLike] | Array
) -> Float[Array, "*batch"]:
    """Sums weight * style_loss(features, target_gram) over the layers (Gatys et al., 2016).

    >>> layers = [jnp.full((8, 8, 1), 2), jnp.full((4, 4, 1), 3)]
    >>> float(weighted_style_loss(layers, [jnp.array([[1]])] * 2, [1.0, 0.5]))
    10.25
    """
    layers = zip(features, target_grams, weights, strict=True)
    return jnp.asarray(sum(jnp.float32(weight) * style_loss(a, gram) for a, gram, weight in layers))


@jax.jit
def total_variation(images: Real[Array, "*batch height width channels"]) -> Float[Array, "*batch"]:
    """Sums the squared differences of neighbouring pixels, and divides by H W C.

    This is the regulariser of Mahendran and Vedaldi (2015), with their exponent at 2.

    >>> float(total_variation(jnp.array([[[0], [2]], [[0], [2]]])))
    2.0
    """
    height, width, channels = images.shape[-3:]
    down, across = (
        (jnp.diff(images.astype(jnp.float32), axis=axis) ** 2).sum(axis=(-3, -2, -1))
        for axis in (-3, -2)
    )
    return (down + across) / (height * width * channels)


@jax.jit
def style_transfer_loss(
    content: ArrayLike, style: ArrayLike, *, alpha: ArrayLike = 1.0, beta: ArrayLike = 100.0
) -> Float[Array, "*batch"]:
    """Combines the two losses as alpha * content + beta * style (Gatys et al., 2016).

    >>> float(style_transfer_loss(2.0, 0.5, alpha=10, beta=40))
    40.0
    """
    return jnp.float32(alpha) * jnp.float32(content) + jnp.float32(beta) * jnp.float32(style)
