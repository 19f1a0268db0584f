"""The stages of MobileNetV3-Large (Howard et al., 2019), laid out as timm's are."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from flax import nnx
from jax.nn import hard_sigmoid, hard_swish, relu
from jaxtyping import Array

from jaxvision.models.layers import ConvNorm
from jaxvision.models.weights import Named


class _Row(NamedTuple):
    """A block: its name in timm, its depthwise kernel's size, and its channels."""

    name: str
    size: int
    expanded: int
    outputs: int
    squeezed: int = 0
    stride: int = 1


_STAGES = (
    (_Row("0.0", 3, 16, 16), _Row("1.0", 3, 64, 24, stride=2), _Row("1.1", 3, 72, 24)),
    (_Row("2.0", 5, 72, 40, 24, 2), _Row("2.1", 5, 120, 40, 32), _Row("2.2", 5, 120, 40, 32)),
    (
        _Row("3.0", 3, 240, 80, stride=2),
        _Row("3.1", 3, 200, 80),
        _Row("3.2", 3, 184, 80),
        _Row("3.3", 3, 184, 80),
        _Row("4.0", 3, 480, 112, 120),
        _Row("4.1", 3, 672, 112, 168),
    ),
    (
        _Row("5.0", 5, 672, 160, 168, 2),
        _Row("5.1", 5, 960, 160, 240),
        _Row("5.2", 5, 960, 160, 240),
    ),
)
_STEM_WIDTH, _LAST_WIDTH = 16, 960


class SqueezeExcite(nnx.Module):
    """Scales each channel by a gate that is computed from the whole image's mean."""

    def __init__(self, channels: int, squeezed: int, rngs: nnx.Rngs) -> None:
        self.reduce = ConvNorm(channels, squeezed, 1, norm=False, rngs=rngs)
        self.gate = ConvNorm(squeezed, channels, 1, norm=False, activation=hard_sigmoid, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return x * self.gate(self.reduce(x.mean(axis=(1, 2), keepdims=True)))


class InvertedResidual(nnx.Module):
    """Widens, convolves each channel alone, and narrows. It adds its input if the shapes agree."""

    def __init__(self, inputs: int, row: _Row, activation: Callable, rngs: nnx.Rngs) -> None:
        wide, options = row.expanded, dict[str, Any](activation=activation, rngs=rngs)
        self.expand = ConvNorm(inputs, wide, 1, **options) if wide > inputs else None
        self.depthwise = ConvNorm(wide, wide, row.size, stride=row.stride, groups=wide, **options)
        self.excite = SqueezeExcite(wide, row.squeezed, rngs) if row.squeezed else None
        self.project = ConvNorm(wide, row.outputs, 1, relu=False, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        y = x
        for layer in (self.expand, self.depthwise, self.excite, self.project):
            y = y if layer is None else layer(y)
        return x + y if x.shape == y.shape else y


def stage(index: int, rngs: nnx.Rngs) -> nnx.Sequential:
    """Builds stage 0 to 3, which ends at stride 4 to 32. The first includes the stem."""
    inputs = _STAGES[index - 1][-1].outputs if index else _STEM_WIDTH
    layers: list = []
    if index == 0:
        layers.append(ConvNorm(3, inputs, stride=2, activation=hard_swish, rngs=rngs))
    for row in _STAGES[index]:
        layers.append(InvertedResidual(inputs, row, relu if index < 2 else hard_swish, rngs))
        inputs = row.outputs
    if index == 3:
        layers.append(ConvNorm(inputs, _LAST_WIDTH, 1, activation=hard_swish, rngs=rngs))
    return nnx.Sequential(*layers)


def _block_names(block: InvertedResidual, name: str) -> Iterator[Named]:
    layers = [(block.depthwise, "conv_dw"), (block.project, "conv_pw")]
    if block.expand is not None:
        layers = [(block.expand, "conv_pw"), layers[0], (block.project, "conv_pwl")]
    for place, (layer, conv) in enumerate(layers, start=1):
        yield Named(layer, f"{name}.{conv}", f"{name}.bn{place}")
    if block.excite is not None:
        yield Named(block.excite.reduce, f"{name}.se.conv_reduce")
        yield Named(block.excite.gate, f"{name}.se.conv_expand")


def torch_names(stages: Any, prefix: str = "") -> Iterator[Named]:
    """Yields each layer with its names in timm."""
    stem, *layers = (layer for stage in stages for layer in stage.layers)
    yield Named(stem, f"{prefix}conv_stem", f"{prefix}bn1")
    for block, row in zip(layers, (row for rows in _STAGES for row in rows), strict=False):
        yield from _block_names(block, f"{prefix}blocks.{row.name}")
    if len(stages) == len(_STAGES):
        yield Named(layers[-1], f"{prefix}blocks.6.0.conv", f"{prefix}blocks.6.0.bn1")
