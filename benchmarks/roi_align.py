"""RoIAlign's value and gradient beside torchvision's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.boxes import rng, scattered
from benchmarks.timing import Row, time_calls, time_torch
from jaxvision import ops

IMAGE_SIDE = 704


def compare(work: str, ours: Callable, peer: Callable | None, maps: list, count: int) -> Row:
    """Both sides are functions of a list of feature maps and the boxes."""
    boxes, channels = scattered(count), maps[0].shape[-1]
    cotangent = rng.standard_normal((count, 7, 7, channels), np.float32)

    @jax.jit
    def our_side(boxes: Any, cotangent: Any, *maps: Any) -> tuple:
        pooled, backward = jax.vjp(lambda maps: ours(maps, boxes), maps)
        return pooled, *(gradient[None] for gradient in backward(cotangent)[0])

    def their_side(boxes: Any, cotangent: Any, *maps: Any) -> tuple:
        import torch

        pooled = peer([x.requires_grad_() for x in maps], boxes)
        return pooled.detach(), *torch.autograd.grad(pooled, maps, cotangent)

    mine, theirs = time_calls(partial(our_side, *jax.device_put((boxes, cotangent, *maps)))), None
    if peer:
        planes = (np.moveaxis(x, -1, 1).copy() for x in (cotangent, *(x[None] for x in maps)))
        theirs = time_torch(their_side, boxes, *planes)
        for found, expected in zip(mine.result, theirs.result, strict=True):
            np.testing.assert_allclose(np.moveaxis(found, -1, 1), expected.cpu(), atol=1e-3)
    return Row(work, mine, theirs, "torchvision")


def on_one_map(side: int, channels: int, count: int, ratio: int, with_peer: bool) -> Row:
    options = {"output_size": 7, "spatial_scale": side / IMAGE_SIDE, "sampling_ratio": ratio}

    def peer(maps: list, boxes: Any) -> Any:
        import torchvision

        return torchvision.ops.roi_align(*maps, [boxes], **options)

    work = f"`roi_align` {count:,} boxes on {side} x {side} x {channels}, sampling ratio {ratio}"
    ours = lambda maps, boxes: ops.roi_align(*maps, boxes, **options)  # noqa: E731
    maps = [rng.standard_normal((side, side, channels), np.float32)]
    return compare(work, ours, peer if with_peer else None, maps, count)


def on_a_pyramid(strides: tuple[int, ...], channels: int, count: int) -> Row:
    from torchvision.ops import MultiScaleRoIAlign

    def peer(maps: list, boxes: Any) -> Any:
        return pooler(dict(zip(strides, maps, strict=True)), [boxes], [(IMAGE_SIDE,) * 2])

    work = f"`pyramid_roi_align` {count:,} boxes on {len(strides)} maps of {channels} channels"
    pooler = MultiScaleRoIAlign(strides, 7, 2)
    ours = partial(ops.pyramid_roi_align, strides=strides, output_size=7, sampling_ratio=2)
    shapes = ((IMAGE_SIDE // stride, IMAGE_SIDE // stride, channels) for stride in strides)
    return compare(work, ours, peer, [rng.standard_normal(s, np.float32) for s in shapes], count)


def rows(quick: bool) -> Iterator[Row]:
    sizes = [(22, 64, 64, 2), (44, 256, 512, 2), (176, 256, 1000, 2), (88, 256, 256, -1)]
    for size in [(11, 4, 8, 1)] if quick else sizes:
        yield on_one_map(*size, with_peer=not quick)
    if not quick:
        yield on_a_pyramid((16, 32), 64, 101)
        yield on_a_pyramid((4, 8, 16, 32), 256, 1000)
