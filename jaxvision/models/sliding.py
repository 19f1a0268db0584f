"""Sliding a classifier over images: window by window, or in one convolutional pass."""

import math
from collections.abc import Callable
from itertools import product
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.backend import compute_dtype, portable
from jaxvision.errors import UserError
from jaxvision.models.kernels.convolution import convolve_unpadded
from jaxvision.models.layers import normalize_images, random_kernel
from jaxvision.ops.batching import map_in_chunks

LAST_LAYER = 20
"""The place of the layer that gives the logits in `window_classifier`."""
_CROPS_AT_ONCE = 128

_COPYING = ("CIRCULAR", "REFLECT", "CAUSAL")
"""Kinds of padding that Flax does before the convolution."""

_ANY_STRIDE = 2**6 * 3**3 * 5 * 7
"""A multiple of the stride of any likely network."""


def flatten(x: Array) -> Array:
    return x.reshape(len(x), -1)


def _for_inference(network: nnx.Sequential) -> nnx.Sequential:
    """With the statistics of a batch, a window's score would depend on the other windows."""
    network = nnx.clone(network)
    network.eval()
    return network


def _unnested(layer: Callable) -> list[Callable]:
    if not isinstance(layer, nnx.Sequential):
        return [layer]
    return [inner for part in layer.layers for inner in _unnested(part)]


def _output_shape(layer: Callable, shape: tuple[int, ...], place: int) -> tuple[int, ...]:
    """What a layer makes of one window, unless it would do otherwise inside an image."""
    with portable(True):  # A CPU's own convolution hides its padding.
        traced = jax.make_jaxpr(lambda x: layer(x))(jax.ShapeDtypeStruct((1, *shape), jnp.float32))
    output, parts = traced.out_avals[0].shape[1:], [part for _, part in nnx.iter_graph(layer)]
    wraps = any(isinstance(part, nnx.Conv) and part.padding in _COPYING for part in parts)
    if wraps or any(np.any(equation.params.get("padding", 0)) for equation in traced.eqns):
        raise UserError(f"layer {place} pads, so it treats a crop and an image differently")
    if any(isinstance(part, nnx.GroupNorm | nnx.InstanceNorm) for part in parts):
        raise UserError(f"layer {place} normalises over a whole crop; use BatchNorm")
    only_reshapes = all(equation.primitive.name == "reshape" for equation in traced.eqns)
    if len(output) < len(shape) and not only_reshapes:
        raise UserError(f"layer {place} reduces {shape} to {output}; flatten in a layer of its own")
    return output


def _as_convolution(dense: nnx.Linear, size: tuple[int, ...], step: int) -> nnx.Conv:
    kernel = dense.kernel[...].reshape(*size, -1, dense.out_features)
    layer = nnx.Conv(
        in_features=kernel.shape[-2],
        out_features=dense.out_features,
        kernel_size=size,
        strides=step,
        padding="VALID",
        conv_general_dilated=convolve_unpadded,
        use_bias=dense.use_bias,
        dtype=dense.dtype,
        promote_dtype=dense.promote_dtype,
        kernel_init=lambda *_: kernel,
        rngs=nnx.Rngs(0),
    )
    layer.bias = dense.bias
    return layer


def dense_to_convolutions(
    network: nnx.Sequential, input_shape: tuple[int, ...], *, step: int = 1
) -> nnx.Sequential:
    """A trained classifier of `input_shape`, (H, W, C), as one of all windows of a larger image.

    The layer that flattens goes. The `nnx.Linear` after it becomes a convolution as large as the
    features that were flattened, and each later one a 1 x 1 convolution (Sermanet et al., 2014).
    The windows lie `step` times the network's own stride apart.

    Layers must be local. Padding, GroupNorm, InstanceNorm and global pooling are refused.
    """
    layers: list[Callable] = []
    shape, size = input_shape, input_shape[:-1]
    for place, layer in enumerate(_unnested(_for_inference(network))):
        before, shape = shape, _output_shape(layer, shape, place)
        if len(shape) < len(before):
            size = before[:-1]
        elif isinstance(layer, nnx.Linear) and len(before) == 1:
            layers.append(_as_convolution(layer, size, step))
            size, step = (1, 1), 1
        else:
            layers.append(layer)
    return nnx.Sequential(*layers)


def _total_stride(network: nnx.Sequential, window: int) -> int:
    """From how many more windows a much taller image has. Nothing is computed."""
    taller = jax.ShapeDtypeStruct((1, window + _ANY_STRIDE, window, 3), jnp.float32)
    slid = jax.eval_shape(lambda x: dense_to_convolutions(network, (window, window, 3))(x), taller)
    return _ANY_STRIDE // (slid.shape[1] - 1)


def check_stride(stride: int) -> None:
    if not isinstance(stride, Integral) or stride < 1:
        raise UserError(f"a stride is a whole number of pixels from 1 up, not {stride}")


