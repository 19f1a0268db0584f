import jax
import numpy as np
import pytest

from jaxvision.models.convolution import convolve


@pytest.mark.parametrize(
    ("size", "taps", "stride", "padded"),
    [
        ((1, 2), (3, 3), 1, True),
        ((4, 3), (3, 3), 2, True),
        ((6, 5), (3, 3), 1, True),
        ((3, 5), (1, 7), 1, True),
        ((7, 8), (3, 3), 2, True),
        ((13, 16), (7, 7), 4, True),
        ((6, 7), (1, 1), 2, True),
        ((12, 10), (3, 3), 2, False),
        ((11, 13), (2, 4), 3, False),
        ((4, 4), (4, 4), 1, False),
    ],
)
def test_value_and_both_gradients_are_those_of_the_plain_convolution(size, taps, stride, padded):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, *size, 3)), rng.normal(size=(*taps, 3, 5))
    padding, layout = [(padded * (n // 2),) * 2 for n in taps], ("NHWC", "HWIO", "NHWC")

    def plain(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)

    @jax.jit(static_argnums=0)
    def with_gradients(function, x, kernel):
        y, backward = jax.vjp(function, x, kernel)
        return y, *backward(y)

    found = with_gradients(lambda x, kernel: convolve(x, kernel, stride, padded=padded), x, kernel)
    for ours, expected in zip(found, with_gradients(plain, x, kernel), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-3)
