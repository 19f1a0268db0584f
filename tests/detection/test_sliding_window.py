"""The windows' geometry and mining, and one small run with what a user does with it."""

import json
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import jaxvision
from experiments import detectors, sliding_windows
from jaxvision import data
from jaxvision.config.detection import SlidingWindowConfig
from jaxvision.detection.sliding_window import derive, objective
from jaxvision.detection.sliding_window.grid import WindowGrid, cut_crops
from jaxvision.models.sliding import SlidingClassifier, flatten
from tests import writers
from tests.training.request import request_for


def objects(boxes, labels, crowd=None, image=None):
    crowd = np.array(crowd or [0] * len(labels), bool)
    return data.Batch(image, np.float32(boxes), np.int32(labels), crowd)


def test_a_window_of_the_pyramid_shows_what_its_box_s_crop_does():
    image = np.random.default_rng(0).uniform(0, 255, (40, 60, 3))
    grid = WindowGrid(np.float32([30, 20]), np.float32([36, 12]), (1, 1), 16, 4)
    grid = grid.covering(np.float32([60, 40]))
    boxes, level = jax.device_get(jax.jit(lambda: (grid.boxes(), grid.cut(image)))())
    assert (boxes[0, 0, :2] <= 0).all() and (boxes[-1, -1, 2:] >= [60, 40]).all()
    crops = jax.jit(partial(cut_crops, window=16))(image, boxes.reshape(-1, 4))
    for (row, column), crop in zip(np.ndindex(boxes.shape[:2]), np.asarray(crops), strict=True):
        np.testing.assert_allclose(level[4 * row :, 4 * column :][:16, :16], crop, atol=0.01)


def test_crowds_and_padding_are_not_objects():
    example = objects([[0, 0, 10, 10], [20, 0, 90, 50], [0, 60, 9, 69]], [2, 1, -1], [0, 1, 0])
    boxes = np.float32([[0, 0, 10, 8], [30, 10, 40, 20], [0, 60, 9, 69]])
    labels, overlaps, counted = jax.jit(objective.match)(boxes, example)
    assert (labels[0], counted.tolist()) == (2, [True, False, True])
    np.testing.assert_allclose(overlaps, [0.8, 0, 0])


def test_mining_finds_the_lookalike_and_not_the_object():
    """The classifier likes a bright middle, and the object is the brighter of two squares."""
    weights = np.zeros((12, 12, 3, 2), np.float32)
    weights[2:10, 2:10, 0, 1] = 1e-3
    dense = nnx.Linear(432, 2, kernel_init=lambda *_: weights.reshape(432, 2), rngs=nnx.Rngs(0))
    classifier = SlidingClassifier(nnx.Sequential(flatten, dense), window=12)
    image, brighter, dimmer = np.full((40, 40, 3), -200.0), [12, 12, 20, 20], [20, 20, 28, 28]
    image[12:20, 12:20], image[20:28, 20:28] = 255, 160
    plan = SimpleNamespace(image_size=(40, 40), window_shapes=((8.0, 8.0),), window=12)
    mine = jax.jit(partial(objective.hard_negatives, plan, classifier, draws=jnp.full(3, 0.5)))
    np.testing.assert_allclose(mine(objects([brighter], [-1], image=image))[0], brighter)
    np.testing.assert_allclose(mine(objects([brighter], [0], image=image))[0], dimmer)


def plan_for(side, **settings):
    """For 300 images of 640 x 640, each with one square object."""
    fields = {"id": 0, "origin": "", "locate": None, "size": (640, 640), "labels": [0]}
    dataset = data.Dataset([data.Example.of(boxes=[0, 0, side, side], **fields)] * 300, ["a"])
    parts = derive(
        request_for(SlidingWindowConfig(out=None, flip=False, **settings)), dataset, dataset
    )
    return SimpleNamespace(**vars(parts[0]), **vars(parts[1]))


def test_objects_of_one_size_get_a_few_shapes_on_both_sides_of_it():
    plan = plan_for(320, epochs=1)
    sides = np.array(plan.window_shapes)[:, 0] / plan.image_size[0]
    assert 3 <= len(sides) <= 7 and sides.min() < 0.42 and sides.max() > 0.58


