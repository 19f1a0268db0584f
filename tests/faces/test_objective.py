import dataclasses
from functools import cache

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from jaxvision import data, faces, ops, training
from jaxvision.config.faces import FacesConfig
from jaxvision.faces.objective import batch_health, make_loss
from jaxvision.faces.recipe import derive
from jaxvision.models.faces.siamese import ClassCentres, PairHead, Whitening
from tests.training.request import request_for


class Linear(nnx.Module):
    """Stands in for the network, which would only make each case slower to compile."""

    def __init__(self, loss):
        rngs = nnx.Rngs(0)
        self.projection = nnx.Linear(8 * 8 * 3, 16, rngs=rngs)
        self.whitening = Whitening(16)
        self.head = ClassCentres(160, 16, rngs=rngs) if loss == "arcface" else PairHead(16)

    def __call__(self, images):
        return ops.l2_normalize(self.projection(images.reshape(len(images), -1) / 128 - 1))


@cache
def settings_and_batch():
    people = data.PeopleSplits("synthetic").read("train")
    _, settings = derive(request_for(FacesConfig(out="unused")), people)
    portraits = data.Portraits(people, lambda source: data.read_image(source, size=(8, 8)))
    # One person on each of four devices, so that no device has a triplet of its own.
    return settings, data.people_batches(portraits, people=4, each=3, seed=0)[0]


def train(loss, devices, steps):
    settings, batch = settings_and_batch()
    settings, optimizer = dataclasses.replace(settings, loss=loss, margin=0.9), optax.sgd(0.01)
    state, history = training.init_state(Linear(loss), optimizer), []
    step = training.make_step(make_loss(settings), optimizer, devices=jax.devices()[:devices])
    for _ in range(steps):
        state, figures = step(state, batch)
        history.append(jax.device_get(figures))
    return jax.device_get((state.params, state.running)), history


@pytest.mark.parametrize("loss", ["semi_hard", "random"])
def test_four_devices_give_the_loss_and_update_of_one(loss):
    one, four = train(loss, 1, steps=2), train(loss, 4, steps=2)
    assert one[1][0]["loss"] > 0 and one[1][0]["gradient_norm"] > 0
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6), one, four)


@pytest.mark.parametrize("loss", ["hard", "contrastive", "pairs"])
def test_the_loss_falls(loss):
    losses = [figures["loss"] for figures in train(loss, 1, steps=100)[1]]
    assert np.mean(losses[-20:]) < 0.85 * np.mean(losses[:5])


def test_the_logged_figures_on_a_worked_example_and_after_a_collapse():
    labels = np.array([0, 0, 1, 1])
    assert batch_health(np.array([[0.0], [1], [2], [4]]), labels, 0.2) == {
        "active_triplets": 3 / 8,
        "positive_distance": 2.5,
        "negative_distance": 7.5,
    }
    assert batch_health(np.array([[1.0, 0]] * 4), labels, 0.2)["negative_distance"] == 0


def test_whitening_shrinks_the_direction_in_which_a_person_varies():
    whitening = Whitening(2)
    for _ in range(500):
        whitening.observe(np.array([[1.0, 5], [-1, 5], [1, -7], [-1, -7]]), np.array([0, 0, 1, 1]))
    ((varying, telling),) = whitening(np.ones((1, 2)))
    assert telling / varying == pytest.approx(np.sqrt(1.05 / 0.05), rel=1e-3)


@pytest.mark.parametrize("kind", ["absolute", "chi_squared"])
def test_the_pair_classifier_learns_which_stored_features_matter(kind):
    rng, same = np.random.default_rng(0), np.arange(600) % 2 == 0
    a, b = rng.random((2, 600, 8))
    b[same, :4] = a[same, :4] + rng.normal(0, 0.02, (300, 4))
    classifier = faces.fit_pair_classifier(a[:400], b[:400], same[:400], kind=kind)
    assert np.mean((classifier(a[400:], b[400:]) > 0.5) == same[400:]) > 0.95
    assert classifier.weights[:4].max() < -2 * np.abs(classifier.weights[4:]).max()
