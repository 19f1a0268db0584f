"""Augmentation in JAX, for use inside the training step.

Each example has its own key, so a batch comes out the same on any number of devices.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import backend, ops
from jaxvision.data.batches import Batch
from jaxvision.data.keypoints.batches import PointBatch
from jaxvision.data.letterbox import BACKGROUND
from jaxvision.errors import UserError
from jaxvision.ops.batching import map_leading_axes

MOSAIC_GROUP = 4
"""A mosaic is made from the images of one group of this many neighbours in the batch."""
_MIN_VISIBLE = 0.25
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_QUADRANTS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation:
    flip: bool = True
    """Mirror half of the images."""
    scale: float = 0.25
    """Zoom in or out by a factor of up to 1 + this."""
    stretch: float = 0.1
    """Change the aspect ratio by a factor of up to 1 + this."""
    shift: float = 0.1
    """Move by up to this share of the image."""
    rotation: float = 0.0
    """Turn by up to this many degrees."""
    colour: float = 0.2
    """Change brightness, contrast and saturation by up to this share."""
    mosaic: float = 0.0
    """The share of images whose quadrants show four different images."""

    def describe(self) -> str:
        """Gives the line for a run's summary."""
        shares = {name: x for name, x in vars(self).items() if name not in ("flip", "rotation")}
        parts = ["flips" if self.flip else "no flips"]
        parts += [f"{name} {share:.0%}" for name, share in shares.items() if share]
        parts += [f"rotation {self.rotation:g} degrees"] * bool(self.rotation)
        return f"augmentation: {', '.join(parts)}"


def _product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")


def _random_transform(key: Array, size: tuple[int, int], settings: Augmentation) -> Array:
    """Draws an affine map `[2, 3]` from an image's (x, y, 1) to where that point will be."""
    zoom, stretch, turn, side, *shift = jax.random.uniform(key, (6,), minval=-1, maxval=1)
    zoom, stretch = (1 + settings.scale) ** zoom, (1 + settings.stretch) ** (stretch / 2)
    mirror = jnp.where(settings.flip & (side < 0), -1.0, 1.0)
    cos, sin = (f(turn * math.radians(settings.rotation)) for f in (jnp.cos, jnp.sin))
    linear = (
        jnp.array([[cos, -sin], [sin, cos]]) * jnp.array([mirror * stretch, 1 / stretch]) * zoom
    )
    extent = jnp.array(size[::-1], jnp.float32)
    offset = extent * (0.5 + settings.shift * jnp.array(shift)) - _product(linear, extent / 2)
    return jnp.concatenate([linear, offset[:, None]], axis=1)


def move_points(transform: Array, points: Array) -> Array:
    """Applies an affine `transform` `[2, 3]` to points `[..., 2]`, given as (x, y)."""
    return points[..., :1] * transform[:, 0] + points[..., 1:] * transform[:, 1] + transform[:, 2]


def _move_boxes(transform: Array, boxes: Array) -> Array:
    corners = move_points(transform, boxes[..., np.array([[0, 1], [2, 1], [0, 3], [2, 3]])])
    return jnp.concatenate([corners.min(axis=-2), corners.max(axis=-2)], axis=-1)


def _sources(transform: Array, size: tuple[int, int]) -> tuple[Array, Array]:
    """Computes the x and y in the image that each pixel's centre comes from."""
    (a, b, shift_x), (c, d, shift_y) = transform
    x = jnp.arange(size[1], dtype=jnp.float32) + 0.5 - shift_x
    y = jnp.arange(size[0], dtype=jnp.float32)[:, None] + 0.5 - shift_y
    return (d * x - b * y) / (a * d - b * c), (a * y - c * x) / (a * d - b * c)


def _pack(images: Array, fill: int | None) -> Array:
    """Packs each pixel into one integer, so that a gather reads all channels, and adds a border."""
    if not jnp.issubdtype(images.dtype, jnp.integer):
        raise UserError(f"augmentation takes uint8 images from 0 to 255, not {images.dtype}")
    red, green, blue = jnp.unstack(images.astype(jnp.int32), axis=-1)
    packed, border = red | green << 8 | blue << 16, ((0, 0), (1, 1), (1, 1))
    if fill is None:
        return jnp.pad(packed, border, mode="edge")
    return jnp.pad(packed, border, constant_values=fill * 0x010101)


def _sample(packed: Array, image: Array, x: Array, y: Array) -> Array:
    """Samples the packed images bilinearly, each pixel from the image that `image` names."""
    _, height, width = packed.shape
    x, y = jnp.clip(x + 0.5, 0, width - 1), jnp.clip(y + 0.5, 0, height - 1)
    left, top = jnp.minimum(jnp.floor(x), width - 2), jnp.minimum(jnp.floor(y), height - 2)
    first = (image * height + top.astype(jnp.int32)) * width + left.astype(jnp.int32)
    across, down = (x - left)[..., None], (y - top)[..., None]

    def pixels(offset: int) -> Array:
        values = packed.ravel().at[first + offset].get(mode="promise_in_bounds")
        return (values[..., None] >> np.array([0, 8, 16], np.int32) & 255).astype(jnp.float32)

    upper = pixels(0) * (1 - across) + pixels(1) * across
    lower = pixels(width) * (1 - across) + pixels(width + 1) * across
    return upper * (1 - down) + lower * down