def test_a_timed_run_validates_small_objects_on_fewer_images():
    assert plan_for(10, epochs=1).validate_every == 1
    assert plan_for(10, seconds=30).validate_every > 3 * plan_for(320, seconds=30).validate_every


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--backbone", "resnet18"), "use --backbone tiny"), (("--shapes", 0), "above 0")],
)
def test_refusals(command, tmp_path, options, message):
    arguments = ["train", "sliding-window", "--data", "synthetic", "--out", tmp_path / "run"]
    status, _, said = command(*arguments, *options)
    assert (status, message in said, list(tmp_path.iterdir())) == (2, True, [])


def write_blocks(root, split, count, rng):
    """A wide red or a tall blue block on noise. Every eighth image has neither."""
    examples = []
    for index in range(count):
        image, labels = rng.integers(90, 160, (48, 64, 3), np.uint8), [index % 2][: 7 - index % 8]
        corner = rng.integers(0, (36, 20))
        boxes = [[*corner, *corner + [(28, 16), (16, 28)][label]] for label in labels]
        for (x1, y1, x2, y2), label in zip(boxes, labels, strict=True):
            image[y1:y2, x1:x2] = [(230, 0, 0), (0, 0, 230)][label]
        fields = {"id": index, "origin": "", "locate": image.copy, "size": (48, 64)}
        examples.append(data.Example.of(boxes=boxes, labels=labels, **fields))
    writers.as_voc(root, split, data.Dataset(examples, ["red", "blue"]))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("blocks"), np.random.default_rng(0)
    for split, count in (("train", 40), ("val", 8), ("test", 8)):
        write_blocks(root / "data", split, count, rng)
    sliding_windows.main(str(root / "data"), root, epochs=8, quick=True)
    return root / "seed-0"


@pytest.fixture(scope="module")
def detector(run):
    return jaxvision.load(run)


@pytest.mark.slow
def test_it_learns(run, command):
    assert json.loads(command("evaluate", run, "--json")[1])["ap50"] > 0.9


@pytest.mark.slow
def test_both_forms_find_the_same(run, detector):
    test = data.load(run.parent / "data", "test")
    slow = detector.sliding(form="window_by_window")
    for ours, theirs in zip(*(d([e.image for e in test]) for d in (detector, slow)), strict=True):
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1e-2)
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-4)
    assert (run.parent / "strides.png").is_file()


@pytest.mark.slow
@pytest.mark.slow
def test_the_comparison_of_detectors(run, detector, monkeypatch, tmp_path, capsys):
    """Each task's own tests train it, so one run stands in for all five."""
    configs = []
    monkeypatch.setattr(jaxvision, "train", configs.append)
    monkeypatch.setattr(jaxvision, "load", lambda _: detector)
    detectors.main(str(run.parent / "data"), tmp_path, quick=True)
    for config in configs:
        config.check()
    rows = [row.split(" | ") for row in capsys.readouterr().out.splitlines()[4:]]
    assert len({type(config) for config in configs}) == len(rows) == 5
    assert float(rows[-1][2]) > 0.9 and (tmp_path / "detectors.png").is_file()


@pytest.mark.slow
def test_an_image_smaller_than_the_window_is_enlarged(run, detector):
    example = data.load(run.parent / "data", "test")[0]
    small = Image.fromarray(example.image).reduce(4)
    found, speck = detector([small, np.zeros((1, 1, 3), np.uint8)])
    np.testing.assert_allclose(found.boxes[:1], example.boxes / 4, atol=1.5)
    assert np.isfinite(speck.boxes).all()


@pytest.mark.slow
def test_the_score_map_peaks_on_the_object_and_is_drawn(run, detector, command, tmp_path):
    example = data.load(run.parent / "data", "test")[0]
    centre = example.boxes.reshape(2, 2).mean(axis=0)[::-1].astype(int)
    scores = detector.score_map(example.image)
    np.testing.assert_allclose(np.argwhere(scores == scores.max()).mean(axis=0), centre, atol=4)
    picture = run.parent / "data/JPEGImages/test0.png"
    arguments = ["predict", run, picture, picture, "--out", tmp_path, "--score-threshold", 1]
    assert command(*arguments)[0] == 0
    change = np.abs(data.read_image(tmp_path / "test0.png") - example.image.astype(int)).sum(-1)
    assert change[tuple(centre)] > 50 and np.median(change) < 10
