"""The runs and the gallery in `fixtures` were written once, and must open for ever."""

import dataclasses
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import jaxvision
from jaxvision import faces, training
from jaxvision.detection.yolo import YoloSpec
from jaxvision.migration import upgrade_arrays
from jaxvision.run import Run
from jaxvision.training.checkpoints import saved
from jaxvision.training.saving import Checkpoints, resume
from tests.fixtures import seeded

FIXTURES = Path(__file__).parent / "fixtures/version_1"
RECORDS = {path.stem: json.loads(path.read_text()) for path in sorted(FIXTURES.glob("seeded/*"))}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(FIXTURES, tmp_path / "stored")


def test_the_run_and_its_gallery_answer_as_they_did(stored):
    expected, embedder = (
        json.loads((stored / "expected.json").read_text()),
        jaxvision.load(stored / "run"),
    )
    np.testing.assert_allclose(embedder(stored / "face.png"), expected["embedding"], atol=1e-4)
    assert embedder.calibration.threshold_for(1) == pytest.approx(expected["threshold"])
    with faces.Recognizer(embedder, stored / "gallery.db") as gallery:
        assert gallery.identify(stored / "face.png", threshold=4).name == "Zoë"
        gallery.enroll("Ada", stored / "face.png")
        assert gallery.people() == {"Ada": 3, "Zoë": 2, "李": 2}


def test_its_training_state_can_be_resumed(stored):
    run = Run.open(stored / "run")
    model = run.read("network", faces.FacesSpec).build_model()
    state = resume(run.folder, training.init_state(model, training.default_optimizer(0.1)))
    assert int(state.step) == run.steps


@pytest.mark.parametrize("name", RECORDS)
def test_a_run_of_every_task_gives_the_outputs_that_it_did(name, tmp_path):
    record = RECORDS[name]
    predictor = jaxvision.load(run := seeded.write_run(record, tmp_path / "run"))
    np.testing.assert_allclose(seeded.outputs(predictor), record["outputs"], atol=2e-4)
    assert getattr(predictor, "fingerprint", None) == record.get("fingerprint")
    assert json.loads((run / "config.json").read_text()) == record["config"]


def test_a_stored_run_brings_its_own_anchors(tmp_path):
    run = Run.open(seeded.write_run(RECORDS["yolo"], tmp_path / "run"))
    spec = run.read("network", YoloSpec)
    other = dataclasses.replace(spec, anchors=3 * np.array(spec.anchors), reach=1)
    model = training.restore(run, other.build_model())
    np.testing.assert_allclose(model.anchors[...], spec.anchors)
    assert model.reach[...] == 4


def test_a_stored_style_run_does_not_go_on_with_a_layout_cost(tmp_path, command):
    (tmp_path / "config.json").write_text(json.dumps(RECORDS["style"]["config"]))
    status, _, said = command(
        "train", "style", "--style", "a.png", "--layout", 5, "--out", tmp_path
    )
    assert (status, "layout was 0.0, now 5.0" in said) == (2, True)


def test_an_unfinished_run_ends_as_it_did_though_its_upgrade_is_interrupted(
    stored, command, monkeypatch
):
    run, expected = stored / "unfinished", json.loads((stored / "unfinished.json").read_text())

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:  # By then the config is new, and the checkpoint still old.
        patch.setattr(Checkpoints, "__init__", interrupt)
        assert command(*expected["arguments"], "--out", run)[0] == 130
    assert json.loads((run / "config.json").read_text())["format_version"] == 2
    assert [path.name for path in saved(run, "latest")] == ["3"]

    status, _, said = command(*expected["arguments"], "--out", run)
    assert (status, "from step 3" in said) == (0, True)
    losses = [row["loss"] for row in training.read_log(run) if row["split"] == "train"]
    np.testing.assert_allclose(losses, expected["losses"], rtol=1e-3)
    np.testing.assert_allclose(seeded.outputs(jaxvision.load(run)), expected["outputs"], atol=2e-3)


def test_facenets_moments_follow_its_weights_to_their_true_scale():
    names = [
        "params.last.mix.kernel",
        "optimizer_state.mu.last.mix.kernel",
        "optimizer_state.nu.last.mix.kernel",
    ]
    arrays = dict.fromkeys([*names, "fixed.before_pool.convs.0.kernel"], np.float32(64))
    assert list(upgrade_arrays(arrays).values()) == [2, 64 * 32, 64 * 32**2, 64]


def test_newer_formats_are_refused_by_name(stored, command):
    with closing(sqlite3.connect(stored / "gallery.db")) as database:
        database.execute("PRAGMA user_version = 7")
    identify = ("faces", "identify", stored / "run", stored / "gallery.db", stored / "face.png")
    status, _, said = command(*identify)
    assert (status, "gallery.db: format version 7 is newer" in said) == (2, True)
    (stored / "run/config.json").write_text('{"format_version": 8, "all else": "may differ"}')
    status, _, said = command(*identify)
    assert (status, "config.json: format version 8 is newer" in said) == (2, True)
