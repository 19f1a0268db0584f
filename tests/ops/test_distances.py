import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxvision import ops


def plain_distances(a, b):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    return np.square(a[..., :, None, :] - b[..., None, :, :]).sum(axis=-1)


@pytest.mark.parametrize("transform", [lambda f: f, jax.vmap, jax.pmap])
def test_pairwise_distances_equal_the_differences_under_any_transform(transform):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(4, 2, 95, 8)), rng.normal(size=(4, 2, 93, 8))
    found = transform(ops.pairwise_squared_distances)(a, b)
    np.testing.assert_allclose(found, plain_distances(a, b), atol=1e-4)


def test_a_cluster_far_from_the_origin_keeps_its_distances():
    points = (1000 + np.random.default_rng(0).normal(0, 0.01, (90, 16))).astype(np.float32)
    found = ops.pairwise_squared_distances(points, points)
    np.testing.assert_allclose(found, plain_distances(points, points), atol=1e-7)
    assert found.min() >= 0


@pytest.mark.parametrize("first", [1000, -1e6, np.nan])
@pytest.mark.parametrize("shape", [(3, 2), (100, 32)], ids=["differences", "product"])
def test_near_points_keep_their_distances_when_the_first_is_far_away(shape, first):
    points = np.float32(5 + np.random.default_rng(0).normal(0, 0.001, shape))
    points[0] = first
    distances = ops.pairwise_squared_distances(points, points)
    np.testing.assert_allclose(distances, plain_distances(points, points), rtol=1e-4, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.uint8])
def test_narrow_types_are_computed_in_float32(dtype):
    a, b = np.zeros((1, 4), dtype), np.full((1, 4), 192, dtype)
    assert ops.pairwise_squared_distances(a, b).tolist() == [[4 * 192**2]]
    assert ops.l2_normalize(b).tolist() == [[0.5] * 4]


def test_an_empty_side_gives_an_empty_matrix():
    assert ops.pairwise_squared_distances(np.ones((3, 2)), np.ones((0, 2))).shape == (3, 0)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_normalising_works_at_any_scale(scale):
    np.testing.assert_allclose(ops.l2_normalize(np.array([3, -4]) * scale), [0.6, -0.8], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-15, 1e-9, 1, 1e9, 1e15])
def test_normalising_has_the_true_gradient_and_a_finite_one_at_zero(scale):
    jacobian = jax.jacobian(ops.l2_normalize)
    expected = (np.eye(2) - np.outer([0.6, 0.8], [0.6, 0.8])) / 5
    np.testing.assert_allclose(scale * jacobian(scale * np.array([3.0, 4.0])), expected, atol=1e-6)
    assert np.isfinite(jacobian(np.zeros(2))).all()
