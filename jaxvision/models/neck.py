"""A feature pyramid: fine detail and wide context, joined at each stride that a head reads."""

from flax import nnx
from jaxtyping import Array

from jaxvision.models.backbones import STRIDES
from jaxvision.models.layers import ConvNorm, Residual, space_to_depth


class Neck(nnx.Module):
    """Maps a backbone's features to `width` channels at each of `strides`, from coarse to fine.

    The finest output also reads the stage before its own, which places edges more exactly.
    """

    def __init__(
        self,
        channels: tuple[int, ...],
        strides: tuple[int, ...],
        *,
        width: int,
        depth: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.outputs = tuple(STRIDES.index(stride) for stride in strides)
        self.levels = tuple(range(min(self.outputs), len(channels)))
        self.detail = ConvNorm(4 * channels[self.levels[0] - 1], width, 1, relu=False, rngs=rngs)
        self.laterals = nnx.List(
            [ConvNorm(channels[level], width, 1, relu=False, rngs=rngs) for level in self.levels]
        )
        self.mixers = nnx.List(
            [_mixer(width, depth if level in self.outputs else 1, rngs) for level in self.levels]
        )

    def __call__(self, features: list[Array]) -> list[Array]:
        mixed: dict[int, Array] = {}
        for level, lateral, mixer in reversed(
            list(zip(self.levels, self.laterals, self.mixers, strict=True))
        ):
            x = lateral(features[level])
            if level + 1 in mixed:
                x += mixed[level + 1].repeat(2, axis=1).repeat(2, axis=2)
            if level == self.levels[0]:
                x += self.detail(space_to_depth(features[level - 1], 2))
            mixed[level] = mixer(nnx.relu(x))
        return [mixed[level] for level in self.outputs]


def _mixer(width: int, depth: int, rngs: nnx.Rngs) -> nnx.Sequential:
    blocks = [Residual([ConvNorm(width, width, relu=False, rngs=rngs)]) for _ in range(depth)]
    return nnx.Sequential(*blocks)
