"""Mined triplet losses, value and gradient, beside pytorch-metric-learning."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Row, time_calls, time_torch
from jaxvision import losses, ops

MARGIN, SIZE = 0.2, 128


def make_batch(count: int, each: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors as they are early in training: classes show, and most triplets are active."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(count, dtype=np.int32) // each)
    embeddings = rng.normal(size=(count, SIZE)) + 0.25 * rng.normal(size=(count, SIZE))[labels]
    return np.asarray(ops.l2_normalize(embeddings)), labels


def value_and_gradient(mining: str) -> Any:
    loss = partial(losses.mined_triplet_loss, mining=mining, margin=MARGIN)
    return jax.jit(jax.value_and_grad(loss))


def peer_value_and_gradient(mining: str, embeddings: Any, labels: Any) -> tuple:
    from pytorch_metric_learning import distances, miners
    from pytorch_metric_learning.losses import TripletMarginLoss

    distance = distances.LpDistance(normalize_embeddings=False, power=2)
    embeddings, triplets = embeddings.detach().requires_grad_(), None
    if mining == "semi_hard":
        miner = miners.TripletMarginMiner(MARGIN, "semihard", distance=distance)
        triplets = miner(embeddings, labels)
    elif mining == "hard":
        triplets = miners.BatchHardMiner(distance=distance)(embeddings, labels)
    value = TripletMarginLoss(MARGIN, distance=distance)(embeddings, labels, triplets)
    value.backward()
    return value.detach(), embeddings.grad


def compare(mining: str, count: int, each: int, with_peer: bool) -> Row:
    batch = make_batch(count, each)
    ours, peer = time_calls(partial(value_and_gradient(mining), *jax.device_put(batch))), None
    if with_peer:
        peer = time_torch(partial(peer_value_and_gradient, mining), *batch)
        (value, gradient), (their_value, their_gradient) = ours.result, peer.result
        np.testing.assert_allclose(value, their_value.cpu(), rtol=1e-4)
        # Rounding moves a few triplets across the margin, so single entries may differ.
        error = np.linalg.norm(gradient - their_gradient.cpu().numpy())
        assert error < 0.01 * np.linalg.norm(gradient)
    work = f"`mined_triplet_loss` {mining}, {count:,} in classes of {each}"
    return Row(work, ours, peer, "pytorch-metric-learning")


def rows(quick: bool) -> Iterator[Row]:
    for mining in ("all", "semi_hard", "hard"):
        for count, each in [(32, 4)] if quick else [(128, 4), (333, 9), (1024, 4)]:
            yield compare(mining, count, each, with_peer=not quick)
    if not quick:
        yield compare("all", 4096, 4, with_peer=False)
