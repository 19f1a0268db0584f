import json

import jax
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import save_file

from jaxvision import UserError, models, training
from jaxvision.config import YoloConfig
from jaxvision.config.backbones import BACKBONES
from jaxvision.models.backbones import backbone_in, mobilenet, resnet
from jaxvision.run import Run
from tests.models import record_timm
from tests.models.record_pretrained import RECORD


@pytest.mark.parametrize("name", ["mobilenetv3", "resnet50-coco"])
def test_a_backbone_equals_its_original(real_data, name):
    backbone = models.Backbone(name, weights=models.pretrained_weights(name), rngs=nnx.Rngs(0))
    backbone.eval()
    features = jax.jit(lambda model, x: model(x))(backbone, record_timm.picture()[None])
    ours = list(map(record_timm.fingerprint, features))
    np.testing.assert_allclose(ours, json.loads(RECORD.read_text())[name], rtol=1e-4, atol=1e-4)


def first_stage_as_a_file(name, path):
    kind, tensors = BACKBONES[name], {}
    stages = models.Backbone(name, stages=1, rngs=nnx.Rngs(0)).stages
    family = {"resnet": resnet, "mobilenet": mobilenet}[kind.family]
    for layer, conv, norm in family.torch_names(stages, kind.prefix):
        tensors[f"{conv}.weight"] = np.array(layer.kernel[...]).transpose(3, 2, 0, 1).copy()
        for key in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm}.{key}"] = np.ones(layer.kernel.shape[-1], np.float32)
    save_file(tensors, path)
    return path


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "resnet50-coco", "mobilenetv3"])
def test_a_file_of_weights_names_its_backbone(tmp_path, name):
    config = YoloConfig(out=tmp_path / "run", weights=first_stage_as_a_file(name, tmp_path / "w"))
    request = training.Request(config=config, run=Run.for_training(config))
    assert request.choose_backbone("tiny")[0] == name


def test_the_weights_of_no_backbone_are_refused(tmp_path):
    save_file({"other": np.zeros(1)}, tmp_path / "w")
    with pytest.raises(UserError, match="not the safetensors weights of any of resnet18"):
        backbone_in(tmp_path / "w")


def test_a_run_resumes_with_its_own_backbone_unless_another_is_named(tmp_path):
    tmp_path.joinpath("run").mkdir()
    Run.for_training(YoloConfig(out=tmp_path / "run", backbone="resnet18")).save()
    assert Run.for_training(YoloConfig(out=tmp_path / "run")).settings["backbone"] == "resnet18"
    with pytest.raises(UserError, match="backbone was resnet18, now mobilenetv3"):
        Run.for_training(YoloConfig(out=tmp_path / "run", backbone="mobilenetv3"))


def test_a_depthwise_kernel_gets_adam():
    shapes = {"depthwise": (3, 3, 1, 8), "full": (3, 3, 2, 8)}
    rng = np.random.default_rng(0)
    params = {name: np.float32(rng.normal(size=shape)) for name, shape in shapes.items()}
    optimizer = training.default_optimizer(1.0)
    updates, _ = jax.jit(lambda x: optimizer.update(x, optimizer.init(x), x))(params)
    # Adam's first update has the same size everywhere.
    assert np.abs(updates["depthwise"]).std() < 1e-3 < np.abs(updates["full"]).std()
