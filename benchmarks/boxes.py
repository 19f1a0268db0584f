"""IoU and NMS beside torchvision."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Row, time_calls, time_torch
from jaxvision import ops

rng = np.random.default_rng(0)


def scattered(count: int) -> np.ndarray:
    """Boxes that seldom overlap, so that NMS keeps most."""
    corners = rng.uniform(0, 600, (count, 2))
    return np.hstack([corners, corners + rng.uniform(10, 120, (count, 2))]).astype(np.float32)


def clustered(count: int) -> np.ndarray:
    """A detector's output: many boxes on each of 30 objects, so that NMS keeps few."""
    objects = scattered(30)[rng.integers(30, size=count)]
    sizes = np.tile(objects[:, 2:] - objects[:, :2], 2)
    return (objects + rng.normal(0, 0.06, (count, 4)) * sizes).astype(np.float32)


def compare_iou(count: int, with_peer: bool) -> Row:
    a, b = scattered(count), scattered(count)
    ours, peer = time_calls(partial(ops.box_iou, *jax.device_put((a, b)))), None
    if with_peer:
        import torchvision

        peer = time_torch(torchvision.ops.box_iou, a, b)
        np.testing.assert_allclose(ours.result, peer.result.cpu(), atol=1e-6)
    return Row(f"`box_iou` {count:,} x {count:,}", ours, peer, "torchvision")


def peer_nms(keep: int, classes: int, boxes: Any, scores: Any, labels: Any) -> list:
    from torchvision.ops import batched_nms, nms

    return [
        (batched_nms(b, s, label, 0.5) if classes > 1 else nms(b, s, 0.5))[:keep]
        for b, s, label in zip(boxes, scores, labels, strict=True)
    ]


def compare_nms(
    layout: Callable, images: int, count: int, keep: int, classes: int, with_peer: bool
) -> Row:
    # Whole pixels and distinct scores, so that rounding and ties cannot part the two answers.
    boxes = np.stack([layout(count) for _ in range(images)]).round()
    scores = np.stack([rng.permutation(count) / count for _ in range(images)], dtype=np.float32)
    labels = rng.integers(classes, size=scores.shape, dtype=np.int32)
    arguments = jax.device_put((boxes, scores, labels if classes > 1 else None))
    # torchvision suppresses above its threshold, and we from ours on.
    threshold = jax.device_put(np.nextafter(np.float32(0.5), np.float32(1)))
    ours = time_calls(partial(ops.nms, *arguments, max_output=keep, iou_threshold=threshold))
    peer = (
        time_torch(partial(peer_nms, keep, classes), boxes, scores, labels) if with_peer else None
    )
    for kept, theirs in zip(np.asarray(ours.result), peer.result if peer else (), strict=False):
        np.testing.assert_array_equal(kept[kept >= 0], theirs.cpu())
    work = f"`nms` {images} x {count:,} {layout.__name__}, keep {keep:,}"
    return Row(work + (f", {classes} classes" if classes > 1 else ""), ours, peer, "torchvision")


def large_nms(count: int, keep: int) -> Row:
    arguments = jax.device_put((scattered(count), rng.random(count, np.float32)))
    timing = time_calls(partial(ops.nms, *arguments, max_output=keep))
    memory = ops.nms.lower(*arguments, max_output=keep).compile().memory_analysis()
    work = f"`nms` {count:,} scattered, keep {keep:,}"
    return Row(work, timing._replace(peak_bytes=memory.temp_size_in_bytes))


def rows(quick: bool) -> Iterator[Row]:
    for count in (100,) if quick else (100, 777, 4000):
        yield compare_iou(count, not quick)
    cases = [(1, 1000, 1000, 1), (1, 10000, 10000, 1), (1, 3333, 300, 1000), (32, 8400, 300, 80)]
    for layout in (scattered, clustered):
        for case in [(2, 50, 5, 3)] if quick else cases:
            yield compare_nms(layout, *case, not quick)
    yield large_nms(50, 5) if quick else large_nms(100_000, 1000)
