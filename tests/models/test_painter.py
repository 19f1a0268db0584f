import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxvision.models.style import Painter, enlarging_convolve

paint = jax.jit(lambda model, images: model(images))


def painter(dtype=None):
    return Painter(4, 1, dtype=dtype, rngs=nnx.Rngs(0))


@pytest.mark.parametrize("shape", [(1, 1), (23, 34)])
def test_any_size_comes_back_as_it_went_in(shape):
    images = np.random.default_rng(0).integers(256, size=(1, *shape, 3), dtype=np.uint8)
    pictures = paint(painter(), images)
    assert pictures.shape == images.shape
    assert 0 < pictures.min() <= pictures.max() < 255


def test_a_flat_area_stays_flat_up_to_the_border():
    """Zero padding would show as a frame, and a transposed convolution as a checkerboard."""
    images = np.full((1, 48, 128, 3), 200, np.uint8)
    images[:, :, 96:] = 30
    flat = np.asarray(paint(painter(), images))[0, :, :48]
    assert np.ptp(flat, axis=(0, 1)).max() < 0.01


def test_bfloat16_paints_nearly_the_same():
    images = np.random.default_rng(0).integers(256, size=(1, 23, 34, 3), dtype=np.uint8)
    difference = paint(painter(jnp.bfloat16), images) - paint(painter(), images)
    assert 0 < np.abs(difference).mean() < 2


def test_enlarging_equals_repeating_each_pixel_and_convolving():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 4, 5, 3)), rng.normal(size=(3, 3, 3, 2))
    large = np.pad(x.repeat(2, 1).repeat(2, 2), ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")
    plain = sum(large[:, i : i + 8, j : j + 10] @ kernel[i, j] for i, j in np.ndindex(3, 3))
    np.testing.assert_allclose(jax.jit(enlarging_convolve)(x, kernel), plain, atol=1e-5)
