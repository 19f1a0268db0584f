"""SFace (Zhong et al., 2021), a MobileNetV1 with PReLU that embeds an aligned face."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.backend import compute_dtype
from jaxvision.models.faces.siamese import ClassCentres, PairHead
from jaxvision.models.layers import ConvNorm, fold_batch_norm, random_kernel, zero_bias
from jaxvision.models.weights import Named, Tensors, load_weights, take, take_batch_norm

SFACE = "sface"
IMAGE_SIZE, EMBEDDING_SIZE = 112, 128
_STEM, _LAST_SHAPE = 32, (7, 7, 1024)
_BLOCKS = (
    *((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)),
    *[(512, 1)] * 5,
    *((1024, 2), (1024, 1)),
)
"""The outputs and the stride of each depthwise separable block."""
_EPSILON, _LAST_EPSILON = 1e-3, 2e-5


class ConvPrelu(nnx.Module):
    """A convolution with its BatchNorm folded in, and a PReLU."""

    def __init__(self, inputs: int, outputs: int, size: int, **options: Any) -> None:
        options |= {"norm": False, "relu": False, "epsilon": _EPSILON}
        self.conv, self.slope = ConvNorm(inputs, outputs, size, **options), zero_bias(outputs)

    def __call__(self, x: Array) -> Array:
        y = self.conv(x)
        return jnp.where(y > 0, y, y * self.slope[...].astype(y.dtype))


class SFace(nnx.Module):
    """Maps aligned RGB faces from 0 to 255, `[batch, 112, 112, 3]`, to unit vectors `[batch, 128]`.

    It stands in for a `Siamese`, but whitens nothing: a few hundred people would add only noise.
    """

    EARLY_LAYERS = (*(f"layers.{index}" for index in range(23)), "projection")
    """What fine-tuning leaves alone. The projection has far too many weights for a small set."""
    LATE_LAYERS = ("layers", "bias")
    whitening = None

    def __init__(self, *, head: ClassCentres | PairHead | None = None, rngs: nnx.Rngs) -> None:
        layers, inputs = [ConvPrelu(3, _STEM, 3, rngs=rngs)], _STEM
        for outputs, stride in _BLOCKS:
            layers.append(ConvPrelu(inputs, inputs, 3, stride=stride, groups=inputs, rngs=rngs))
            layers.append(ConvPrelu(inputs, inputs := outputs, 1, rngs=rngs))
        self.layers = nnx.List(layers)
        self.projection = random_kernel(rngs, (int(np.prod(_LAST_SHAPE)), EMBEDDING_SIZE))
        self.bias = zero_bias(EMBEDDING_SIZE)
        self.head: Any = nnx.data(head)

    def features(self, images: Array) -> Array:
        """Gives the published network's output, which is not of unit length."""
        x = ((images.astype(jnp.float32) - 127.5) / 128).astype(compute_dtype())
        for layer in self.layers:
            x = layer(x)
        return x.reshape(len(x), -1).astype(jnp.float32) @ self.projection[...] + self.bias[...]

    def __call__(self, images: Array) -> Array:
        return ops.l2_normalize(self.features(images))


def _projection(tensors: Tensors, norms: int) -> tuple[np.ndarray, np.ndarray]:
    """Folds the BatchNorm on either side of the dense layer into it."""
    (*cells, channels), size = _LAST_SHAPE, EMBEDDING_SIZE
    before = take_batch_norm(tensors, f"BatchNormalization.{norms}", channels)
    scale, bias, mean, variance = take_batch_norm(tensors, f"BatchNormalization.{norms + 1}", size)
    gain, shift = fold_batch_norm(1, *before, epsilon=_LAST_EPSILON)
    weight = take(tensors, "Gemm.0.weight", (size, channels * int(np.prod(cells))))
    kernel = weight.reshape(size, channels, -1).T  # The file flattens with the channels first.
    mean = mean - take(tensors, "Gemm.0.bias", (size,)) - shift @ kernel.sum(axis=0)
    kernel = (kernel * gain[:, None]).reshape(-1, size)
    return fold_batch_norm(kernel, scale, bias, mean, variance, epsilon=_LAST_EPSILON)


def load_sface_weights(model: SFace, tensors: Tensors) -> None:
    """Sets the network from the tensors that `read_onnx` gives for the published file."""
    for index, layer in enumerate(model.layers):
        load_weights([Named(layer.conv, f"Conv.{index}", f"BatchNormalization.{index}")], tensors)
        slope = take(tensors, f"PRelu.{index}.weight", (*layer.slope.shape, 1, 1))
        layer.slope.set_value(jax.device_put(slope.ravel()))
    kernel, bias = jax.device_put(_projection(tensors, len(model.layers)))
    model.projection.set_value(kernel)
    model.bias.set_value(bias)
