"""What `evaluate`, `compare` and `predict` give, with a detector of colours."""

import json
from html.parser import HTMLParser

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import jaxvision
from jaxvision import data, tasks
from jaxvision.data.io.video import VideoWriter
from jaxvision.detection.predictor import Detector
from jaxvision.plots.overlays import draw_boxes
from jaxvision.run import Run

CLASSES = ["<script>alert(1)</script>", "../green"]
CELLS = np.array([[x, y, x + 16, y + 16] for y in range(0, 64, 16) for x in range(0, 64, 16)], "f4")


class RedOrGreen(nnx.Module):
    """Scores each cell of 16 x 16 by how red or green it is."""

    def candidates(self, images):
        cells = images.reshape(-1, 4, 16, 4, 16, 3).mean(axis=(2, 4)).reshape(-1, 16, 3)[..., :2]
        return jnp.tile(CELLS, (len(images), 1, 1)), cells.max(-1) / 256, cells.argmax(-1)


def scene(cells, labels, brightness=230):
    image = np.zeros((64, 64, 3), np.uint8)
    for (left, top, right, bottom), label in zip(CELLS[cells].astype(int), labels, strict=True):
        image[top:bottom, left:right, label] = brightness
    return image


def detector_in(folder, classes=CLASSES):
    detector = Detector(RedOrGreen(), classes, (64, 64), score_threshold=0.5)
    detector.run = Run(folder=folder, task="yolo", settings={"data": None})
    return detector


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run's folder, for which `load` gives the detector of colours."""
    (folder := tmp_path / "run").mkdir()
    detector_in(folder).run.save()
    monkeypatch.setattr(tasks, "load", lambda run, **_: detector_in(Run.open(run).folder))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def labelled(tmp_path):
    """Ten images of three objects. One label is wrong, one is missing and one object is dim."""
    paths = [tmp_path / f'"><img src=x>{index}.png' for index in range(10)]
    boxes, labels = [CELLS[[0, 5, 10]]] * 10, [[0, 1, 0]] * 10
    for index, path in enumerate(paths):
        Image.fromarray(scene([0, 5, 10], [0, 1, 0], 250 - index)).save(path)
    labels[0], boxes[1], labels[1] = [0, 1, 1], CELLS[[0, 5]], [0, 1]
    dim = np.maximum(scene([0, 5], [0, 1]), scene([10], [0], 60))
    Image.fromarray(dim).save(paths[2])
    return {"test": data.from_arrays(paths, boxes, labels, CLASSES)}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, text):
        self.text.append(text)


def test_evaluate_counts_the_mistakes_and_lists_the_wrong_labels(run, labelled):
    report = json.loads(json.dumps(jaxvision.evaluate(run, labelled), allow_nan=False))
    assert report["classes"] == CLASSES
    assert report["confusion"] == [[17, 0, 1], [1, 10, 0], [1, 0, 0]]
    assert report["precision"] == report["recall"] == 27 / 29
    low, high = report["ap_interval"]
    assert low < report["ap"] < high
    errors = [(e["image"][-5:], e["problem"], e["label"]) for e in report["label_errors"]]
    assert errors == [("0.png", "another class", "../green"), ("1.png", "no label", None)]

    page = Page(next(run.glob("evaluation/*/report.html")))
    assert not page.tags & {"script", "img"}
    assert page.links and all(link.startswith(("data:image/jpeg", "#")) for link in page.links)
    assert CLASSES[0] in page.text
    assert sum('"><img src=x>' in text for text in page.text) == 2 + 3  # Suspects and worst images.


@pytest.mark.parametrize("objects", [[], [3]])
def test_evaluate_with_nothing_found_or_nothing_to_find(run, objects):
    nothing = data.from_arrays([scene([], [])], [CELLS[objects]], [[0] * len(objects)], CLASSES)
    report = jaxvision.evaluate(run, {"test": nothing})
    json.dumps(report, allow_nan=False)
    assert (report["precision"], report["recall"]) == (None, 0 if objects else None)
    assert report["ap_interval"] is None


