import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from jaxvision import UserError
from jaxvision.models import vgg
from jaxvision.models.kernels.pooling import max_pool_2x2
from jaxvision.models.vgg import load_vgg

IMAGES = np.random.default_rng(0).integers(256, size=(1, 37, 50, 3), dtype=np.uint8)
# Recorded from torchvision's VGG-16 on IMAGES: the shape, the mean, and the sum times cos(index).
FROM_PYTORCH = {
    "relu1_1": ((1, 37, 50, 64), 0.618998, -180.746),
    "relu2_1": ((1, 18, 25, 128), 1.919489, -66.628),
    "relu3_1": ((1, 9, 12, 256), 3.861445, -117.253),
    "relu4_2": ((1, 4, 6, 512), 1.306263, -177.812),
    "relu5_3": ((1, 2, 3, 512), 0.168778, -11.515),
}
TORCHVISION_INDICES = {
    "vgg16": [0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28],
    "vgg19": [0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34],
}

features_of = jax.jit(lambda network, images, names: network(images, names), static_argnums=2)


def test_features_equal_pytorchs(real_data):
    features = features_of(load_vgg("vgg16", FROM_PYTORCH), IMAGES, tuple(FROM_PYTORCH))
    for name, (shape, mean, projection) in FROM_PYTORCH.items():
        ours = np.float64(features[name])
        assert ours.shape == shape
        assert ours.mean() == pytest.approx(mean, abs=1e-5)
        assert ours.ravel() @ np.cos(np.arange(ours.size)) == pytest.approx(projection, abs=0.02)


@pytest.mark.parametrize("name", TORCHVISION_INDICES)
def test_each_layer_gets_the_tensors_that_torchvision_gives_it(name, tmp_path, monkeypatch):
    monkeypatch.setitem(vgg.LAYOUTS, name, vgg.LAYOUTS[name]._replace(widths=(3,) * 5))
    tensors = {}
    for index in TORCHVISION_INDICES[name]:
        tensors[f"features.{index}.weight"] = np.zeros((3, 3, 3, 3), np.float32)
        tensors[f"features.{index}.bias"] = np.full(3, index, np.float32)
    save_file(tensors, tmp_path / "vgg.safetensors")
    last = {"vgg16": "relu5_3", "vgg19": "relu5_4"}[name]
    network = load_vgg(name, [last], weights=tmp_path / "vgg.safetensors")
    assert [conv.bias[0] for conv in network.convs] == TORCHVISION_INDICES[name]


def test_only_the_layers_that_are_needed_are_built_and_run():
    network = load_vgg("tiny", ["relu1_1", "relu3_1"])
    assert [layer.name for layer in network.layers] == ["relu1_1", "relu2_1", "relu3_1"]
    assert "reduce_max" not in str(jax.make_jaxpr(lambda x: network(x, ["relu1_1"]))(IMAGES))
    assert "reduce_max" in str(jax.make_jaxpr(lambda x: network(x, ["relu2_1"]))(IMAGES))


def test_an_unknown_layer_is_refused_before_any_download():
    with pytest.raises(UserError, match=r"vgg16 has no layer 'relu3_4': use relu1_1, .*relu5_3"):
        load_vgg("vgg16", ["relu3_4"])


def test_the_accelerators_plain_bfloat16_agrees_with_winograd_in_float32():
    @jax.jit
    def value_and_gradient(network):
        def energy(images):
            return (jnp.float32(network(images, ["relu4_2"])["relu4_2"]) ** 2).mean()

        return jax.value_and_grad(energy)(np.float32(IMAGES))

    (value, gradient), (rough_value, rough_gradient) = (
        value_and_gradient(load_vgg("tiny", ["relu4_2"], dtype=dtype))
        for dtype in (jnp.float32, jnp.bfloat16)
    )
    np.testing.assert_allclose(rough_value, value, rtol=0.02)
    assert np.corrcoef(gradient.ravel(), rough_gradient.ravel())[0, 1] > 0.95


def test_pooling_passes_its_gradient_to_the_first_largest_of_each_square():
    rng = np.random.default_rng(0)
    x, cotangent = np.float32(rng.integers(3, size=(1, 5, 7, 2))), rng.random((1, 2, 3, 2), "f")
    expected = np.zeros_like(x)
    for row, column, channel in np.ndindex(2, 3, 2):
        square = np.s_[0, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2, channel]
        expected[square][divmod(x[square].argmax(), 2)] = cotangent[0, row, column, channel]
    np.testing.assert_array_equal(jax.vjp(max_pool_2x2, x)[1](cotangent)[0], expected)