class SlidingClassifier(nnx.Module):
    """A `network` that classifies RGB squares of `window` pixels.

    Both ways of sliding it take `[batch, H, W, 3]` and give `[batch, rows, columns, outputs]`, for
    the windows at every multiple of `stride`, which may be any number of pixels.
    """

    def __init__(self, network: nnx.Sequential, *, window: int) -> None:
        self.network, self.window = network, window
        self.stride = _total_stride(network, window)
        """The network's own: the product of its layers' strides."""

    def __call__(self, crops: Array) -> Array:
        return self.network(crops)

    def _count_windows(self, images: Array, stride: int) -> tuple[int, int]:
        _, height, width, _ = images.shape
        if min(height, width) < self.window:
            raise UserError(
                f"an image of {width} x {height} is smaller than the window of "
                f"{self.window} x {self.window}; enlarge it"
            )
        check_stride(stride)
        return (height - self.window) // stride + 1, (width - self.window) // stride + 1

    def window_by_window(self, images: Array, stride: int) -> Array:
        """Cuts out every window and classifies it, a batch of crops at a time."""
        grid = (len(images), *self._count_windows(images, stride))
        network, size = _for_inference(self.network), (1, self.window, self.window, 3)

        def classify(place: Array) -> Array:
            image, row, column = jnp.unravel_index(place, grid)
            corner = (image, row * stride, column * stride, 0)
            return network(jax.lax.dynamic_slice(images, corner, size))[0]

        outputs = map_in_chunks(classify, jnp.arange(math.prod(grid)), _CROPS_AT_ONCE)
        return outputs.reshape(*grid, -1)

    def convolutional(self, images: Array, stride: int) -> Array:
        """The same outputs, with the work that overlapping windows have in common done once.

        A pass reaches only multiples of the network's stride. The windows between those come from
        shifted copies of the image, whose outputs are woven together.
        """
        rows, columns = self._count_windows(images, stride)
        period = math.lcm(stride, self.stride)
        shifts, shape = period // stride, (self.window, self.window, 3)
        network = dense_to_convolutions(self.network, shape, step=period // self.stride)
        down, across = -(-rows // shifts), -(-columns // shifts)
        size = self.window + (down - 1) * period, self.window + (across - 1) * period
        outputs = network(_shifted_copies(images, range(0, period, stride), size))
        woven = outputs.reshape(shifts, shifts, len(images), down, across, -1)
        woven = woven.transpose(2, 3, 0, 4, 1, 5)
        return woven.reshape(len(images), down * shifts, across * shifts, -1)[:, :rows, :columns]


def _shifted_copies(images: Array, offsets: range, size: tuple[int, int]) -> Array:
    """Only windows that are thrown away reach into the border that this adds."""
    height, width = size
    padded = jnp.pad(images, ((0, 0), (0, offsets[-1]), (0, offsets[-1]), (0, 0)))
    corners = product(offsets, offsets)
    return jnp.concatenate([padded[:, y : y + height, x : x + width] for y, x in corners])


def _normalize(images: Array) -> Array:
    return normalize_images(images, compute_dtype())


def _as_the_input(arrays: tuple, **_: Any) -> tuple:
    """Casts a layer's weights to the type of its input, which follows the device when traced."""
    return tuple(x if x is None else x.astype(arrays[0].dtype) for x in arrays)


def _relu(x: Array) -> Array:
    return jax.nn.relu(x).astype(compute_dtype())


def _with_norm(layer: nnx.Conv | nnx.Linear, rngs: nnx.Rngs) -> list[Callable]:
    norm = nnx.BatchNorm(layer.out_features, momentum=0.9, rngs=rngs)
    return [layer, norm, _relu]


def window_classifier(num_classes: int, window: int, *, rngs: nnx.Rngs) -> SlidingClassifier:
    """RGB crops from 0 to 255 to the logits `[background, classes...]`. Nothing pads.

    `window` is a multiple of 16. The first layer's kernel grows with it, so the features are always
    15, 13, 6 and 4 wide, and the network's stride is an eighth of the window.
    """

    def draw_kernel(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return random_kernel(rngs, shape)[...]

    common: dict = {"kernel_init": draw_kernel, "rngs": rngs}
    hidden: dict = common | {"use_bias": False, "promote_dtype": _as_the_input}
    unpadded: dict = hidden | {"padding": "VALID", "conv_general_dilated": convolve_unpadded}

    def convolution(inputs: int, outputs: int, size: int, stride: int) -> list[Callable]:
        return _with_norm(nnx.Conv(inputs, outputs, (size, size), stride, **unpadded), rngs)

    network = nnx.Sequential(
        _normalize,
        *convolution(3, 24, window // 8, window // 16),
        *convolution(24, 48, 3, 1),
        *convolution(48, 64, 3, 2),
        *convolution(64, 48, 3, 1),
        flatten,
        *_with_norm(nnx.Linear(4 * 4 * 48, 96, **hidden), rngs),
        *_with_norm(nnx.Linear(96, 96, **hidden), rngs),
        nnx.Linear(96, 1 + num_classes, **common),
    )
    return SlidingClassifier(network, window=window)
