"""Ops and losses beside torchvision and pytorch-metric-learning, which must give the same."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Row, time_calls, time_torch
from jaxvision import losses, ops

_MARGIN, _EMBEDDING_SIZE = 0.2, 128


def scattered(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draws boxes that seldom overlap, so that NMS keeps most."""
    corners = rng.uniform(0, 600, (count, 2))
    return np.hstack([corners, corners + rng.uniform(10, 120, (count, 2))]).astype(np.float32)


def crowded(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draws many boxes around each of 30 objects, as a detector gives them."""
    objects = scattered(rng, 30)[rng.integers(30, size=count)]
    sizes = np.tile(objects[:, 2:] - objects[:, :2], 2)
    return (objects + rng.normal(0, 0.06, (count, 4)) * sizes).astype(np.float32)


def compare_iou(count: int, with_peer: bool) -> Row:
    a, b = np.split(scattered(np.random.default_rng(0), 2 * count), 2)
    ours, peer = time_calls(partial(ops.box_iou, *jax.device_put((a, b)))), None
    if with_peer:
        import torchvision

        peer = time_torch(torchvision.ops.box_iou, a, b)
        np.testing.assert_allclose(ours.result, peer.result.cpu(), atol=1e-6)
    return Row(f"`box_iou` {count:,} x {count:,}", ours, peer, "torchvision")


def _peer_nms(keep: int, classes: int, boxes: Any, scores: Any, labels: Any) -> list:
    from torchvision.ops import batched_nms, nms

    return [
        (batched_nms(b, s, label, 0.5) if classes > 1 else nms(b, s, 0.5))[:keep]
        for b, s, label in zip(boxes, scores, labels, strict=True)
    ]


def compare_nms(
    layout: Callable, images: int, count: int, keep: int, classes: int, with_peer: bool
) -> Row:
    rng = np.random.default_rng(0)
    # Whole pixels and distinct scores, so that rounding and ties cannot part the two answers.
    boxes = np.stack([layout(rng, count) for _ in range(images)]).round()
    scores = np.stack([rng.permutation(count) / count for _ in range(images)], dtype=np.float32)
    labels = rng.integers(classes, size=scores.shape, dtype=np.int32)
    arguments = jax.device_put((boxes, scores, labels if classes > 1 else None))
    # torchvision suppresses above its threshold, and we from ours on.
    threshold = jax.device_put(np.nextafter(np.float32(0.5), np.float32(1)))
    ours = time_calls(partial(ops.nms, *arguments, max_output=keep, iou_threshold=threshold))
    peer = (
        time_torch(partial(_peer_nms, keep, classes), boxes, scores, labels) if with_peer else None
    )
    for kept, theirs in zip(np.asarray(ours.result), peer.result if peer else (), strict=False):
        np.testing.assert_array_equal(kept[kept >= 0], theirs.cpu())
    work = f"`nms` {images} x {count:,} {layout.__name__} boxes, keeping {keep:,}"
    return Row(work + (f", {classes} classes" if classes > 1 else ""), ours, peer, "torchvision")


def _roi_align(features: Any, boxes: Any, cotangent: Any, **options: Any) -> tuple:
    pooled, backward = jax.vjp(lambda x: ops.roi_align(x, boxes, **options), features)
    return pooled, backward(cotangent)[0][None]


def _peer_roi_align(features: Any, boxes: Any, cotangent: Any, **options: Any) -> tuple:
    import torch
    import torchvision

    pooled = torchvision.ops.roi_align(features.requires_grad_(), [boxes], **options)
    return pooled.detach(), *torch.autograd.grad(pooled, features, cotangent)


def compare_roi_align(side: int, channels: int, count: int, with_peer: bool) -> Row:
    rng = np.random.default_rng(0)
    options = {"output_size": 7, "spatial_scale": side / 720, "sampling_ratio": 2}
    features, boxes = rng.standard_normal((side, side, channels), np.float32), scattered(rng, count)
    cotangent = rng.standard_normal((count, 7, 7, channels), np.float32)
    arguments = jax.device_put((features, boxes, cotangent))
    ours, peer = time_calls(partial(jax.jit(partial(_roi_align, **options)), *arguments)), None
    if with_peer:
        features, cotangent = (np.moveaxis(x, -1, 1).copy() for x in (features[None], cotangent))
        peer = time_torch(partial(_peer_roi_align, **options), features, boxes, cotangent, calls=1)
        for found, expected in zip(ours.result, peer.result, strict=True):
            np.testing.assert_allclose(np.moveaxis(found, -1, 1), expected.cpu(), atol=1e-3)
    work = f"`roi_align` and its gradient, {count:,} boxes on {side} x {side} x {channels}"
    return Row(work, ours, peer, "torchvision")


def _early_embeddings(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws unit vectors in classes of four, which overlap as they do early in training."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(count, dtype=np.int32) // 4)
    own, shared = rng.normal(size=(2, count, _EMBEDDING_SIZE))
    return np.asarray(ops.l2_normalize(own + 0.25 * shared[labels])), labels


def _peer_triplets(embeddings: Any, labels: Any) -> tuple:
    from pytorch_metric_learning import distances, miners
    from pytorch_metric_learning.losses import TripletMarginLoss

    distance = distances.LpDistance(normalize_embeddings=False, power=2)
    embeddings = embeddings.detach().requires_grad_()
    triplets = miners.TripletMarginMiner(_MARGIN, "semihard", distance=distance)(embeddings, labels)
    value = TripletMarginLoss(_MARGIN, distance=distance)(embeddings, labels, triplets)
    value.backward()
    return value.detach(), embeddings.grad


def compare_triplets(count: int, with_peer: bool) -> Row:
    batch = _early_embeddings(count)
    loss = partial(losses.mined_triplet_loss, mining="semi_hard", margin=_MARGIN)
    ours = time_calls(partial(jax.jit(jax.value_and_grad(loss)), *jax.device_put(batch)))
    if peer := time_torch(_peer_triplets, *batch, calls=1) if with_peer else None:
        (value, gradient), (their_value, their_gradient) = ours.result, peer.result
        np.testing.assert_allclose(value, their_value.cpu(), rtol=1e-4)
        # Rounding moves a few triplets across the margin, so single entries may differ.
        error = np.linalg.norm(gradient - their_gradient.cpu().numpy())
        assert error < 0.01 * np.linalg.norm(gradient)
    work = f"`mined_triplet_loss` and its gradient, semi-hard, {count:,} embeddings"
    return Row(work, ours, peer, "pytorch-metric-learning")


def iou(quick: bool) -> Iterator[Row]:
    yield compare_iou(100 if quick else 1000, not quick)


def nms(quick: bool) -> Iterator[Row]:
    cases = [(crowded, 24, 7000, 300, 60), (scattered, 1, 1000, 1000, 1)]
    for case in [(crowded, 2, 50, 5, 3)] if quick else cases:
        yield compare_nms(*case, not quick)


def roi_align(quick: bool) -> Iterator[Row]:
    yield compare_roi_align(*((11, 4, 8) if quick else (45, 256, 512)), not quick)


def triplets(quick: bool) -> Iterator[Row]:
    for count in (32,) if quick else (128, 1280):
        yield compare_triplets(count, not quick)
