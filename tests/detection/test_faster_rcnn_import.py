"""Imported weights against what torchvision detected with the same ones."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

import jaxvision
from jaxvision import data
from jaxvision.config.detection import FasterRcnnConfig
from jaxvision.detection.rcnn import importing
from jaxvision.detection.rcnn.predictor import RcnnSpec, Rescaling
from jaxvision.errors import UserError
from jaxvision.exchange import import_weights
from jaxvision.models.detection import rcnn_weights
from jaxvision.run import Run
from tests.detection import record_faster_rcnn as peer

RECORD = json.loads(peer.RECORD.read_text())


@pytest.fixture(scope="module")
def tensors():
    return peer.weights(RECORD["layers"], RECORD["class_bias"])


@pytest.fixture(scope="module")
def run(tensors, tmp_path_factory):
    """From a file with the names of the published one. The record was made with today's."""
    folder = tmp_path_factory.mktemp("imported")
    old = {re.sub(r"(blocks\.\d|conv)(\.0)+\.", r"\1.", name): x for name, x in tensors.items()}
    assert {"rpn.head.conv.bias", "backbone.fpn.inner_blocks.0.weight"} < old.keys()
    save_file(old, folder / "coco.safetensors")
    import_weights(folder / "coco.safetensors", folder / "run")
    return folder / "run"


def test_it_detects_what_torchvision_does(run):
    detector = jaxvision.load(run)
    found = detector(peer.picture(), score_threshold=0)
    named = np.array(RECORD["names"]) != "N/A"
    count = named.sum()
    assert 50 < count < 100 == len(found.boxes)
    names, boxes, scores = (np.array(RECORD[key])[named] for key in ("names", "boxes", "scores"))
    np.testing.assert_allclose(found.scores[:count], scores, atol=1e-4)
    # Rounding decides the order of nearly equal scores.
    same = np.abs(boxes[:, None] - found.boxes).max(axis=-1) < 0.1
    same &= np.abs(scores[:, None] - found.scores) < 1e-4
    same &= names[:, None] == np.array(detector.classes)[found.labels]
    assert same.any(axis=1).all()
    assert len(detector.classes) == 80


def test_images_take_torchvisions_size_and_a_sliver_keeps_a_row():
    assert [Rescaling(n, (800, 1333)).scaled.tolist() for n in peer.SIZES] == RECORD["resized"]
    assert Rescaling((1, 4000), (800, 1333)).paint(np.ones((1, 4000, 3))).shape == (32, 1344, 3)


def test_fine_tuning_keeps_the_network_and_the_classes_of_the_same_name(run, tmp_path, tensors):
    config, scenes = FasterRcnnConfig(out=tmp_path, init=run), data.load("synthetic")[:8]
    recipe = jaxvision.recipe(config, data=scenes)
    spec, rate = recipe.spec, recipe.training.learning_rate
    assert (spec.keeps_shape, spec.unnamed_classes, rate, len(recipe.frozen)) == (False, 0, 3e-4, 4)
    assert spec.anchors == Run.open(run).read("network", RcnnSpec).anchors
    stored, biases = tensors[f"{peer.CLASSIFIER}.bias"], recipe.model.head.classifier.bias[...]
    # COCO's ids: 0 is the background, 3 a car and 4 a motorcycle. It has no pedestrian.
    assert spec.classes == ("pedestrian", "car", "motorcycle")
    assert biases.tolist() == [stored[0], 0, stored[3], stored[4]]


def test_a_model_of_ones_own_needs_its_names_and_has_the_usual_epsilon(tensors):
    rows = {"cls_score": 3, "predictor.bbox_pred": 12}
    own = {n: x[: next((rows[k] for k in rows if k in n), None)] for n, x in tensors.items()}
    for names in (None, ["cat"], ["cat", "cat"]):
        with pytest.raises(UserError, match="--classes must give 2 different names"):
            importing.convert(own, names)
    own["backbone.body.bn1.num_batches_tracked"] = np.zeros((), int)
    spec, model, _ = importing.convert(own, ["cat", "dog"])
    assert spec.classes == ("cat", "dog")
    scale, shift, mean, variance = (
        own[f"backbone.body.bn1.{key}"] for key in ("weight", "bias", "running_mean", "running_var")
    )
    folded = model.backbone.stages[0].layers[0].conv.bias[...]
    np.testing.assert_allclose(folded, shift - mean * scale / np.sqrt(variance + 1e-5), atol=1e-6)
    deltas = own["roi_heads.box_predictor.bbox_pred.bias"]
    np.testing.assert_array_equal(model.head.regressor.bias[...], deltas[4:])
    np.testing.assert_array_equal(model.rpn.hidden.bias[...], own["rpn.head.conv.0.0.bias"])


def test_a_frozen_backbone_with_a_dead_channel_has_the_usual_epsilon(tensors):
    name = "backbone.body.layer1.0.bn1.running_var"
    dead = tensors | {name: np.float32([5.6e-45, *tensors[name][1:]])}
    assert [rcnn_weights._epsilon(each) for each in (tensors, dead)] == [0, 1e-5]


def test_relatives_are_refused(tensors):
    with pytest.raises(UserError, match=r"layer3\.6\.conv1\.weight is no part of ResNet-50"):
        importing.convert(tensors | {"backbone.body.layer3.6.conv1.weight": np.ones(1)}, None)
    with pytest.raises(UserError, match="_v2"):
        importing.convert({n: x for n, x in tensors.items() if "fc6" not in n}, None)
