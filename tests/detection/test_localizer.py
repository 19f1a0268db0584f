"""One small run on images of one coloured block, made by the experiment."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxvision
from experiments import localization
from jaxvision import data, metrics
from jaxvision.detection.localizer import encode_largest, object_metrics
from jaxvision.models.locator import Localizer

COLOURS = {"red": (230, 30, 30), "blue": (30, 30, 230)}


def picture(colour, box, size=(64, 48)):
    image = Image.new("RGB", size, (90, 140, 90))
    image.paste(COLOURS[colour], box)
    return image


@pytest.fixture(scope="module")
def run(tmp_path_factory, adam_for_muon):
    folder, rng = tmp_path_factory.mktemp("localizer"), np.random.default_rng(0)
    rows = ["file,class,xmin,ymin,xmax,ymax,subset"]
    for index in range(300):
        size, colour = rng.integers([20, 16], [40, 28]), rng.choice(list(COLOURS))
        low = rng.integers(0, [64, 48] - size)
        box = [*low.tolist(), *(low + size).tolist()]
        picture(colour, box).save(folder / f"{index}.png")
        subset = "train" if index % 10 else "val"
        rows.append(",".join(map(str, [f"{index}.png", colour, *box, subset])))
    (folder / "boxes.csv").write_text("\n".join(rows))
    localization.main(str(folder / "boxes.csv"), folder / "runs", quick=True)
    return folder / "runs/log-0"


@pytest.mark.slow
def test_it_reports_its_own_figures_and_cocos(run, command):
    scores = json.loads(command("evaluate", run, "--json")[1])
    assert (scores["images"], scores["backgrounds"] > 20) == (30, True)
    assert min(scores["presence_accuracy"], scores["class_accuracy"]) > 0.9
    assert min(scores["box_accuracy"], scores["ap50"]) > 0.6


@pytest.mark.slow
def test_it_finds_one_box_in_the_images_own_pixels_or_none(run):
    detector, box = jaxvision.load(run), [300, 60, 620, 260]
    found, nothing = detector([picture("blue", box, (640, 480)), picture("red", [0] * 4, (2, 1))])
    assert [detector.classes[label] for label in found.labels] == ["blue"]
    np.testing.assert_allclose(found.boxes, [box], atol=60)
    assert nothing.boxes.shape == (0, 4)


def test_the_target_is_the_largest_object_that_is_no_crowd():
    boxes = np.float32([[[0, 0, 9, 9], [10, 5, 50, 15], [0, 0, 80, 40], [0, 0, 99, 50]]] * 2)
    labels, crowd = np.array([[0, 1, 0, -1], [-1] * 4]), np.array([[0, 0, 1, 0]] * 2, bool)
    targets = encode_largest(data.Batch(np.zeros((2, 50, 100, 3)), boxes, labels, crowd), 2)
    np.testing.assert_allclose(targets[0], [1, 0.3, 0.2, 0.2, 0.4, 0, 1], rtol=1e-6)
    assert targets[1, 0] == 0


def test_class_and_box_are_judged_apart():
    def example(boxes, labels):
        return data.Example.of(
            id=0, origin="", locate=None, size=(99, 99), boxes=boxes, labels=labels
        )

    two = example([[50, 50, 55, 55], [0, 0, 10, 10]], [0, 1])
    dataset = data.Dataset([example([], []), two, two, two, two], ["a", "b"])
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 5], [0, 0, 10, 10], [50, 50, 55, 55]])
    found = metrics.Found(np.arange(4), boxes, np.array([1, 0, 0, 1]), np.ones(4))
    expected = {"class_accuracy": 0.25, "box_accuracy": 0.5, "mean_iou": 0.375}
    assert object_metrics(dataset, found) == expected


def test_a_box_does_not_fall_between_two_objects():
    class Torn(Localizer):
        def __init__(self):
            pass

        def votes(self, images):
            return jnp.array([[[5, x, 0.5, 0.2, 0.2, 0] for x in (0.24, 0.26, 0.75)]]), None

    np.testing.assert_allclose(Torn()(None), [[5, 0.25, 0.5, 0.2, 0.2, 0]], rtol=1e-5)