def _recolour(key: Array, image: Array, strength: float) -> Array:
    changes = strength * jax.random.uniform(key, (6,), minval=-1, maxval=1)
    (brightness, contrast, saturation), tint = 1 + changes[:3], 1 + changes[3:] / 4
    grey = sum(image[..., i : i + 1] * weight for i, weight in enumerate(_LUMA))
    image = grey + (image - grey) * saturation
    return jnp.clip((128 + (image - 128) * contrast) * brightness * tint, 0, 255)


def _for_each_image(function: Callable[[Array, Array], Any], keys: Array) -> Any:
    """Maps over the batch with `vmap`, or on a CPU in turn.

    There XLA would otherwise compute the warp again in the first layer's gradient.
    """
    places, in_turn = jnp.arange(len(keys)), backend.tuned_for_cpu()
    return map_leading_axes(function, places.shape, keys, places, in_turn=in_turn)


@partial(jax.jit, static_argnames="settings")
def augment_images(keys: Array, images: Array, *, settings: Augmentation) -> tuple[Array, Array]:
    """Augments uint8 images that have no boxes. Edges repeat, and there is no mosaic.

    Returns float images from 0 to 255, and each one's transform for `move_points`.
    """
    packed, size = _pack(images, None), (images.shape[1], images.shape[2])

    def one_image(key: Array, index: Array) -> tuple[Array, Array]:
        move_key, colour_key = jax.random.split(key)
        transform = _random_transform(move_key, size, settings)
        image = _sample(packed, index, *_sources(transform, size))
        return _recolour(colour_key, image, settings.colour), transform

    return _for_each_image(one_image, keys)


def move_named_points(
    transform: Array, points: Array, labelled: Array, mirror: tuple[int, ...] | None
) -> tuple[Array, Array]:
    """Moves keypoints. If `transform` flips, point `i` is what was point `mirror[i]`."""
    (a, b, _), (c, d, _) = transform
    own = np.arange(len(points))
    order = jnp.where(a * d < b * c, own if mirror is None else np.array(mirror), own)
    return move_points(transform, points)[order], labelled[order]


@partial(jax.jit, static_argnames=("mirror", "settings"))
def augment_points(
    keys: Array, batch: PointBatch, *, mirror: tuple[int, ...] | None, settings: Augmentation
) -> PointBatch:
    """Augments images, and moves their keypoints along. Those that leave the image are kept.

    `mirror` names each point's counterpart on the other side. With None, nothing is flipped.
    """
    settings = dataclasses.replace(settings, flip=settings.flip and mirror is not None)
    images, transforms = augment_images(keys, batch.images, settings=settings)
    move = jax.vmap(partial(move_named_points, mirror=mirror))
    return PointBatch(images, *move(transforms, batch.points, batch.labelled))


def _mosaic_centre(key: Array, size: tuple[int, int], share: float) -> Array:
    """Draws where the four quadrants meet. In the far corner, the first fills the image."""
    draws = jax.random.uniform(key, (3,))
    place = jnp.where(draws[0] < share, 0.3 + 0.4 * draws[1:], 1)
    return jnp.round(place * np.array(size[::-1], np.float32))


def _objects_in_view(
    transform: Array, window: Array, boxes: Array, labels: Array
) -> tuple[Array, Array]:
    moved = _move_boxes(transform, boxes)
    visible = jnp.clip(moved, jnp.tile(window[:2], 2), jnp.tile(window[2:], 2))
    # An object that fills the window counts, however much of it is cut off.
    enough = _MIN_VISIBLE * jnp.minimum(ops.box_area(moved), 2 * ops.box_area(window))
    return visible, jnp.where(ops.box_area(visible) > enough, labels, -1)


@partial(jax.jit, static_argnames="settings")
def augment(keys: Array, batch: Batch, *, settings: Augmentation) -> Batch:
    """Augments a batch, with a key for each example, and moves the boxes with the pixels.

    Images come out as floats from 0 to 255. An object with less than a quarter left in view
    becomes padding. Mosaic makes room for four times as many objects.
    """
    count, height, width, _ = batch.images.shape
    packed, size = _pack(batch.images, BACKGROUND), (height, width)
    group, tiles = math.gcd(count, MOSAIC_GROUP), 4 if settings.mosaic else 1

    def one_image(key: Array, index: Array) -> Batch:
        move_key, centre_key, colour_key = jax.random.split(key, 3)
        shown = index - index % group + (index + jnp.arange(tiles)) % group
        move_keys = jax.random.split(move_key, tiles)
        transforms = jax.vmap(lambda key: _random_transform(key, size, settings))(move_keys)
        centre = _mosaic_centre(centre_key, size, settings.mosaic)
        right = jnp.arange(width, dtype=jnp.float32) >= centre[0]
        below = jnp.arange(height, dtype=jnp.float32)[:, None] >= centre[1]
        tile = jnp.minimum(right.astype(jnp.int32) + 2 * below.astype(jnp.int32), tiles - 1)
        x, y = zip(*(_sources(transform, size) for transform in transforms), strict=True)
        image = _sample(packed, shown[tile], jax.lax.select_n(tile, *x), jax.lax.select_n(tile, *y))

        far, extent = _QUADRANTS[:tiles], np.array([width, height], np.float32)
        windows = jnp.concatenate([jnp.where(far, centre, 0), jnp.where(far, extent, centre)], 1)
        objects = batch.boxes[shown], batch.labels[shown]
        boxes, labels = jax.vmap(_objects_in_view)(transforms, windows, *objects)
        image = _recolour(colour_key, image, settings.colour)
        return Batch(image, boxes.reshape(-1, 4), labels.ravel(), batch.crowd[shown].ravel())

    return _for_each_image(one_image, keys)
