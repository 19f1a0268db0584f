"""The network of `jaxvision.models.painter` in PyTorch, on the same weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peers.fitting import DEVICE
from benchmarks.peers.style import normalize


def as_weight(array: Any) -> Tensor:
    weight = torch.tensor(np.asarray(array), device=DEVICE)
    return (weight.permute(3, 2, 0, 1) if weight.ndim == 4 else weight).contiguous()


def _convolve(x: Tensor, weights: dict, stride: int = 1) -> Tensor:
    padded = functional.pad(x, (1, 1, 1, 1), mode="reflect")
    return functional.conv2d(padded, weights["kernel"], stride=stride)


def _layer(x: Tensor, weights: dict, stride: int = 1) -> Tensor:
    y = _convolve(x, weights, stride)
    return functional.instance_norm(y, weight=weights["scale"], bias=weights["bias"])


def paint(weights: dict, images: Tensor) -> Tensor:
    """From 0 to 1 on both sides, for sides that are multiples of 4."""
    x, seen = _layer(normalize(images), weights["first"]).relu(), []
    for layer in weights["down"].values():
        seen.append(x)
        x = _layer(x, layer, stride=2).relu()
    for block in weights["middle"]["layers"].values():
        x = x + _layer(_layer(x, block["first"]).relu(), block["second"])
    for layer in weights["up"].values():
        x = _layer(functional.interpolate(x, scale_factor=2), layer).relu() + seen.pop()
    return (_convolve(x, weights) + weights["bias"][:, None, None]).sigmoid()
