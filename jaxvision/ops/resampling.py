"""Cutting boxes out of a picture at one size."""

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
    """Each `xyxy` box stretched to `size`, (height, width), with `fill` outside the picture.

    Shrinking averages, so that it does not alias. A flat box gives the colour at its corner.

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

    # With the channels first, both passes are plain matrix products.
    planes = jnp.moveaxis(images.astype(jnp.float32) - fill, -1, -3)
    boxes = boxes.astype(jnp.float32)
    crops = map_leading_axes(jax.vmap(crop, (None, 0)), boxes.shape[:-2], planes, boxes)
    return jnp.moveaxis(crops, -3, -1) + fill
