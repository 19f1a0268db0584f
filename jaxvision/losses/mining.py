"""Choosing triplets from a matrix of any distance, without ever listing them.

A triplet is an anchor, a positive with the anchor's label and a negative with another. It is
active if d(a, p) - d(a, n) + margin > 0. Once the active ones are known their summed loss is linear
in the distances, so B x B counts stand in for a B x B x B array. Label -1 marks padding.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from jaxvision.errors import UserError
from jaxvision.ops.batching import map_leading_axes

MINERS = ("all", "semi_hard", "hard")
_CPU_BLOCK = 128


class MinedTriplets(NamedTuple):
    """Counts, as float32 because a large batch has more triplets than int32 holds."""

    weights: Float[Array, "*batch n n"]
    """In how many active triplets j is anchor i's positive or, counted below 0, its negative."""
    active: Float[Array, "*batch"]
    valid: Float[Array, "*batch"]
    """How many triplets were looked at: all that the labels allow, or for "hard" one an anchor."""

    @jax.jit
    def mean_loss(self, distances: Array, *, margin: float | Array = 0.2) -> Array:
        """The mean of d(a, p) - d(a, n) + margin over the active triplets, or 0 if none is."""
        total = jnp.where(self.weights == 0, 0, self.weights * distances).sum(axis=-1).sum(axis=-1)
        return (total + margin * self.active) / jnp.maximum(self.active, 1)


class Partners(NamedTuple):
    """One positive and one negative for each anchor, as indices into the batch."""

    positive: Int[Array, "*batch n"]
    negative: Int[Array, "*batch n"]
    valid: Bool[Array, "*batch n"]
    """False for an anchor that lacks either. Its indices are in range, and mean nothing."""


@jax.jit
def pair_masks(labels: Int[Array, "*batch n"]) -> tuple[Array, Array]:
    """Which pairs `[..., n, n]` are two examples of one class, and which are of two classes."""
    rows, columns = labels[..., :, None], labels[..., None, :]
    real, itself = (rows >= 0) & (columns >= 0), jnp.eye(labels.shape[-1], dtype=bool)
    return real & (rows == columns) & ~itself, real & (rows != columns)


def _first_smallest(values: Array) -> tuple[Array, Array]:
    """The index and value of each row's minimum. On a CPU, two minima are faster than an argmin."""
    smallest, count = values.min(axis=-1), values.shape[-1]
    places = jnp.where(values == smallest[..., None], jnp.arange(count), count - 1)
    return places.min(axis=-1), smallest


@jax.jit
def hardest_partners(
    distances: Real[Array, "*batch n n"], labels: Int[Array, "*batch n"]
) -> Partners:
    """Each anchor's farthest positive and nearest negative (Hermans et al., 2017).

    >>> places = jnp.array([0, 1, 5, 7])
    >>> found = hardest_partners(abs(places[:, None] - places), jnp.array([0, 0, 0, 1]))
    >>> found.positive[:3].tolist(), found.valid.tolist()
    ([2, 2, 0], [True, True, True, False])
    """
    distances = jax.lax.stop_gradient(distances).astype(jnp.float32)
    same, different = pair_masks(labels)
    positive, farthest = _first_smallest(jnp.where(same, -distances, jnp.inf))
    negative, nearest = _first_smallest(jnp.where(different, distances, jnp.inf))
    return Partners(positive, negative, (farthest != jnp.inf) & (nearest != jnp.inf))


@jax.jit
def random_partners(key: Array, labels: Int[Array, "*batch n"]) -> Partners:
    """Any positive and any negative for each anchor: the hardest under random distances."""
    return hardest_partners(jax.random.uniform(key, (*labels.shape, labels.shape[-1])), labels)


def _in_blocks(function: Callable[..., Any], *rows: Array) -> Any:
    """`vmap`, but on a CPU over only as many rows at a time as its cache holds."""
    block = _CPU_BLOCK if jax.default_backend() == "cpu" else len(rows[0])
    return jax.lax.map(lambda row: function(*row), rows, batch_size=block)


def _rings(labels: Array) -> tuple[Array, Array]:
    """Links each class into a ring: each example's next classmate, and how many it has."""
    order, places = jnp.argsort(labels), jnp.arange(len(labels))
    ranked = labels[order]
    first = jax.lax.cummax(jnp.where(ranked != jnp.roll(ranked, 1), places, 0))
    sizes = jnp.zeros_like(places).at[first].add(1)[first]
    following = order[first + (places + 1 - first) % sizes]
    rank = jnp.zeros_like(places).at[order].set(places)
    return following[rank], jnp.where(labels >= 0, sizes[rank] - 1, 0)


def _count_within_margin(
    distances: Array, labels: Array, *, margin: Array, semi_hard: bool
) -> MinedTriplets:
    """Each anchor walks from classmate to classmate, and counts the negatives near enough."""
    following, positives = _rings(labels)
    negatives = (labels >= 0).sum() - positives - 1

    def count_row(anchor: Array, row: Array) -> tuple[Array, Array]:
        to_negatives = jnp.where((labels >= 0) & (labels != labels[anchor]), row, jnp.inf)

        def visit(turn: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            positive, weights, active = carry
            to_positive = jnp.where(turn < positives[anchor], row[positive], -jnp.inf)
            chosen = to_negatives < to_positive + margin
            chosen = jnp.float32(chosen & (to_negatives > to_positive) if semi_hard else chosen)
            count = chosen.sum()
            return following[positive], (weights - chosen).at[positive].add(count), active + count

        start = following[anchor], jnp.zeros_like(row), jnp.zeros_like(row[0])
        return jax.lax.fori_loop(0, positives.max(), visit, start)[1:]

    weights, active = _in_blocks(count_row, jnp.arange(len(labels)), distances)
    return MinedTriplets(weights, active.sum(), jnp.float32(positives * negatives).sum())


def _count_hardest(distances: Array, labels: Array, *, margin: Array) -> MinedTriplets:
    anchors = jnp.arange(len(labels))
    positive, negative, valid = hardest_partners(distances, labels)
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
    """The active triplets of a batch, for classes of any sizes, in O(n^2) memory.

    "all" takes every one, "semi_hard" those with d(a, p) < d(a, n) (Schroff et al., 2015), and
    "hard" the hardest of each anchor. No gradient flows through the choice.

    >>> places = jnp.array([0.0, 2.0, 2.5])
    >>> distances = abs(places[:, None] - places)
    >>> mined = mine_triplets(distances, jnp.array([0, 0, 1]), margin=1.0)
    >>> float(mined.active), float(mined.mean_loss(distances, margin=1.0))
    (2.0, 1.5)
    """
    if mining not in MINERS:
        raise UserError(f"unknown mining {mining!r}: use {', '.join(MINERS)}")
    distances, margin = jax.lax.stop_gradient((distances.astype(jnp.float32), jnp.float32(margin)))
    count = partial(_count_within_margin, margin=margin, semi_hard=mining == "semi_hard")
    count = partial(_count_hardest, margin=margin) if mining == "hard" else count
    labels = jnp.broadcast_to(labels, distances.shape[:-1])
    return map_leading_axes(count, distances.shape[:-2], distances, labels)
