"""The stages of `tiny`, a small backbone that trains from random weights."""

from flax import nnx

from jaxvision.models.layers import ConvNorm, Residual

TINY_CHANNELS = (32, 64, 128, 192)


def tiny_stage(index: int, rngs: nnx.Rngs) -> nnx.Sequential:
    """Stage 0 to 3, which ends at stride 4 to 32."""
    width = TINY_CHANNELS[index]
    if index == 0:
        return nnx.Sequential(ConvNorm(3, width, 7, stride=4, rngs=rngs))
    return nnx.Sequential(
        ConvNorm(TINY_CHANNELS[index - 1], width, stride=2, rngs=rngs),
        Residual([ConvNorm(width, width, relu=False, rngs=rngs)]),
    )
