"""Every task on the accelerator's side of each branch. Without one, a CPU stands in for it."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxvision
from benchmarks.generated import photograph, tiny_run
from jaxvision import backend, cli, ops, tasks, training
from jaxvision.exchange import export
from tests.exchange.untrained import write_run
from tests.marks import slow_unless

pytestmark = pytest.mark.usefixtures("accelerator", "adam_for_muon")
IMAGE = photograph(3, (96, 128))
STEPS = 40
# What an accelerator derives for these would keep a CPU busy for minutes.
SMALL = {"proposals": 16, "sampled_regions": 8, "width": 16, "head_width": 16, "shapes": 2}


def lowered_text(function, *arguments):
    traced = jax.jit(function).trace(*arguments)
    return "".join(traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu"))


@pytest.fixture(scope="module", params=slow_unless(tasks.TASKS, "yolo"))
def config(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return cli.parse([*tiny_run(request.param, folder), "--out", str(folder / "run")])


@pytest.fixture(scope="module")
def run(config):
    sizes = {name: size for name, size in SMALL.items() if hasattr(config, name)}
    recipe = jaxvision.recipe(dataclasses.replace(config, **sizes))
    shorter = {"steps_per_epoch": STEPS / config.epochs}
    validation = recipe.validation._replace(cost=STEPS)
    jaxvision.train(dataclasses.replace(recipe, validation=validation, **shorter))
    return config.out


def test_the_default_step_is_in_bfloat16_and_lowers_for_cuda_and_tpu(config, tmp_path):
    derived = {"epochs": None, "batch_size": None, "image_size": None, "out": tmp_path}
    recipe = jaxvision.recipe(dataclasses.replace(config, **derived))
    state, step = training.state_and_step(recipe)
    text = lowered_text(step, state, recipe.batches[0])
    assert any("stablehlo.convolution" in line and "bf16" in line for line in text.splitlines())
    assert "f64" not in text and "lapack" not in text and "callback" not in text


def test_the_loss_falls(run):
    first, *_, last = (row["loss"] for row in training.read_log(run) if row["split"] == "train")
    assert last < 0.97 * first


def test_the_predictor_lowers_and_gives_what_float32_does(run):
    predictor = jaxvision.load(run)
    batch = jax.tree.map(lambda x: x[None], predictor.prepare(IMAGE).inputs)
    assert "bf16" in lowered_text(predictor.function, predictor.weights, batch, predictor.options())
    options = {"score_threshold": 0} if hasattr(predictor, "classes") else {}
    found = predictor(IMAGE, **options)
    with backend.portable(True):
        exact = predictor(IMAGE, **options)
    if hasattr(found, "boxes"):
        np.testing.assert_allclose(found.scores[:3], exact.scores[:3], rtol=0.05)
        assert ops.box_iou(found.boxes[:5], exact.boxes).max(axis=1).mean() > 0.8
    else:
        found, exact = (np.float32(getattr(x, "points", x)) for x in (found, exact))
        assert 0 < np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)


def test_an_export_is_the_same_from_any_machine(tmp_path, monkeypatch):
    write_run("faster-rcnn", run := tmp_path / "run")
    texts = []
    for platform in ("gpu", "cpu"):
        monkeypatch.setattr(backend, "platform", lambda platform=platform: platform)
        jax.clear_caches()
        export(run, path := tmp_path / "model.stablehlo")
        module = jax.export.deserialize(bytearray(path.read_bytes())).mlir_module()
        texts.append([line.partition(" loc(")[0] for line in module.splitlines() if "%" in line])
    assert texts[0] == texts[1]
    products = [line for line in texts[0] if "convolution" in line or "dot_general" in line]
    assert products and all("HIGHEST" in line and "bf16" not in line for line in products)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yunet", "sface", "detr-resnet50"])
def test_a_pretrained_model_lowers_and_gives_what_float32_does(name, real_data):
    image = min((real_data / "lfw_photos" / "people").glob("*/*.jpg"))
    predictor = jaxvision.load(name, image_size=128 if name == "detr-resnet50" else None)
    batch = jax.tree.map(lambda x: x[None], predictor.example((250, 250)))
    text = lowered_text(predictor.function, predictor.weights, batch, predictor.options())
    assert "f64" not in text and "lapack" not in text and "callback" not in text
    found = predictor(image)
    with backend.portable(True):
        exact = predictor(image)
    if name == "sface":  # A gallery that a CPU made must match on a GPU.
        assert found @ exact > 0.99
    else:
        assert ops.box_iou(found.boxes[:1], exact.boxes).max() > 0.9
