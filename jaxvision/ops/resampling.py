"""Cropping, resizing and aligning images."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real, ScalarLike

from jaxvision.ops.batching import map_leading_axes


@partial(jax.jit, static_argnames="size")
def crop_and_resize(
    images: Real[Array, "*batch height width channels"],
    boxes: Real[Array, "*batch n 4"],
    *,
    size: tuple[int, int],
    fill: ScalarLike = 0.0,
) -> Float[Array, "*batch n rows columns channels"]:
    """Crops each `xyxy` box and resizes it to `size`, which is (height, width).

    What lies outside the image is `fill`. Shrinking averages, so that it does not alias. A flat box
    gives the colour at its corner.

    >>> image = jnp.array([[[10], [20]]])
    >>> crop_and_resize(image, jnp.array([[1, 0, 3, 1]]), size=(1, 2), fill=7).ravel().tolist()
    [20.0, 7.0]
    """

    def crop(planes: Array, box: Array) -> Array:
        corner, extent = box[1::-1], box[:1:-1] - box[1::-1]
        scale = jnp.array(size, jnp.float32) / jnp.maximum(extent, 1e-3)
        return jax.image.scale_and_translate(
            planes, (len(planes), *size), (1, 2), scale, -corner * scale, "linear"
        )

    fill = jnp.float32(fill)
    # With the channels first, both passes are plain matrix products.
    planes = jnp.moveaxis(images.astype(jnp.float32) - fill, -1, -3)
    boxes = boxes.astype(jnp.float32)
    crops = map_leading_axes(jax.vmap(crop, (None, 0)), boxes.shape[:-2], planes, boxes)
    return jnp.moveaxis(crops, -3, -1) + fill


@partial(jax.jit, static_argnames="size")
def warp_affine(
    images: Real[Array, "*batch height width channels"],
    matrices: Real[Array, "*batch n 2 3"],
    *,
    size: tuple[int, int],
    fill: ScalarLike = 0.0,
) -> Float[Array, "*batch n rows columns channels"]:
    """Samples an image bilinearly, once for each matrix, into `size`, which is (height, width).

    A matrix maps the result's (x, y, 1) to the image, as `similarity_transform(template, points)`
    does. The first pixel's centre is (0.5, 0.5), and what lies outside the image is `fill`. Nothing
    is averaged, so shrink an image beforehand if a matrix would shrink it by much.

    >>> image, shift = jnp.array([[[10], [20]]]), jnp.array([[[1, 0, 0.5], [0, 1, 0]]])
    >>> warp_affine(image, shift, size=(1, 3), fill=2).ravel().tolist()
    [15.0, 11.0, 2.0]
    """

    def warp(image: Array, matrices: Array) -> Array:
        height, width, channels = image.shape
        pixels = image.reshape(-1, channels)
        entries = jnp.moveaxis(matrices.astype(jnp.float32), 0, -1)[..., None, None]
        rows, columns = jnp.indices((1, *size), jnp.float32, sparse=True)[1:]
        x, y = (a * (columns + 0.5) + b * (rows + 0.5) + c - 0.5 for a, b, c in entries)

        def corner(row: Array, column: Array) -> Array:
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            weight = jnp.where(inside, (1 - abs(y - row)) * (1 - abs(x - column)), 0)
            index = row.astype(jnp.int32) * width + column.astype(jnp.int32)
            return weight[..., None] * (
                pixels.take(index, 0, mode="clip").astype(x.dtype) - outside
            )

        top, left = jnp.floor(y), jnp.floor(x)
        return sum((corner(top + i, left + j) for i in (0, 1) for j in (0, 1)), outside)

    outside = jnp.float32(fill)
    return map_leading_axes(warp, matrices.shape[:-3], images, matrices)


@jax.jit
def similarity_transform(
    source: Real[Array, "*#batch points 2"], target: Real[Array, "*#batch points 2"]
) -> Float[Array, "*batch 2 3"]:
    """Fits the rotation, scale and shift from `source` to `target` by least squares.

    The matrix maps (x, y, 1) and never mirrors. If the source's points coincide, it only shifts.

    >>> similarity_transform(jnp.array([[0, 0], [1, 0]]), jnp.array([[5, 5], [5, 7]])).tolist()
    [[0.0, -2.0, 5.0], [2.0, 0.0, 5.0]]
    """
    # As complex numbers the map is z -> a z + b, so this is the fit of a straight line.
    z, w = (jax.lax.complex(*jnp.unstack(p.astype(jnp.float32), axis=-1)) for p in (source, target))
    dz, dw = z - z.mean(axis=-1, keepdims=True), w - w.mean(axis=-1, keepdims=True)
    spread = (dz.conj() * dz).sum(axis=-1)
    apart = spread.real > 1e-12
    a = jnp.where(apart, (dz.conj() * dw).sum(axis=-1) / jnp.where(apart, spread, 1), 1)
    b = w.mean(axis=-1) - a * z.mean(axis=-1)
    entries = jnp.stack([a.real, -a.imag, b.real, a.imag, a.real, b.imag], axis=-1)
    return entries.reshape(*a.shape, 2, 3)
