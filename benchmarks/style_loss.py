"""The Gram style loss, value and gradient, beside PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Row, time_calls, time_torch
from jaxvision import losses

VGG_CHANNELS = (64, 128, 256, 512, 512)
value_and_gradient = jax.jit(jax.value_and_grad(losses.style_loss))


def peer_value_and_gradient(features: Any, target: Any) -> tuple:
    import torch

    features = features.detach().requires_grad_()
    loss = ((features @ features.T / features.shape[1] - target) ** 2).mean() / 4
    return loss.detach(), *torch.autograd.grad(loss, features)


def compare(height: int, width: int, channels: int, with_peer: bool) -> Row:
    rng = np.random.default_rng(0)
    features = rng.random((height, width, channels), np.float32)
    target = rng.random((channels, channels), np.float32) / 4
    ours = time_calls(partial(value_and_gradient, *jax.device_put((features, target))))
    channels_first = features.reshape(-1, channels).T.copy()
    peer = time_torch(peer_value_and_gradient, channels_first, target) if with_peer else None
    for mine, theirs in zip(ours.result, peer.result if peer else (), strict=False):
        np.testing.assert_allclose(np.reshape(mine, (-1,)), theirs.cpu().t().ravel(), rtol=1e-2)
    return Row(f"`style_loss` {height} x {width} x {channels}", ours, peer, "PyTorch")


def rows(quick: bool) -> Iterator[Row]:
    layers = [(192 >> block, 256 >> block, width) for block, width in enumerate(VGG_CHANNELS)]
    for shape in [(8, 8, 16)] if quick else [*layers, (512, 512, 64), (97, 131, 256)]:
        yield compare(*shape, with_peer=not quick)
