import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import save_file

from jaxvision import UserError, models
from jaxvision.models.backbones import BACKBONES, STRIDES
from tests.models.record_timm import RECORD, fingerprint, picture


def forward(model, images):
    return nnx.jit(lambda model, images: model(images))(model, images)


@pytest.mark.parametrize(("name", "frozen"), [("resnet18", 0), ("resnet18", 4), ("resnet50", 2)])
def test_resnets_equal_timm(real_data, name, frozen):
    weights = models.pretrained_weights(name)
    backbone = models.Backbone(name, weights=weights, frozen_stages=frozen, rngs=nnx.Rngs(0))
    backbone.eval()
    ours = list(map(fingerprint, forward(backbone, picture()[None])))
    np.testing.assert_allclose(ours, json.loads(RECORD.read_text())[name], rtol=1e-4, atol=1e-4)


def test_other_weights_are_refused_by_name(tmp_path):
    save_file({"other": np.zeros(1)}, tmp_path / "w.safetensors")
    with pytest.raises(UserError, match=r"w\.safetensors: .*conv1\.weight"):
        models.Backbone("resnet18", stages=1, weights=tmp_path / "w.safetensors", rngs=nnx.Rngs(0))


@pytest.mark.parametrize("name", sorted(BACKBONES.keys() - {"mobilenetv3"}))  # Its are timed.
def test_the_table_of_costs_is_true(name):
    from jaxvision.models.layers import ConvNorm

    backbone = models.Backbone(name, rngs=nnx.Rngs(0))
    for stage, stride, cost in zip(backbone.stages, STRIDES, BACKBONES[name].costs, strict=True):
        kernels = [m.kernel.size for _, m in nnx.iter_modules(stage) if isinstance(m, ConvNorm)]
        # A layer that runs before the stage's stride costs more than its size says.
        assert sum(kernels) / stride**2 <= cost <= 1.2 * sum(kernels) / stride**2


def small_yolo(dtype=None):
    rngs, anchors = nnx.Rngs(0), np.arange(1, 13).reshape(3, 2, 2) * 5
    backbone = models.Backbone("tiny", dtype=dtype, rngs=rngs)
    return models.Yolo(backbone, 4, anchors, (8, 16, 32), width=16, depth=1, rngs=rngs)


IMAGES = np.random.default_rng(0).integers(0, 256, (2, 64, 96, 3), np.uint8)


def test_an_untrained_yolo_predicts_its_anchors_at_every_scale():
    model = small_yolo()
    boxes, scores, _ = model.decode(IMAGES, forward(model, IMAGES))
    slots = model.grid(IMAGES).slots()
    assert boxes.shape == (2, 2 * (8 * 12 + 4 * 6 + 2 * 3), 4)
    np.testing.assert_allclose(boxes[0, :, 2:] - boxes[0, :, :2], slots.anchor, rtol=0.35)
    midpoints = (boxes[0, :, 2:] + boxes[0, :, :2]) / 2
    np.testing.assert_allclose(midpoints / slots.cell_size, slots.cell + 0.5, atol=0.4)
    assert scores.max() < 0.01


def test_freezing_and_bfloat16_keep_the_outputs():
    model, half = small_yolo(), small_yolo(jnp.bfloat16)
    np.testing.assert_allclose(
        forward(half, IMAGES)[..., 0], forward(model, IMAGES)[..., 0], atol=0.05
    )
    assert {x.dtype for x in jax.tree.leaves(nnx.state(half))} == {np.dtype("float32")}
    model.eval()
    before = forward(model, IMAGES)
    models.freeze(model)
    np.testing.assert_allclose(forward(model, IMAGES), before, atol=1e-4)
    assert not nnx.state(model, nnx.BatchStat)


def test_a_pyramid_without_batch_norm_freezes_too():
    pyramid = models.FeaturePyramid((4, 4), (8,), width=4, normalized=False, rngs=nnx.Rngs(0))
    assert nnx.state(pyramid, nnx.Param)
    models.freeze(pyramid)
    assert not nnx.state(pyramid, nnx.Param)
