"""The run and the gallery in `fixtures` were written once, and must open for ever."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from jaxvision.detection.localizer.plan import LocalizerPlan
from jaxvision.detection.yolo.plan import YoloPlan

import jaxvision
from jaxvision import faces, tasks, training
from jaxvision.detection.rcnn.predictor import RcnnPlan
from jaxvision.detection.sliding_window.predictor import WindowPlan
from jaxvision.landmarks.recipe import LandmarksPlan
from jaxvision.run import Run
from jaxvision.style.recipe import StylePlan
from jaxvision.training.checkpoints import shapes_of
from jaxvision.training.saving import resume

FIXTURES = Path(__file__).parent / "fixtures/version_1"
PLANS = dict.fromkeys(("rcnn", "fast-rcnn", "faster-rcnn"), RcnnPlan) | {
    "yolo": YoloPlan,
    "localizer": LocalizerPlan,
    "sliding-window": WindowPlan,
    "landmarks": LandmarksPlan,
    "faces": faces.FacesPlan,
    "style": StylePlan,
}


@pytest.fixture
def stored(tmp_path):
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
    model = run.read_plan(faces.FacesPlan).build_model()
    state = resume(run.folder, training.init_state(model, training.default_optimizer(0.1)))
    assert int(state.step) == run.steps


@pytest.mark.parametrize("task", tasks.TASKS)
def test_a_stored_plan_still_builds_the_stored_arrays(task):
    layout = json.loads((FIXTURES / f"layouts/{task}.json").read_text())
    run = Run(folder=FIXTURES, task=task, settings={}, plan=layout["plan"])
    shapes = shapes_of(run.read_plan(PLANS[task]).build_model())
    assert shapes == {name: tuple(shape) for name, shape in layout["shapes"].items()}


def test_newer_formats_are_refused_by_name(stored, command):
    with closing(sqlite3.connect(stored / "gallery.db")) as database:
        database.execute("PRAGMA user_version = 7")
    identify = ("faces", "identify", stored / "run", stored / "gallery.db", stored / "face.png")
    status, _, said = command(*identify)
    assert (status, "gallery.db: format version 7 is newer" in said) == (2, True)
    (stored / "run/config.json").write_text('{"format_version": 8, "all else": "may differ"}')
    status, _, said = command(*identify)
    assert (status, "config.json: format version 8 is newer" in said) == (2, True)
