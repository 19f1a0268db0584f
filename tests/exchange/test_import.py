"""`jaxvision import`, on random weights for which facenet-pytorch's embeddings are recorded."""

import dataclasses
import json
import sys
from pathlib import Path

import chex
import ml_dtypes
import numpy as np
import optax
import pytest
from safetensors.numpy import save_file

import jaxvision
from jaxvision import UserError, data, exchange, faces, training
from jaxvision.config.faces import FacesConfig
from jaxvision.data.cartoons import draw_face
from jaxvision.data.io.outputs import write_image
from jaxvision.exchange.importing import read_state_dict
from jaxvision.faces.importing import convert
from tests.models.record_facenet import RECORD, pictures, weights

RECORDED = json.loads(RECORD.read_text())


@pytest.fixture(scope="module")
def tensors():
    return weights(RECORDED["layers"])


@pytest.fixture(scope="module")
def run(tensors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    save_file(
        {f"module._orig_mod.{name}": x for name, x in tensors.items()}, folder / "w.safetensors"
    )
    exchange.import_weights(folder / "w.safetensors", folder / "run")
    (folder / "w.safetensors").unlink()
    return folder / "run"


@pytest.fixture(scope="module")
def embedder(run):
    embedder = jaxvision.load(run)
    embedder.batch_size = 1  # One shape to compile.
    return embedder


def test_embeddings_equal_the_peers(embedder):
    recorded = np.array(RECORDED["embeddings"])
    assert np.abs(recorded[0] - recorded[1]).max() > 100 * 1e-4
    np.testing.assert_allclose(embedder(pictures()), recorded, atol=1e-4)


def test_it_verifies_only_once_it_is_calibrated(run, embedder, tmp_path):
    for person, picture in np.ndindex(16, 2):
        (folder := tmp_path / "people" / str(person)).mkdir(parents=True, exist_ok=True)
        write_image(folder / f"{picture}.png", draw_face(person, picture))
    with faces.Recognizer(embedder, tmp_path / "people.db") as gallery:
        gallery.enroll("Ann", draw_face(99, 0))
        with pytest.raises(UserError, match="faces calibrate"):
            gallery.verify("Ann", draw_face(99, 0))
        threshold = faces.recalibrate(embedder, run, tmp_path / "people")["threshold"]
        assert gallery.verify("Ann", draw_face(99, 0))[:3] == (
            True,
            pytest.approx(0, abs=1e-6),
            threshold,
        )
    assert json.loads((run / "calibration.json").read_text())["threshold"] == threshold


@pytest.mark.parametrize("words", [["evaluate"], ["faces", "calibrate"]])
def test_it_has_no_data_of_its_own(run, command, words):
    status, _, said = command(*words, run)
    assert (status, said) == (
        2,
        f"error: {run}: a run that was imported or trained on arrays has no data of its "
        "own; give --data\n",
    )


def test_init_takes_all_of_it_and_trains_the_last_blocks(run, tmp_path, embedder):
    faces = [draw_face(person, image) for person in range(4) for image in range(2)]
    people = data.from_arrays(faces, labels=list("aabbccdd"))
    recipe = jaxvision.recipe(FacesConfig(out=tmp_path, init=run), data=people)
    state, _ = training.state_and_step(dataclasses.replace(recipe, optimizer=optax.sgd(1)))
    assert set(state.params) == {"coarse", "last", "projection", "head"}
    assert recipe.learning_rates == dict.fromkeys(["coarse", "last", "projection"], 1 / 32)
    imported = {name: embedder.weights[name] for name in recipe.learning_rates}
    chex.assert_trees_all_equal(imported, {name: state.params[name] for name in imported})


def test_missing_and_misshapen_tensors_are_named(tensors):
    name = "conv2d_2a.bn.running_var"
    with pytest.raises(UserError, match=f"{name} is missing"):
        convert({key: x for key, x in tensors.items() if key != name}, None)
    with pytest.raises(UserError, match=rf"{name} has shape \(3,\), not \(32,\)"):
        convert(tensors | {name: np.ones(3)}, None)


def test_bfloat16_is_read(tmp_path):
    save_file({"w": np.array([1.5], ml_dtypes.bfloat16)}, tmp_path / "w.safetensors")
    assert read_state_dict(tmp_path / "w.safetensors")["w"].astype("f4", casting="no") == 1.5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.safetensors", "no such file"),
        ("text.safetensors", "cannot be read as safetensors"),
        ("other.safetensors", "InceptionResnetV1"),
        ("nan.safetensors", "w holds values that are not finite"),
        ("text.pth", "`torch` extra"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_run(tmp_path, monkeypatch, command, name, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    for text in ("text.safetensors", "text.pth"):
        Path(text).write_text("no weights")
    save_file({"w": np.ones(1)}, "other.safetensors")
    save_file({"w": np.full(1, np.nan)}, "nan.safetensors")
    status, _, said = command("import", name, "--out", "run")
    assert (status, said.count("\n"), Path("run").exists()) == (2, 1, False)
    assert said.startswith(f"error: {name}: ")
    assert message in said


def test_torch_files_give_weights_and_nothing_else(tmp_path):
    torch = pytest.importorskip("torch")
    state = {"module.w": torch.ones(2, dtype=torch.bfloat16), "steps": torch.tensor(3)}
    torch.save({"epoch": 1, "model": state}, tmp_path / "checkpoint.pth")
    assert {k: x.tolist() for k, x in read_state_dict(tmp_path / "checkpoint.pth").items()} == {
        "w": [1, 1],
        "steps": 3,
    }
    torch.save(torch.nn.Linear(1, 1), tmp_path / "whole.pt")
    with pytest.raises(UserError, match="holds more than weights"):
        read_state_dict(tmp_path / "whole.pt")
