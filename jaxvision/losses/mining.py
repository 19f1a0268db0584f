"""Mines triplets from a matrix of any distance, without ever listing them.

A triplet is an anchor, a positive with the anchor's label and a negative with another. It is
active if d(a, p) - d(a, n) + margin > 0. Once the active ones are known their summed loss is linear
in the distances, so B x B counts stand in for a B x B x B array. Label -1 marks padding.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from jaxvision.errors import UserError
from jaxvision.ops.batching import map_leading_axes

MINERS = ("all", "semi_hard", "hard")


class MinedTriplets(NamedTuple):
    """Counts the mined triplets, in float32 because a large batch would overflow int32."""

    weights: Float[Array, "*batch n n"]
    """The active triplets of anchor i that have j as positive, less those with j as negative."""
    active: Float[Array, "*batch"]
    valid: Float[Array, "*batch"]
    """The triplets considered: all that the labels allow, or for "hard" one for each anchor."""

    @jax.jit
    def mean_loss(self, distances: Array, *, margin: float | Array = 0.2) -> Array:
        """Averages d(a, p) - d(a, n) + margin over the active triplets. It is 0 without any."""
        total = jnp.where(self.weights == 0, 0, self.weights * distances).sum(axis=-1).sum(axis=-1)
        return (total + margin * self.active) / jnp.maximum(self.active, 1)


class TripletIndices(NamedTuple):
    """One positive and one negative for each anchor, as indices into the batch."""

    positive: Int[Array, "*batch n"]
    negative: Int[Array, "*batch n"]
    valid: Bool[Array, "*batch n"]
    """False for an anchor that lacks either. Its indices are in range, and mean nothing."""


@jax.jit
def pair_masks(labels: Int[Array, "*batch n"]) -> tuple[Array, Array]:
    """Marks the positive pairs and the negative pairs, each as `[..., n, n]`."""
    rows, columns = labels[..., :, None], labels[..., None, :]
    real, itself = (rows >= 0) & (columns >= 0), jnp.eye(labels.shape[-1], dtype=bool)
    return real & (rows == columns) & ~itself, real & (rows != columns)


def _first_smallest(values: Array) -> tuple[Array, Array]:
    """Returns each row's argmin and minimum. On a CPU, two minima are faster than an argmin."""
    smallest, count = values.min(axis=-1), values.shape[-1]
    indices = jnp.where(values == smallest[..., None], jnp.arange(count), count - 1)
    return indices.min(axis=-1), smallest


@jax.jit
def batch_hard_triplets(
    distances: Real[Array, "*batch n n"], labels: Int[Array, "*batch n"]
) -> TripletIndices:
    """Picks each anchor's farthest positive and nearest negative (Hermans et al., 2017).

    >>> points = jnp.array([0, 1, 5, 7])
    >>> hardest = batch_hard_triplets(abs(points[:, None] - points), jnp.array([0, 0, 0, 1]))
    >>> hardest.positive[:3].tolist(), hardest.valid.tolist()
    ([2, 2, 0], [True, True, True, False])
    """
    distances = jax.lax.stop_gradient(distances).astype(jnp.float32)
    same, different = pair_masks(labels)
    positive, farthest = _first_smallest(jnp.where(same, -distances, jnp.inf))
    negative, nearest = _first_smallest(jnp.where(different, distances, jnp.inf))
    return TripletIndices(positive, negative, (farthest != jnp.inf) & (nearest != jnp.inf))


@jax.jit
def random_triplets(key: Array, labels: Int[Array, "*batch n"]) -> TripletIndices:
    """Picks a random positive and a random negative for each anchor."""
    distances = jax.random.uniform(key, (*labels.shape, labels.shape[-1]))
    return batch_hard_triplets(distances, labels)


def _next_positives(labels: Array) -> tuple[Array, Array]:
    """Returns each example's next positive, cycling through its class, and how many it has."""
    order, indices = jnp.argsort(labels), jnp.arange(len(labels))
    ranked = labels[order]
    first = jax.lax.cummax(jnp.where(ranked != jnp.roll(ranked, 1), indices, 0))
    sizes = jnp.zeros_like(indices).at[first].add(1)[first]
    following = order[first + (indices + 1 - first) % sizes]
    rank = jnp.zeros_like(indices).at[order].set(indices)
    return following[rank], jnp.where(labels >= 0, sizes[rank] - 1, 0)


def _count_batch_all(
    distances: Array, labels: Array, *, margin: Array, semi_hard: bool
) -> MinedTriplets:
    """For each anchor and positive, counts the negatives within the margin."""
    following, positives = _next_positives(labels)
    negatives = (labels >= 0).sum() - positives - 1

    def count_row(anchor: Array, row: Array) -> tuple[Array, Array]:
        to_negatives = jnp.where((labels >= 0) & (labels != labels[anchor]), row, jnp.inf)

        def visit(turn: int | Array, carry: tuple) -> tuple[Array, Array, Array]:
            positive, weights, active = carry
            to_positive = jnp.where(turn < positives[anchor], row[positive], -jnp.inf)
            chosen = to_negatives < to_positive + margin
            chosen = jnp.float32(chosen & (to_negatives > to_positive) if semi_hard else chosen)
            count = chosen.sum()
            return following[positive], (weights - chosen).at[positive].add(count), active + count

        start = following[anchor], jnp.zeros_like(row), jnp.zeros_like(row[0])
        return jax.lax.fori_loop(0, positives.max(), visit, start)[1:]

    weights, active = jax.vmap(count_row)(jnp.arange(len(labels)), distances)
    return MinedTriplets(weights, active.sum(), jnp.float32(positives * negatives).sum())


def _count_batch_hard(distances: Array, labels: Array, *, margin: Array) -> MinedTriplets:
    anchors = jnp.arange(len(labels))
    positive, negative, valid = batch_hard_triplets(distances, labels)
    gaps = distances[anchors, positive] - distances[anchors, negative]
    active = (valid & (gaps + margin > 0)).astype(jnp.float32)
    weights = jnp.zeros_like(distances).at[anchors, positive].add(active)
    weights = weights.at[anchors, negative].add(-active)
    return MinedTriplets(weights, active.sum(), valid.sum(dtype="float32"))


@partial(jax.jit, static_argnames="mining")
def mine_triplets(
    distances: Real[Array, "*batch n n"],
    labels: Int[Array, "*#batch n"],
    *,
    mining: str = "all",
    margin: float | Array = 0.2,
) -> MinedTriplets:
    """Counts the active triplets of a batch, for classes of any sizes, in O(n^2) memory.

    "all" takes every one (batch-all), "semi_hard" those with d(a, p) < d(a, n) (Schroff et al.,
    2015), and "hard" each anchor's hardest (batch-hard). No gradient flows through the choice.

    >>> points = jnp.array([0.0, 2.0, 2.5])
    >>> distances = abs(points[:, None] - points)
    >>> mined = mine_triplets(distances, jnp.array([0, 0, 1]), margin=1.0)
    >>> float(mined.active), float(mined.mean_loss(distances, margin=1.0))
    (2.0, 1.5)
    """
    if mining not in MINERS:
        raise UserError(f"unknown mining {mining!r}: use {', '.join(MINERS)}")
    distances, margin = jax.lax.stop_gradient((distances.astype(jnp.float32), jnp.float32(margin)))
    count = partial(_count_batch_all, margin=margin, semi_hard=mining == "semi_hard")
    count = partial(_count_batch_hard, margin=margin) if mining == "hard" else count
    labels = jnp.broadcast_to(labels, distances.shape[:-1])
    return map_leading_axes(count, distances.shape[:-2], distances, labels)
