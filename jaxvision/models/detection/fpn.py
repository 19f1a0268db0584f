"""Feature pyramid networks (FPN): fine detail and wide context, joined at each stride."""

from flax import nnx
from jaxtyping import Array

from jaxvision.config.backbones import STRIDES
from jaxvision.models.layers import ConvNorm, Residual, space_to_depth


class _Level(nnx.Module):
    """One stride: the backbone's features plus the coarser level's, then `depth` 3 x 3 layers."""

    def __init__(self, inputs: int, coarser: int, width: int, depth: int, rngs: nnx.Rngs) -> None:
        self.lateral = ConvNorm(inputs, width, 1, relu=False, rngs=rngs)
        self.context = ConvNorm(coarser, width, 1, relu=False, rngs=rngs) if coarser else None
        blocks = [Residual([ConvNorm(width, width, relu=False, rngs=rngs)]) for _ in range(depth)]
        self.mixer = nnx.Sequential(*blocks)

    def __call__(self, features: Array, coarser: Array | None, detail: Array | int) -> Array:
        x = self.lateral(features) + detail
        if self.context is not None and coarser is not None:
            x += self.context(coarser).repeat(2, axis=1).repeat(2, axis=2)
        return self.mixer(nnx.relu(x))


class Neck(nnx.Module):
    """YOLO's FPN. It gives one feature map for each of `strides`, with `self.channels`.

    They are `width` wide, but half that at stride 8, which has four times the cells to pay for.
    The finest also reads the stage before its own, which places edges more exactly.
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
        widths = [width if stride > 8 else width // 2 for stride in STRIDES[: len(channels)]]
        self.outputs = tuple(map(STRIDES.index, strides))
        self.channels = tuple(widths[stage] for stage in self.outputs)
        self.finest = finest = min(self.outputs)
        self.detail = ConvNorm(4 * channels[finest - 1], widths[finest], 1, relu=False, rngs=rngs)
        self.levels: nnx.List = nnx.List([])
        for stage, coarser in enumerate([*widths[finest + 1 :], 0], start=finest):
            layers = depth if stage in self.outputs else 1
            self.levels.append(_Level(channels[stage], coarser, widths[stage], layers, rngs))

    def __call__(self, features: list[Array]) -> list[Array]:
        detail = self.detail(space_to_depth(features[self.finest - 1], 2))
        maps: dict[int, Array] = {}
        for stage, level in reversed(list(enumerate(self.levels, start=self.finest))):
            own_detail = detail if stage == self.finest else 0
            maps[stage] = level(features[stage], maps.get(stage + 1), own_detail)
        return [maps[stage] for stage in self.outputs]


def _mixer(width: int, normalized: bool, rngs: nnx.Rngs) -> nnx.Module:
    if not normalized:
        return ConvNorm(width, width, norm=False, relu=False, rngs=rngs)
    blocks = [Residual([ConvNorm(width, width, relu=False, rngs=rngs)]) for _ in range(2)]
    return nnx.Sequential(nnx.relu, *blocks)


class FeaturePyramid(nnx.Module):
    """The FPN of Lin et al. (2017). It gives a map of `width` channels at each of `strides`.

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
        self.laterals = nnx.List(
            [
                ConvNorm(inputs, width, 1, norm=normalized, relu=False, rngs=rngs)
                for inputs in channels[self.finest :]
            ]
        )
        self.mixers = nnx.List([_mixer(width, normalized, rngs) for n in strides if n in STRIDES])

    def __call__(self, features: list[Array]) -> list[Array]:
        sums: dict[int, Array] = {}
        for stage, lateral in reversed(list(enumerate(self.laterals, start=self.finest))):
            x, coarser = lateral(features[stage]), sums.get(2 * STRIDES[stage])
            sums[STRIDES[stage]] = x if coarser is None else x + coarser.repeat(2, 1).repeat(2, 2)
        maps = [mix(sums[stride]) for mix, stride in zip(self.mixers, self.strides, strict=False)]
        return [*maps, maps[-1][:, ::2, ::2]] if 64 in self.strides else maps
