"""The convolution block that the networks are built from, and freezing parts of a network."""

import math
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.config.backbones import IMAGENET, Normalisation
from jaxvision.errors import UserError
from jaxvision.models.kernels.convolution import convolve

blank = jax.make_user_context(False)
"""Networks that are built `with blank(True)` draw no weights, as stored ones will replace them."""


class Frozen(nnx.Variable):
    """A weight that training leaves alone."""


class Constant(nnx.Variable):
    """A setting, such as the anchors, that checkpoints store with the weights that rely on it."""


def constant(values: Any) -> Constant:
    return Constant(jax.device_put(np.asarray(values, np.float32)))


def normalize_images(images: Array, dtype: Any, normalisation: Normalisation = IMAGENET) -> Array:
    """Standardises RGB images from 0 to 255."""
    mean, deviation = 255 * np.array(normalisation, np.float32)
    return ((images.astype(jnp.float32) - mean) / deviation).astype(dtype)


def random_kernel(rngs: nnx.Rngs, shape: tuple[int, ...], gain: float = 1.0) -> nnx.Param:
    """Draws normal weights of variance gain^2 / fan-in.

    NumPy draws them, because JAX would compile its generator anew for every shape.
    """
    if blank.value:
        return nnx.Param(np.zeros(shape, np.float32))

    def draw(seed: Any) -> np.ndarray:
        deviation = np.float32(gain / math.sqrt(math.prod(shape[:-1])))
        return (
            np.random.default_rng(np.asarray(seed)).standard_normal(shape, np.float32) * deviation
        )

    seed, result = jax.random.key_data(rngs.params()), jax.ShapeDtypeStruct(shape, np.float32)
    if isinstance(seed, jax.core.Tracer):
        return nnx.Param(jax.pure_callback(draw, result, seed, vmap_method="sequential"))
    return nnx.Param(jax.device_put(draw(seed)))


def zero_bias(size: int) -> nnx.Param:
    return nnx.Param(jax.device_put(np.zeros(size, np.float32)))


def _batch_norm(channels: int, epsilon: float, rngs: nnx.Rngs) -> nnx.BatchNorm:
    """Builds a BatchNorm from NumPy's arrays. Flax would compile its zeros for every width."""
    # It draws two keys and uses neither, which is half the time of building a blank network.
    keys: Any = SimpleNamespace(params=lambda: None) if blank.value else rngs
    norm: Any = nnx.BatchNorm(1, momentum=0.9, epsilon=epsilon, rngs=keys)
    norm.num_features = channels
    for variable, value in (norm.scale, 1), (norm.bias, 0), (norm.mean, 0), (norm.var, 1):
        variable.set_value(jax.device_put(np.full(channels, value, np.float32)))
    return norm


