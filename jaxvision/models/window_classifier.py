"""The classifier that the sliding-window detector trains."""

from collections.abc import Callable
from typing import Any

import jax
from flax import nnx
from jaxtyping import Array

from jaxvision.models.convolution import convolve_unpadded
from jaxvision.models.layers import compute_dtype, normalize_images, random_kernel
from jaxvision.models.sliding import SlidingClassifier, flatten


def _normalize(images: Array) -> Array:
    return normalize_images(images, compute_dtype())


def _with_norm(layer: nnx.Conv | nnx.Linear, rngs: nnx.Rngs) -> list[Callable]:
    norm = nnx.BatchNorm(layer.out_features, momentum=0.9, dtype=compute_dtype(), rngs=rngs)
    return [layer, norm, jax.nn.relu]


def window_classifier(num_classes: int, window: int, *, rngs: nnx.Rngs) -> SlidingClassifier:
    """RGB crops from 0 to 255 to the logits `[background, classes...]`. Nothing pads.

    `window` is a multiple of 16. The first layer's kernel grows with it, so the features are always
    15, 13, 6 and 4 wide, and the network's stride is an eighth of the window.
    """

    def draw_kernel(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return random_kernel(rngs, shape)[...]

    common: dict = {"kernel_init": draw_kernel, "rngs": rngs}
    hidden: dict = common | {"use_bias": False, "dtype": compute_dtype()}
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
