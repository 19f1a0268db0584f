"""The backbones that all tasks share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from flax import nnx
from jaxtyping import Array

from jaxvision.backend import compute_dtype
from jaxvision.errors import UserError
from jaxvision.models.backbones.resnet import RESNET18, RESNET50, load_resnet_weights, resnet_stage
from jaxvision.models.backbones.tiny import TINY_CHANNELS, tiny_stage
from jaxvision.models.layers import freeze, normalize_images
from jaxvision.models.weights import fetch_weights

STRIDES = (4, 8, 16, 32)


class BackboneKind(NamedTuple):
    stage: Callable[[int, nnx.Rngs], nnx.Module]
    channels: tuple[int, ...]
    costs: tuple[int, ...]
    """Each stage's multiply-adds for one pixel of the input."""
    repository: str | None = None


BACKBONES = {
    "tiny": BackboneKind(tiny_stage, TINY_CHANNELS, (294, 864, 864, 540)),
    "resnet18": BackboneKind(
        partial(resnet_stage, RESNET18),
        channels=(64, 128, 256, 512),
        costs=(11568, 8192, 8192, 8192),
        repository="timm/resnet18.a1_in1k",
    ),
    "resnet50": BackboneKind(
        partial(resnet_stage, RESNET50),
        channels=(256, 512, 1024, 2048),
        costs=(15664, 20480, 29184, 16128),
        repository="timm/resnet50.a1_in1k",
    ),
}


def training_cost(name: str, stages: int, frozen: int, head: float) -> float:
    """Multiply-adds for a pixel, where a trained layer or `head` costs three times a frozen one."""
    costs = BACKBONES[name].costs[:stages]
    return sum(costs[:frozen]) + 3 * (sum(costs[frozen:]) + head)


def pretrained_weights(name: str) -> Path | None:
    """The file of a backbone's ImageNet weights, downloaded once. `tiny` has none."""
    repository = BACKBONES[name].repository
    return fetch_weights(repository) if repository else None


class Backbone(nnx.Module):
    """RGB images from 0 to 255, `[batch, H, W, 3]`, to features at strides 4, 8, 16 and 32.

    Only the first `stages` are built. They start from the file `weights`, if there is one, and
    the first `frozen_stages` of them are not trained.
    """

    def __init__(
        self,
        name: str,
        *,
        stages: int = 4,
        frozen_stages: int = 0,
        weights: Path | None = None,
        dtype: Any = None,
        rngs: nnx.Rngs,
    ) -> None:
        if name not in BACKBONES:
            raise UserError(f"unknown backbone {name!r}: use {', '.join(BACKBONES)}")
        built = [BACKBONES[name].stage(index, rngs) for index in range(stages)]
        if weights is not None:
            load_resnet_weights(built, weights)
        for stage in built[:frozen_stages]:
            freeze(stage)
        self.stages = nnx.List(built)
        self.channels = BACKBONES[name].channels[:stages]
        self.dtype = dtype or compute_dtype()

    def __call__(self, images: Array) -> list[Array]:
        features = [normalize_images(images, self.dtype)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]
