"""Backbones, built from their rows in `config.backbones`. Each family has a module here."""

import importlib
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision.backend import compute_dtype, portable
from jaxvision.config.backbones import BACKBONES, OWN_BACKBONE, STRIDES, BackboneKind
from jaxvision.errors import UserError, concerning
from jaxvision.models.layers import freeze, normalize_images
from jaxvision.models.weights import Safetensors, Tensors, fetch_weights, load_weights

_TRIAL_SIDE = 64


def backbone_kind(name: str) -> BackboneKind:
    if name not in BACKBONES:
        raise UserError(f"unknown backbone {name!r}: use {', '.join(BACKBONES)}")
    return BACKBONES[name]


def pretrained_weights(name: str) -> Path | None:
    """Gives the file of a backbone's published weights, downloaded once. `tiny` has none."""
    published = backbone_kind(name).weights
    return fetch_weights(published) if published else None


def _build(kind: BackboneKind, stages: int, tensors: Tensors | None, rngs: nnx.Rngs) -> list:
    family = importlib.import_module(f"{__name__}.{kind.family}")
    built = [family.stage(index, rngs, **kind.layout) for index in range(stages)]
    if tensors is not None:
        load_weights(family.torch_names(built, kind.prefix), tensors)
    return built


def backbone_in(weights: Path) -> str:
    """Names the backbone that a file of weights is for, by trying each one's first stage."""
    with concerning(str(weights)):
        tensors = Safetensors(weights)
    names = [name for name, kind in BACKBONES.items() if kind.pretrained]
    for name in names:
        with suppress(UserError):
            _build(BACKBONES[name], 1, tensors, nnx.Rngs(0))
            return name
    raise UserError(f"{weights}: not the safetensors weights of any of {', '.join(names)}")


class Backbone(nnx.Module):
    """Maps RGB images from 0 to 255, `[batch, H, W, 3]`, to features at strides 4, 8, 16 and 32.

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
        kind = backbone_kind(name)
        with concerning(f"{weights}: not the safetensors weights of {name}"):
            built = _build(kind, stages, None if weights is None else Safetensors(weights), rngs)
        for stage in built[:frozen_stages]:
            freeze(stage)
        self.stages, self.channels = nnx.List(built), kind.channels[:stages]
        self.normalisation, self.dtype = kind.normalisation, dtype

    def __call__(self, images: Array) -> list[Array]:
        features = [normalize_images(images, self.dtype or compute_dtype(), self.normalisation)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


def features_of(backbone: Any, images: Array) -> list[Array]:
    """Runs any backbone. It gets floats, since arithmetic on uint8 would silently wrap around."""
    return list(backbone(images.astype(jnp.float32)))


class Stages(nnx.Module):
    """Runs any backbone, and gives None in place of the features before the stage `first`."""

    def __init__(self, backbone: Any, *, first: int) -> None:
        self.backbone, self.first = backbone, first

    def __call__(self, images: Array) -> list[Array | None]:
        return [*[None] * self.first, *features_of(self.backbone, images)[self.first :]]


def _traced(backbone: Any, stages: int) -> Any:
    def features(module: Any, images: Array) -> list[Array]:
        return features_of(nnx.clone(module), images)[:stages]

    images = jax.ShapeDtypeStruct((2, _TRIAL_SIDE, _TRIAL_SIDE, 3), jnp.float32)
    with portable(True):  # A CPU's own convolutions hide their work in loops.
        return jax.jit(features).trace(backbone, images)


def describe_backbone(backbone: Any) -> BackboneKind:
    """Checks a backbone of the user's own, and measures it as a row of the table."""
    channels = tuple(getattr(backbone, "channels", ()))
    if not isinstance(backbone, nnx.Module) or not 2 <= len(channels) <= len(STRIDES):
        raise UserError("a backbone is an NNX module whose `channels` lists two to four stages")
    traces = [_traced(backbone, stages) for stages in range(1, len(channels) + 1)]
    shapes = [x.shape[1:] for x in traces[-1].out_info]
    wanted = [
        (_TRIAL_SIDE // s, _TRIAL_SIDE // s, c) for s, c in zip(STRIDES, channels, strict=False)
    ]
    if shapes != wanted:
        raise UserError(
            f"for images of {_TRIAL_SIDE} x {_TRIAL_SIDE}, these `channels` mean "
            f"features of {wanted}, at strides 4, 8 and so on, not {shapes}"
        )
    flops = [(trace.lower().cost_analysis() or {}).get("flops", 0) for trace in traces]
    costs = tuple((b - a) / 4 / _TRIAL_SIDE**2 for a, b in pairwise([0, *flops]))
    return BackboneKind(OWN_BACKBONE, channels, costs)