def space_to_depth(x: Array, factor: int) -> Array:
    """Moves each square of `factor` x `factor` pixels into the channels of one."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // factor, factor, width // factor, factor * channels)
    return x.swapaxes(2, 3).reshape(batch, height // factor, width // factor, -1)


class ConvNorm(nnx.Module):
    """A convolution, BatchNorm and an activation, which `relu=False` leaves out.

    With `norm=False` it has a bias in place of BatchNorm. `groups=inputs` makes it depthwise.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int | tuple[int, int] = 3,
        *,
        stride: int = 1,
        groups: int = 1,
        padded: bool = True,
        norm: bool = True,
        epsilon: float = 1e-5,
        activation: Callable[[Array], Array] = nnx.relu,
        relu: bool = True,
        rngs: nnx.Rngs,
    ) -> None:
        self.stride, self.padded, self.epsilon = stride, padded, epsilon
        self.activation = activation if relu else None
        window = (size, size) if isinstance(size, int) else size
        self.kernel: nnx.Variable = random_kernel(rngs, (*window, inputs // groups, outputs))
        self.norm: Any = nnx.data(_batch_norm(outputs, epsilon, rngs) if norm else None)
        self.bias: Any = nnx.data(None if norm else zero_bias(outputs))

    def __call__(self, x: Array) -> Array:
        y = convolve(x, self.kernel[...], self.stride, padded=self.padded)
        y = y + self.bias[...].astype(x.dtype) if self.norm is None else self.norm(y)
        return (y if self.activation is None else self.activation(y)).astype(x.dtype)

    def fold(self) -> None:
        """Folds BatchNorm's stored statistics into the kernel and a bias, for good."""
        if (norm := self.norm) is None:
            return
        arrays = [v.get_value() for v in (self.kernel, norm.scale, norm.bias, norm.mean, norm.var)]
        if not any(isinstance(x, jax.core.Tracer | jax.ShapeDtypeStruct) for x in arrays):
            arrays = list(map(np.asarray, arrays))  # NumPy compiles nothing.
        if not isinstance(arrays[0], jax.ShapeDtypeStruct):
            arrays = list(map(jax.device_put, fold_batch_norm(*arrays, epsilon=norm.epsilon)))
        kind = type(self.kernel)
        self.kernel, self.bias, self.norm = kind(arrays[0]), kind(arrays[-1]), None


def fold_batch_norm(
    kernel: Any, scale: Any, bias: Any, mean: Any, variance: Any, *, epsilon: float
) -> tuple[Any, Any]:
    """Gives the kernel and bias that equal a convolution followed by BatchNorm in inference."""
    gain = scale / (variance + epsilon) ** 0.5
    return kernel * gain, bias - mean * gain


class Residual(nnx.Module):
    """relu(x + layers(x)), with x passed through `shortcut` where its shape must change."""

    def __init__(self, layers: list[ConvNorm], shortcut: ConvNorm | None = None) -> None:
        self.layers = nnx.List(layers)
        self.shortcut = nnx.data(shortcut)

    def __call__(self, x: Array) -> Array:
        y = x
        for layer in self.layers:
            y = layer(y)
        return jax.nn.relu(y + (x if self.shortcut is None else self.shortcut(x)))


def _dotted(path: Iterable[Any]) -> str:
    return ".".join(map(str, path))


def conv_blocks(model: nnx.Module) -> Iterator[tuple[str, ConvNorm]]:
    """Yields each ConvNorm of a network with the prefix of its variables' paths."""
    for path, layer in list(nnx.iter_modules(model)):
        if isinstance(layer, ConvNorm):
            yield _dotted([*path, ""]), layer


def is_below(path: str, pattern: str) -> bool:
    """Whether a dotted path, or one of its parents, matches a pattern that may have `*`."""
    return fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}.*")


def require_paths(model: nnx.Module, patterns: Iterable[str], purpose: str) -> None:
    """Raises a UserError for a pattern that matches no variable, such as a misspelt one."""
    paths = [_dotted(path) for path, _ in nnx.to_flat_state(nnx.state(model))]
    for pattern in patterns:
        if not any(is_below(path, pattern) for path in paths):
            tops = ", ".join(dict.fromkeys(path.partition(".")[0] for path in paths))
            raise UserError(f"{purpose}: the network has no {pattern!r}; its parts are {tops}")


def freeze(module: nnx.Module, paths: Iterable[str] = ("*",)) -> None:
    """Fixes the parameters and batch statistics of any layers, or of those below `paths`.

    A path is like "backbone.stages.0" or "*.bias". The BatchNorm of a frozen ConvNorm is folded
    into its convolution, which is faster, so this also prepares a network for inference.
    """
    patterns = tuple(paths)
    for prefix, layer in conv_blocks(module):
        if any(
            is_below(f"{prefix}norm", pattern) and is_below(f"{prefix}kernel", pattern)
            for pattern in patterns
        ):
            layer.fold()
    state = nnx.state(module, nnx.Any(nnx.Param, nnx.BatchStat))
    chosen = {
        id(variable): Frozen(variable.get_value())
        for path, variable in nnx.to_flat_state(state)
        if any(is_below(_dotted(path), pattern) for pattern in patterns)
    }
    for _, part in list(nnx.iter_modules(module)):
        for name, value in list(vars(part).items()):
            if id(value) in chosen:
                setattr(part, name, chosen[id(value)])