def test_compare_tells_a_real_gap_from_noise(run, labelled, tmp_path):
    class OneLost(Detector):
        def finish(self, outputs, context):
            found = super().finish(outputs, context)
            return found[1:] if found.scores[0] == 245 / 256 else found

    nearly = OneLost(RedOrGreen(), CLASSES, (64, 64))
    swapped = detector_in(tmp_path / "swapped", CLASSES[::-1])
    rows = jaxvision.compare([swapped, run, nearly], labelled)
    assert [row["within_noise"] for row in rows] == [False, None, True]
    assert rows[1]["ap"] == jaxvision.evaluate(run, labelled)["ap"] > rows[2]["ap"]
    assert [row["run"] for row in rows[:2]] == [str(tmp_path / "swapped"), str(run)]


def test_compare_gives_no_verdict_on_a_handful_of_images(run, labelled, tmp_path):
    swapped = detector_in(tmp_path / "swapped", CLASSES[::-1])
    worse = jaxvision.compare([swapped, run], {"test": labelled["test"][3:6]})[0]
    assert worse["ap_behind"] > 0.5 and worse["within_noise"] and not worse["ap_behind_interval"]


def test_the_commands_print_for_a_person(run, labelled, command):
    from jaxvision.data.writers import write_labels

    write_labels(labelled["test"], "data", "coco")
    status, out, _ = command("evaluate", run, "--data", "data")
    assert status == 0 and "ap50_lost" in out and "labelled ../green" in out
    status, out, _ = command("compare", run, "./run", "--data", "data")
    assert status == 0 and "which is within noise" in out
    assert "two or more" in command("compare", run)[2]


def test_predict_keeps_classes_writes_crops_and_ends_with_counts(run, tmp_path, command):
    (tmp_path / "photos").mkdir()
    Image.fromarray(scene([0, 5, 10], [0, 1, 1])).save("photos/a.png")
    assert command("predict", run, "photos")[1].endswith(
        f"3 objects in 1 image: 2 ../green, 1 {CLASSES[0]}\n"
    )
    for _ in range(2):  # The second time replaces the crops, and does not take them for input.
        options = "--classes", "../green", "--crops", "photos/crops", "--json"
        (result,) = json.loads(command("predict", run, "photos", *options)[1])
        assert [found["label"] for found in result["detections"]] == ["../green"] * 2
    crops = sorted(tmp_path.glob("photos/crops/*/*.png"))
    assert [path.name for path in crops] == ["a-1.png", "a-2.png"]
    assert np.array_equal(Image.open(crops[0]), np.full((16, 16, 3), [0, 230, 0]))
    status, _, said = command("predict", run, "photos", "--classes", "green")
    assert status == 2 and "no class 'green'; this model knows ../green" in said


def test_a_video_gets_a_total_and_python_takes_it_or_a_folder(run, tmp_path, command):
    with VideoWriter(tmp_path / "clip.mp4", 10) as writer:
        for count in (1, 2, 3):
            writer.write(scene([0, 5, 10][:count], [1] * count))
    assert command("predict", run, "clip.mp4", "--crops", "crops")[1] == (
        "6 objects in 3 frames: 6 ../green\n"
    )
    assert len(list(tmp_path.glob("crops/*/clip-frame2-*.jpg"))) == 3
    detector = jaxvision.tasks.load(run)
    assert [len(found) for found in detector("clip.mp4")] == [1, 2, 3]
    (tmp_path / "photos").mkdir()
    for name, cells in (("b", [0]), ("a", [0, 1])):
        Image.fromarray(scene(cells, cells)).save(f"photos/{name}.png")
    assert [len(found) for found in detector(tmp_path / "photos")] == [2, 1]
    assert [len(found) for found in detector.stream("photos", classes="../green")] == [1, 0]


def test_labels_on_a_full_board_leave_the_pieces_in_view_and_can_be_left_off():
    corners = np.array([[90 + 40 * x, 30 + 34 * y] for y in range(8) for x in (0, 1, 6, 7)])
    boxes, board = np.hstack([corners, corners + [24, 38]]), np.zeros((343, 512, 3), np.uint8)  # noqa: RUF005
    labels, names = np.arange(32) % 12, [f"white-bishop-{index}" for index in range(12)]
    bare = np.asarray(draw_boxes(board, boxes, labels, None))
    text = (np.asarray(draw_boxes(board, boxes, labels, names, np.ones(32))) != bare).any(axis=2)
    assert max(text[top:bottom, left:right].mean() for left, top, right, bottom in boxes) < 0.25
    beside = [
        text[top - 14 : bottom + 14, left - 3 : right + 3] for left, top, right, bottom in boxes
    ]
    assert all(pixels.any() for pixels in beside)
    assert not bare[:30].any() and not bare[:, :90].any()
