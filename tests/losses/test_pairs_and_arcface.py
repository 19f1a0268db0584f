import jax
import numpy as np
import pytest

from jaxvision import losses


def test_contrastive_loss_pulls_same_pairs_and_pushes_only_near_different_ones():
    b, same = np.array([[0.3, 0.4], [0.3, 0.4], [3, 4], [0, 0]]), np.array([1, 0, 0, 0])
    found = losses.contrastive_loss(np.zeros(2), b, same, margin=2.0)
    np.testing.assert_allclose(found, [0.125, 1.125, 0, 2], rtol=1e-6)
    assert np.isfinite(jax.jacobian(losses.contrastive_loss)(np.zeros(2), b, same)).all()


@pytest.mark.parametrize(("kind", "logit"), [("absolute", -1.0), ("chi_squared", 0.0)])
def test_the_pair_classifier_is_logistic_in_the_difference(kind, logit):
    a, b, weights = np.array([[3.0, 0], [1, 0], [-1, 5]])
    loss = lambda a: losses.pair_classifier_loss(  # noqa: E731
        a, b, np.array([True, False]), weights, 1.0, kind=kind
    )
    np.testing.assert_allclose(loss(a), np.log1p(np.exp([-logit, logit])), rtol=1e-6)
    assert np.isfinite(jax.jacobian(loss)(a)).all()


def test_arcface_equals_the_papers_formula_in_angles():
    rng = np.random.default_rng(0)
    x, centres = rng.normal(size=(2, 6, 16)), rng.normal(size=(5, 16))
    labels = rng.integers(5, size=(2, 6))
    lengths = np.linalg.norm(x, axis=-1, keepdims=True) * np.linalg.norm(centres, axis=-1)
    own = labels[..., None] == np.arange(5)
    logits = 64 * np.cos(np.arccos(x @ centres.T / lengths) + 0.5 * own)
    expected = np.log(np.exp(logits).sum(axis=-1)) - (logits * own).sum(axis=-1)
    np.testing.assert_allclose(losses.arcface_loss(x, labels, centres), expected, atol=1e-4)


def test_arcface_grows_all_the_way_round_with_finite_gradients():
    angles = np.linspace(0, np.pi, 30)
    x = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    loss = jax.value_and_grad(lambda x: losses.arcface_loss(x, 0, np.eye(3)[::2], scale=4.0))
    values, gradients = jax.vmap(loss)(x)
    assert (np.diff(values) > 0).all() and np.isfinite(gradients).all()


def test_arcface_ignores_padding():
    x, labels = np.array([[1, 1], [np.nan, 0]]), np.array([0, -1])
    assert losses.arcface_loss(x, labels, np.eye(2))[1] == 0
    assert np.isfinite(jax.jacobian(losses.arcface_loss, 2)(x, labels, np.eye(2))).all()
