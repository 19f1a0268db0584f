import jax
import numpy as np
import pytest

from jaxvision.models.kernels.convolution import convolve


def plain(x, kernel, stride, padded):
    padding, layout = (
        [(padded * ((n - 1) // 2),) * 2 for n in kernel.shape[:2]],
        ("NHWC", "HWIO", "NHWC"),
    )
    options = {"dimension_numbers": layout, "feature_group_count": x.shape[-1] // kernel.shape[2]}
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, **options)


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
        ((4, 4), (2, 2), 2, True),
        ((12, 10), (3, 3), 2, False),
        ((11, 13), (2, 4), 3, False),
        ((4, 4), (4, 4), 1, False),
    ],
)
def test_value_and_derivatives_are_those_of_the_plain_convolution(size, taps, stride, padded):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, *size, 3)), rng.normal(size=(*taps, 3, 5))

    @jax.jit(static_argnums=0)
    def with_gradients(function, x, kernel):
        y, backward = jax.vjp(function, x, kernel)
        return y, *backward(y), jax.jvp(function, (x, kernel), (x**2, kernel**2))[1]

    found = with_gradients(lambda x, kernel: convolve(x, kernel, stride, padded=padded), x, kernel)
    reference = with_gradients(lambda x, kernel: plain(x, kernel, stride, padded), x, kernel)
    for ours, expected in zip(found, reference, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("padded", [True, False])
def test_a_wide_layer_that_does_not_train_takes_winograd_and_gives_the_same(padded):
    rng = np.random.default_rng(0)
    x, kernel = rng.random((1, 17, 19, 64), "f"), rng.random((3, 3, 64, 5), "f")
    fast = jax.jit(lambda x, kernel: convolve(x, kernel, padded=padded))
    np.testing.assert_allclose(fast(x, kernel), plain(x, kernel, 1, padded), rtol=1e-4)
    toward_a_later_layer = jax.jit(jax.grad(lambda w, x: (w * fast(x, kernel)).sum()))
    assert "convolution" not in toward_a_later_layer.lower(1.0, x).as_text()


def test_a_depthwise_convolution_has_the_plain_gradients_for_a_batch_of_any_size():
    rng = np.random.default_rng(0)
    x, kernel = rng.random((2, 7, 6, 4), "f"), rng.random((5, 3, 1, 4), "f")
    any_batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), 7, 6, 4), x.dtype)

    def gradients(function):
        return jax.jit(jax.grad(lambda *arrays: (function(*arrays) ** 2).sum(), (0, 1)))

    ours = jax.export.export(gradients(lambda x, kernel: convolve(x, kernel, 2)))(any_batch, kernel)
    reference = gradients(lambda x, kernel: plain(x, kernel, 2, True))(x, kernel)
    for found, expected in zip(ours.call(x, kernel), reference, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_gradient_under_shard_map_is_that_of_the_whole_batch():
    rng = np.random.default_rng(0)
    x, kernel = rng.random((4, 5, 6, 3), "f"), rng.random((3, 3, 3, 2), "f")
    mesh, across = jax.sharding.Mesh(jax.devices(), "batch"), jax.P("batch")

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=(jax.P(), across), out_specs=jax.P())
    def gradient(kernel, x):
        return jax.grad(lambda kernel: jax.lax.psum(convolve(x, kernel).sum(), "batch"))(kernel)

    expected = jax.grad(lambda kernel: plain(x, kernel, 1, True).sum())(kernel)
    np.testing.assert_allclose(gradient(kernel, x), expected, rtol=1e-5)
