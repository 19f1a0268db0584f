"""The stages of `tiny`, a small backbone that trains from random weights."""

from flax import nnx

from jaxvision.config.backbones import BACKBONES
from jaxvision.models.layers import ConvNorm, Residual

_CHANNELS = BACKBONES["tiny"].channels


def stage(index: int, rngs: nnx.Rngs) -> nnx.Sequential:
    """Builds stage 0 to 3, which ends at stride 4 to 32."""
    width = _CHANNELS[index]
    if index == 0:
        return nnx.Sequential(ConvNorm(3, width, 7, stride=4, rngs=rngs))
    return nnx.Sequential(
        ConvNorm(_CHANNELS[index - 1], width, stride=2, rngs=rngs),
        Residual([ConvNorm(width, width, relu=False, rngs=rngs)]),
    )
