"""The feature pyramid of Lin et al. (2017), which has one width at every level."""

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.models.backbones import STRIDES
from jaxvision.models.layers import ConvNorm, Frozen, Residual


class Conv(ConvNorm):
    """A convolution with a trained bias in place of BatchNorm."""

    def __init__(self, inputs: int, outputs: int, size: int, *, relu: bool, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, outputs, size, relu=relu, rngs=rngs)
        self.norm, self.bias = None, nnx.Param(jax.device_put(np.zeros(outputs, np.float32)))

    def freeze(self) -> None:
        self.kernel, self.bias = Frozen(self.kernel.get_value()), Frozen(self.bias.get_value())


def _mixer(width: int, normalized: bool, rngs: nnx.Rngs) -> nnx.Module:
    if not normalized:
        return Conv(width, width, 3, relu=False, rngs=rngs)
    blocks = [Residual([ConvNorm(width, width, relu=False, rngs=rngs)]) for _ in range(2)]
    return nnx.Sequential(nnx.relu, *blocks)


class FeaturePyramid(nnx.Module):
    """A backbone's features to a map of `width` channels at each of `strides`.

    Each stage is narrowed, added to the enlarged sum of the coarser ones, and mixed. The plain
    form is torchvision's, with one linear 3 x 3 layer a level. The `normalized` one has BatchNorm
    and two residual layers, to learn quickly on a frozen backbone. Stride 64 is every other cell
    of stride 32.
    """

    def __init__(
        self,
        channels: tuple[int, ...],
        strides: tuple[int, ...],
        *,
        width: int,
        normalized: bool,
        rngs: nnx.Rngs,
    ) -> None:
        self.strides, self.width, self.finest = strides, width, STRIDES.index(strides[0])
        layer = ConvNorm if normalized else Conv
        self.laterals = nnx.List(
            [layer(inputs, width, 1, relu=False, rngs=rngs) for inputs in channels[self.finest :]]
        )
        self.mixers = nnx.List([_mixer(width, normalized, rngs) for n in strides if n in STRIDES])

    def __call__(self, features: list[Array]) -> list[Array]:
        sums: dict[int, Array] = {}
        for stage, lateral in reversed(list(enumerate(self.laterals, start=self.finest))):
            x, coarser = lateral(features[stage]), sums.get(2 * STRIDES[stage])
            sums[STRIDES[stage]] = x if coarser is None else x + coarser.repeat(2, 1).repeat(2, 2)
        maps = [mix(sums[stride]) for mix, stride in zip(self.mixers, self.strides, strict=False)]
        return [*maps, maps[-1][:, ::2, ::2]] if 64 in self.strides else maps
