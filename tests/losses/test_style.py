import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxvision import losses

rng = np.random.default_rng(0)
FEATURES, OTHER = rng.normal(size=(2, 3, 4, 5))
GRAM = rng.normal(size=(5, 5))  # Not symmetric, which the one-product gradient must allow for.


def places(array):
    return itertools.product(*map(range, array.shape))


def plain_gram(a):
    height, width, channels = a.shape
    gram = np.zeros((channels, channels))
    for (y, x, i), j in itertools.product(places(a), range(channels)):
        gram[i, j] += a[y, x, i] * a[y, x, j] / (height * width)
    return gram


def plain_content(a, target=OTHER):
    return sum((a[place] - target[place]) ** 2 for place in places(a)) / (4 * a.size)


def plain_style(a, target=GRAM):
    gram = plain_gram(a)
    return sum((gram[place] - target[place]) ** 2 for place in places(gram)) / (4 * len(gram) ** 2)


def plain_variation(a):
    down = sum((a[y, x, c] - a[y - 1, x, c]) ** 2 for y, x, c in places(a) if y)
    across = sum((a[y, x, c] - a[y, x - 1, c]) ** 2 for y, x, c in places(a) if x)
    return (down + across) / a.size


def finite_differences(function, a):
    gradient = np.zeros_like(a)
    for place in places(a):
        nudge = np.zeros_like(a)
        nudge[place] = 1e-5
        gradient[place] = (function(a + nudge) - function(a - nudge)) / 2e-5
    return gradient


PAIRS = {
    "gram": (
        lambda a: (losses.gram_matrix(a) * GRAM).sum((-2, -1)),
        lambda a: (plain_gram(a) * GRAM).sum(),
    ),
    "content": (lambda a: losses.content_loss(a, OTHER), plain_content),
    "style": (lambda a: losses.style_loss(a, GRAM), plain_style),
    "layers": (
        lambda a: losses.weighted_style_loss([a, a[..., 1:, :2]], [GRAM, GRAM[:2, :2]], [0.2, 3]),
        lambda a: 0.2 * plain_style(a) + 3 * plain_style(a[:, 1:, :2], GRAM[:2, :2]),
    ),
    "variation": (losses.total_variation, plain_variation),
    "whole": (
        lambda a: losses.style_transfer_loss(
            losses.content_loss(a, OTHER), losses.style_loss(a, GRAM), alpha=10, beta=40
        ),
        lambda a: 10 * plain_content(a) + 40 * plain_style(a),
    ),
}
each_loss = pytest.mark.parametrize(("ours", "plain"), PAIRS.values(), ids=PAIRS)


@each_loss
def test_value_and_gradient_equal_the_plain_loops(ours, plain):
    value, gradient = jax.value_and_grad(ours)(FEATURES)
    assert value == pytest.approx(plain(FEATURES), rel=1e-5)
    np.testing.assert_allclose(gradient, finite_differences(plain, FEATURES), rtol=1e-3, atol=1e-5)


@each_loss
def test_one_value_for_each_image(ours, plain):
    batch = rng.normal(size=(2, 2, *FEATURES.shape))
    expected = [[plain(a) for a in row] for row in batch]
    for mapped in (ours, jax.pmap(jax.vmap(ours))):
        np.testing.assert_allclose(mapped(batch), expected, rtol=1e-4)


@pytest.mark.parametrize(("side", "raw"), [(8, 256), (16, 1024)])
def test_weights_tuned_on_a_preview_hold_at_full_size(side, raw):
    features = np.full((side, side, 1), 2)
    assert losses.gram_matrix(features).item() == 4
    assert losses.gram_matrix(features, normalize=False).item() == raw
    assert losses.content_loss(features, 0 * features) == 1
    stripes = features * (np.arange(side) % 2)[:, None]
    assert losses.total_variation(stripes) == 4 * (side - 1) / side


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.uint8])
def test_narrow_types_are_summed_in_float32(dtype):
    features = jnp.full((33, 31, 2), 200, dtype)
    gram = losses.gram_matrix(features, normalize=False)
    assert gram.dtype == jnp.float32
    np.testing.assert_array_equal(gram, np.full((2, 2), 33 * 31 * 200**2))
    assert losses.content_loss(0 * features, features) == pytest.approx(200**2 / 4)


def test_gradient_in_bfloat16_is_close():
    gradient = jax.grad(losses.style_loss)(jnp.bfloat16(FEATURES), GRAM)
    expected = finite_differences(plain_style, FEATURES)
    np.testing.assert_allclose(np.float32(gradient), expected, atol=0.02 * np.abs(expected).max())


def test_the_gram_matrix_has_the_forward_derivative_and_hessian_of_the_plain_form():
    features, tangent = np.random.default_rng(0).normal(size=(2, 2, 3, 2)).astype(np.float32)

    def derivatives(gram):
        hessian = jax.hessian(lambda x: (gram(x) ** 2).sum())(features)
        return jax.jvp(gram, [features], [tangent])[1], hessian

    plain = jax.jit(derivatives, static_argnums=0)(lambda x: jnp.einsum("hwi,hwj->ij", x, x) / 6)
    for ours, expected in zip(derivatives(losses.gram_matrix), plain, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
