"""Every predictor: what it compiles, and its exported files, run without jaxvision."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxvision
from jaxvision import data, exchange
from jaxvision.data.io.outputs import write_image
from jaxvision.exchange.exporting import FORMATS
from jaxvision.tasks import TASKS
from tests.exchange.untrained import CLASSES, FIGURES, SPECS
from tests.marks import slow_unless

SIZE = (45, 70)
CASES = [(task, format) for task in SPECS for format in FORMATS]


def picture(number=0):
    noise = np.random.default_rng(0).integers(0, 40, (*SIZE, 3), np.uint8)
    return data.read_image(data.load("synthetic", "test")[number].image, size=SIZE) // 4 * 3 + noise


@pytest.fixture(scope="module")
def predictors(runs):
    return {task: jaxvision.load(runs(task)) for task in SPECS}


@pytest.fixture(scope="module")
def exported(runs, predictors, tmp_path_factory):
    """The folder of each model, and of its outputs for a batch that ends in the image."""
    folder = tmp_path_factory.mktemp("exported")
    paths = [folder / f"{task}.{format}" for task, format in CASES]
    for path in paths:
        size, prepare = 1 if path.stem == "yolo" else 2, predictors[path.stem].prepare
        names = exchange.export(runs(path.stem), path, batch_size=size, picture_size=SIZE)["inputs"]
        rows = [jax.tree.leaves(prepare(picture(number)).inputs) for number in (1, 0)[-size:]]
        np.savez(f"{path}.in.npz", **dict(zip(names, zip(*rows, strict=True), strict=True)))
    subprocess.run([sys.executable, Path(__file__).with_name("outside.py"), *paths], check=True)
    return folder


@pytest.mark.parametrize(("task", "format"), CASES)
def test_the_file_gives_what_the_predictor_does(exported, predictors, task, format):
    path, predictor = exported / f"{task}.{format}", predictors[task]
    outputs = {name: rows[-1] for name, rows in np.load(f"{path}.out.npz").items()}
    described = json.loads(Path(f"{path}.json").read_text())["outputs"]
    assert {n: x["shape"][1:] for n, x in described.items()} == {
        name: list(x.shape) for name, x in outputs.items()
    }
    inputs, context = predictor.prepare(picture())
    batch = jax.tree.map(lambda x: x[None], inputs)
    form = jax.tree.structure(predictor.program(predictor.weights, batch, predictor.options()))
    result = predictor.finish(form.unflatten([outputs[name] for name in described]), context)
    for ours, theirs in zip(*map(jax.tree.leaves, (predictor(picture()), result)), strict=True):
        assert np.size(ours) > 0
        levels = 1 if np.asarray(ours).dtype == np.uint8 else 1e-4
        np.testing.assert_allclose(np.float32(theirs), ours, rtol=1e-3, atol=levels)


@pytest.mark.parametrize("task", slow_unless(TASKS, "yolo", "faces", "style"))
def test_after_an_image_and_a_list_nothing_compiles(predictors, task, compilations):
    predictor, names = predictors[task], predictors[task].options()
    predictor(picture())
    predictor([picture()] * 2)
    compilations.clear()
    # These two follow the image: style its size, and an imported detector its proportions.
    sizes = {"style": [SIZE], "faster-rcnn": [(90, 140), (450, 700)]}
    sizes = sizes.get(task, [(1, 1), (300, 41), (64, 96)])
    pictures = [data.read_image(picture(n), size=size) for n, size in enumerate(sizes)]
    # From a threshold of 0 to one of 1, a detector goes from many boxes to none.
    for length, threshold in [(1, 0), (3, 0.3), (predictor.batch_size + 2, 1)]:
        predictor((pictures * length)[-length:], **dict.fromkeys(names, threshold))
    assert compilations == []


def test_style_compiles_once_for_each_size(predictors, compilations):
    predictors["style"]([picture()[:8, :8]] * 3)
    assert len(compilations) == 1


def test_every_task_can_be_exported():
    assert SPECS.keys() == TASKS.keys()


@pytest.mark.parametrize("task", SPECS)
def test_stablehlo_holds_nothing_of_one_platform(exported, task):
    model = jax.export.deserialize(bytearray((exported / f"{task}.stablehlo").read_bytes()))
    assert set(model.platforms) == {"cpu", "cuda", "rocm", "tpu"}
    assert "custom_call" not in model.mlir_module()


def test_the_description_has_the_classes_and_thresholds(exported):
    yolo, faces = (json.loads((exported / f"{t}.onnx.json").read_text()) for t in ("yolo", "faces"))
    assert yolo["inputs"] == {"images": {"dtype": "uint8", "shape": [1, 64, 96, 3]}}
    assert (yolo["classes"], yolo["score_threshold"]) == (CLASSES, FIGURES["score_threshold"])
    assert (faces["threshold"], list(faces["outputs"])) == (FIGURES["threshold"], ["embeddings"])


def test_the_manuals_example_finds_what_the_predictor_does(
    exported, predictors, tmp_path, monkeypatch
):
    manual = (Path(__file__).parents[2] / "docs/exchange.md").read_text()
    monkeypatch.chdir(tmp_path)
    for suffix in ("onnx", "onnx.json", "stablehlo"):
        Path(f"model.{suffix}").symlink_to(exported / f"yolo.{suffix}")
    write_image(Path("photo.jpg"), picture())
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), example := {})
    found = predictors["yolo"]("photo.jpg")
    np.testing.assert_allclose(example["boxes"].clip(0, SIZE[::-1] * 2), found.boxes, atol=0.01)
    assert example["names"] == [CLASSES[label] for label in found.labels] != []
    np.testing.assert_array_equal(example["outputs"]["labels"], example["labels"])


def test_the_command_fixes_the_batch_and_the_threshold(runs, command):
    assert command("export", runs("yolo"), "--batch-size", 2, "--score-threshold", 0.4)[0] == 0
    described = json.loads((runs("yolo") / "export/model.stablehlo.json").read_text())
    assert (described["outputs"]["boxes"]["shape"][0], described["score_threshold"]) == (2, 0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "config.json"], "config.json: name a file that ends in .stablehlo or .onnx"),
        (["--out", "a.stablehlo", "--format", "onnx"], "must end in .onnx"),
        (["--batch-size", "0"], "--batch-size must be above 0"),
        (["--score-threshold", "0.5"], "this run has no --score-threshold"),
        (["--format", "onnx"], "ONNX needs the `onnx` extra"),
    ],
)
def test_a_mistake_gets_one_line(runs, command, monkeypatch, arguments, message):
    monkeypatch.delitem(sys.modules, "jaxvision.exchange.onnx")
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    status, _, said = command("export", runs("faces"), *arguments)
    assert (status, said.count("\n")) == (2, 1)
    assert message in said
