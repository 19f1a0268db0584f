from functools import partial
from itertools import product

import jax
import numpy as np
import pytest

from jaxvision import UserError, losses, ops
from jaxvision.losses.mining import random_triplets

every_miner = pytest.mark.parametrize("mining", ["all", "semi_hard", "hard"])


def listed_triplets(distances, labels, mining):
    real = np.flatnonzero(labels >= 0)
    for a in real:
        positives = [p for p in real if p != a and labels[p] == labels[a]]
        negatives = [n for n in real if labels[n] != labels[a]]
        if mining == "hard" and positives and negatives:
            positives = [max(positives, key=distances[a].__getitem__)]
            negatives = [min(negatives, key=distances[a].__getitem__)]
        for p, n in product(positives, negatives):
            if mining != "semi_hard" or distances[a, p] < distances[a, n]:
                yield a, p, n


def plain_loss_and_gradient(x, labels, mining, margin):
    distances = np.square(x[:, None] - x).sum(axis=-1)
    values, gradient = [], np.zeros_like(x)
    for a, p, n in listed_triplets(distances, labels, mining):
        if (value := distances[a, p] - distances[a, n] + margin) > 0:
            values.append(value)
            gradient[[a, p, n]] += 2 * np.array([x[n] - x[p], x[p] - x[a], x[a] - x[n]])
    return sum(values) / max(len(values), 1), gradient / max(len(values), 1)


@partial(jax.jit, static_argnums=2)
def loss_and_gradient(x, labels, mining, margin=0.2):
    return jax.value_and_grad(losses.mined_triplet_loss)(x, labels, mining=mining, margin=margin)


@every_miner
@pytest.mark.parametrize("with_ties", [False, True])
def test_mining_equals_the_plain_loops_for_any_mix_of_classes(mining, with_ties):
    rng = np.random.default_rng(0)
    for classes in (2, 3, 6, 15):
        x = rng.integers(3, size=(20, 3)).astype(float) if with_ties else rng.normal(size=(20, 3))
        labels = rng.choice([-1, *rng.integers(1000, size=classes)], size=20)
        expected = plain_loss_and_gradient(x, labels, mining, margin=2.0)
        assert expected[0] > 0
        for found, wanted in zip(loss_and_gradient(x, labels, mining, 2.0), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-5)


@every_miner
def test_the_miner_takes_any_distance(mining):
    rng = np.random.default_rng(1)
    distances, labels = rng.random((12, 12)), rng.integers(3, size=12)
    gaps = [
        distances[a, p] - distances[a, n] for a, p, n in listed_triplets(distances, labels, mining)
    ]
    active = [gap + 0.2 for gap in gaps if gap + 0.2 > 0]
    mined = losses.mine_triplets(distances, labels, mining=mining)
    assert mined.active == len(active)
    assert mined.valid == len(
        list(listed_triplets(distances, labels, mining.replace("semi_", "_")))
    )
    assert mined.mean_loss(distances) == pytest.approx(np.mean(active), rel=1e-5)


@every_miner
def test_leading_axes_and_devices_each_get_their_own_loss(mining):
    rng = np.random.default_rng(2)
    x, labels = rng.normal(size=(4, 2, 10, 3)), rng.integers(3, size=(4, 2, 10))
    batches = zip(x.reshape(8, 10, 3), labels.reshape(8, 10), strict=True)
    expected = [plain_loss_and_gradient(*batch, mining, 0.2)[0] for batch in batches]
    found = jax.pmap(partial(losses.mined_triplet_loss, mining=mining))(x, labels)
    np.testing.assert_allclose(np.ravel(found), expected, atol=1e-5)


@every_miner
def test_padding_may_hold_anything_but_nan_elsewhere_shows(mining):
    x, labels = np.random.default_rng(3).normal(size=(20, 3)), np.arange(20) % 4
    x[0], x[1] = np.nan, 1e30
    assert np.isnan(loss_and_gradient(x, labels, mining, 2.0)[0])
    labels[:2] = -1
    value, gradient = loss_and_gradient(x, labels, mining, 2.0)
    expected = plain_loss_and_gradient(x[2:], labels[2:], mining, 2.0)
    assert value == pytest.approx(expected[0], rel=1e-5)
    np.testing.assert_allclose(gradient, np.pad(expected[1], ((2, 0), (0, 0))), atol=1e-5)


@every_miner
@pytest.mark.parametrize("labels", [[0, 1, 2], [7, 7, 7], [-1, -1, -1]])
def test_a_batch_without_triplets_has_no_loss(mining, labels):
    x, labels = np.arange(6.0).reshape(3, 2), np.array(labels)
    value, gradient = loss_and_gradient(x, labels, mining)
    assert value == 0 and not gradient.any()
    distances = ops.pairwise_squared_distances(x, x)
    assert losses.mine_triplets(distances, labels, mining=mining).valid == 0


def test_collapsed_embeddings_cost_the_margin():
    value, gradient = loss_and_gradient(np.array([[1.0, 0]] * 4), np.array([0, 0, 1, 1]), "hard")
    assert value == pytest.approx(0.2) and np.isfinite(gradient).all()


def test_a_positive_on_its_anchor_has_a_finite_gradient_with_plain_distances():
    loss = jax.value_and_grad(partial(losses.triplet_loss, squared=False), argnums=(0, 1, 2))
    value, gradients = loss(np.zeros(2), np.zeros(2), np.array([0.1, 0]))
    assert value == pytest.approx(0.1)
    np.testing.assert_allclose(gradients, [[1, 0], [0, 0], [-1, 0]], atol=1e-6)


def test_each_triplet_has_its_own_loss():
    anchor, positive, negative = np.zeros((2, 2)), np.array([[1, 1], [1, 0]]), np.array([0, 1.25])
    np.testing.assert_allclose(losses.triplet_loss(anchor, positive, negative), [0.6375, 0])


def test_random_partners_reach_every_positive_and_negative_and_nothing_else():
    labels, keys = np.array([0, 0, 0, 1, 2, -1]), jax.random.split(jax.random.key(0), 50)
    positive, negative, valid = jax.vmap(random_triplets, (0, None))(keys, labels)
    assert set(positive[:, 0].tolist()) == {1, 2} and set(negative[:, 0].tolist()) == {3, 4}
    assert (valid == (labels == 0)).all()


def test_a_batch_of_4096_needs_a_few_square_matrices():
    x, labels = np.zeros((4096, 128), np.float32), np.zeros(4096, np.int32)
    memory = loss_and_gradient.lower(x, labels, "all").compile().memory_analysis()
    assert memory.temp_size_in_bytes < 0.5e9


def test_an_unknown_miner_is_named():
    with pytest.raises(UserError, match="'semihard': use all, semi_hard, hard"):
        losses.mined_triplet_loss(np.eye(2), np.zeros(2, int), mining="semihard")
