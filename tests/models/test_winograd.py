import jax
import numpy as np
import pytest

from jaxvision.models.kernels import winograd
from jaxvision.models.kernels.convolution import convolve


@pytest.mark.parametrize("shape", [(1, 8, 12), (2, 7, 5), (3, 1, 1), (1, 70, 61)])
def test_value_and_input_gradient_equal_the_direct_convolution(shape):
    rng = np.random.default_rng(0)
    x, cotangent = (rng.standard_normal((*shape, channels), np.float32) for channels in (5, 7))
    kernel = rng.standard_normal((3, 3, 5, 7), np.float32)

    @jax.jit(static_argnums=0)
    def both_ways(function, kernel):
        y, backward = jax.vjp(lambda x: function(x, kernel), x)
        return y, *backward(cotangent)

    fast = both_ways(winograd.convolve, winograd.transform_kernel(kernel))
    for ours, direct in zip(fast, both_ways(convolve, kernel), strict=True):
        np.testing.assert_allclose(ours, direct, atol=3e-4)
