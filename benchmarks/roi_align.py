"""RoIAlign's value and gradient beside torchvision's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.boxes import rng, scattered
from benchmarks.timing import Row, time_calls, time_torch
from jaxvision import ops

IMAGE_SIDE = 704


def peer_value_and_gradient(features: Any, boxes: Any, cotangent: Any, **options: Any) -> tuple:
    import torch
    import torchvision

    pooled = torchvision.ops.roi_align(features.requires_grad_(), [boxes], **options)
    return pooled.detach(), torch.autograd.grad(pooled, features, cotangent)[0]


def compare(side: int, channels: int, count: int, ratio: int, with_peer: bool) -> Row:
    options = {"output_size": 7, "spatial_scale": side / IMAGE_SIDE, "sampling_ratio": ratio}
    features, boxes = rng.standard_normal((side, side, channels), np.float32), scattered(count)
    cotangent = rng.standard_normal((count, 7, 7, channels), np.float32)

    @jax.jit
    def value_and_gradient(features: Any, boxes: Any, cotangent: Any) -> tuple:
        pooled, backward = jax.vjp(lambda x: ops.roi_align(x, boxes, **options), features)
        return pooled, backward(cotangent)[0][None]

    arrays = jax.device_put((features, boxes, cotangent))
    ours, peer = time_calls(partial(value_and_gradient, *arrays)), None
    if with_peer:
        maps, gradient = (np.moveaxis(x, -1, 1).copy() for x in (features[None], cotangent))
        peer = time_torch(partial(peer_value_and_gradient, **options), maps, boxes, gradient)
        for mine, theirs in zip(ours.result, peer.result, strict=True):
            np.testing.assert_allclose(np.moveaxis(mine, -1, 1), theirs.cpu(), atol=1e-3)
    work = f"`roi_align` {count:,} boxes on {side} x {side} x {channels}, sampling ratio {ratio}"
    return Row(work, ours, peer, "torchvision")


def rows(quick: bool) -> Iterator[Row]:
    sizes = [(22, 64, 64, 2), (44, 256, 512, 2), (176, 256, 1000, 2), (88, 256, 256, -1)]
    for size in [(11, 4, 8, 1)] if quick else sizes:
        yield compare(*size, with_peer=not quick)
