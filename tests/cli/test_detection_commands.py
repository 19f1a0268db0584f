"""One small run, trained by the command on files, and everything that a user does with it."""

import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import jaxvision
from jaxvision import data, ops, training
from tests import writers

OPTIONS = ("--backbone", "tiny", "--epochs", "6", "--image-size", "128")


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    root = tmp_path_factory.mktemp("streets")
    for split, count in (("train", 200), ("val", 15), ("test", 21)):
        writers.as_coco(root, split, data.load("synthetic", split)[:count])
    return root


@pytest.fixture(scope="module")
def run(streets, tmp_path_factory, users_environment):
    folder = tmp_path_factory.mktemp("run")
    arguments = ["train", "yolo", "--data", streets, "--out", folder, *OPTIONS]
    subprocess.run(
        [sys.executable, "-m", "jaxvision", *arguments], check=True, env=users_environment
    )
    return folder


@pytest.fixture(scope="module")
def predictor(run):
    return jaxvision.load(run)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_learns_and_score_agrees_with_evaluate(run, streets, command):
    figures = json.loads(command("evaluate", run, "--json")[1])
    assert (figures["split"], figures["images"]) == ("test", 21)
    assert figures["ap50"] > 0.8
    results = run / "evaluation/test/results.json"
    assert {result["category_id"] for result in json.loads(results.read_text())} == {3, 13, 23}
    scored = json.loads(command("score", streets, results, "--json")[1])
    assert scored["ap"] == pytest.approx(figures["ap"], abs=1e-6)


@pytest.mark.slow
def test_init_fine_tunes_on_other_classes(run, tmp_path, command, adam_for_muon):
    for split, count in (("train", 8), ("val", 4)):
        scenes = data.load("synthetic", split)[:count]
        writers.as_coco(tmp_path / "data", split, scenes.with_classes(["a", *scenes.classes]))
    tuned, options = tmp_path / "run", ("--epochs", 1, "--learning-rate", 1e-9, "--image-size", 64)
    arguments = ["train", "yolo", "--data", tmp_path / "data", "--out", tuned, "--init", run]
    status, _, said = command(*arguments, *options, "--backbone", "resnet50")
    assert (status, "--init keeps its --backbone tiny" in said) == (2, True)
    assert command(*arguments, *options)[0] == 0
    old, new = (jaxvision.load(folder) for folder in (run, tuned))
    assert len(new.classes) == len(old.classes) + 1
    kernels = [p.model.backbone.stages[1].layers[0].kernel[...] for p in (old, new)]
    # Folding BatchNorm, whose statistics have moved, scales each output channel.
    directions = [kernel / np.linalg.norm(kernel[1, 1], axis=0) for kernel in kernels]
    np.testing.assert_allclose(*directions, atol=1e-4)


def test_the_restored_model_scores_what_validation_measured(run, command):
    best = training.best_figures(run)["ap"]
    figures = json.loads(command("evaluate", run, "--split", "val", "--json")[1])
    assert figures["ap"] == pytest.approx(best, abs=1e-3)


def test_classes_in_another_order_are_matched_by_name(run, tmp_path, command):
    scenes = data.load("synthetic", "test")[:21]
    writers.as_darknet(tmp_path, "test", scenes.with_classes(scenes.classes[::-1]))
    other, own = (
        command("evaluate", run, *more, "--json")[1] for more in (["--data", tmp_path], [])
    )
    assert json.loads(other)["ap"] == pytest.approx(json.loads(own)["ap"], abs=1e-3)


def test_boxes_come_in_the_images_own_pixels(predictor):
    example = max(data.load("synthetic", "test")[:5], key=lambda example: len(example.labels))
    wide = np.full((192 * 3, 256 * 3 + 40, 3), 114, np.uint8)
    wide[:, 40:] = example.image.repeat(3, axis=0).repeat(3, axis=1)
    found = predictor(wide)
    overlap = np.asarray(ops.box_iou(example.boxes * 3 + [40, 0, 40, 0], found.boxes))
    assert np.median(overlap.max(axis=1)) > 0.6


def test_a_list_equals_its_images_and_nothing_recompiles(predictor):
    images = [e.image[: 100 + 9 * i] for i, e in enumerate(data.load("synthetic", "test")[:7])]
    together = predictor(images, score_threshold=0.1)
    for image, found in zip(images, together, strict=True):
        alone = predictor(Image.fromarray(image), score_threshold=0.1)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-2), alone, found)
    strict = predictor(images[:3], score_threshold=0.6, iou_threshold=0.4)
    assert all((found.scores > 0.6).all() for found in strict)
    assert predictor([]) == []
    assert predictor.program._cache_size() == 2


def test_the_last_image_of_a_list_needs_no_program_of_its_own(run):
    predictor, sizes = jaxvision.load(run), []
    program = predictor.program
    predictor.program = lambda *arguments: sizes.append(len(arguments[1])) or program(*arguments)
    predictor([data.load("synthetic")[0].image] * (predictor.batch_size + 1))
    assert sizes == [predictor.batch_size] * 2 != [1, 1]


def test_predict_reports_a_bad_image_and_does_the_rest(run, streets, tmp_path, command, predictor):
    photos = shutil.copytree(streets / "val2017", tmp_path / "photos")
    (photos / "3.png").write_text("not an image")
    status, out, err = command("predict", run, photos, "--out", tmp_path / "out", "--json")
    assert (status, len(json.loads(out)), len(list(tmp_path.glob("out/*.png")))) == (2, 14, 14)
    counts, reason = err.splitlines()
    assert "3.png: not an image" in reason and "14 images" in counts
    result = max(json.loads(out), key=lambda result: len(result["detections"]))
    labels = [predictor.classes[label] for label in predictor(result["image"]).labels]
    assert [found["label"] for found in result["detections"]] == labels != []


def test_a_run_is_never_overwritten(run, streets, command):
    before, train = contents(run), ("train", "yolo", "--data", streets, "--out", run, *OPTIONS)
    status, _, err = command(*train)
    assert (status, "already finished" in err) == (0, True)
    status, _, err = command(*train, "--seed", 5)
    assert (status, "seed was 0, now 5" in err) == (2, True)
    assert contents(run) == before


def test_a_moved_run_needs_nothing_else_and_a_newer_one_is_refused(run, tmp_path, predictor):
    moved, image = shutil.copytree(run, tmp_path / "moved"), data.load("synthetic")[0].image
    shutil.rmtree(moved / "checkpoints/latest")
    np.testing.assert_array_equal(jaxvision.load(moved)(image).boxes, predictor(image).boxes)
    config = json.loads((moved / "config.json").read_text())
    (moved / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(jaxvision.UserError, match="format version 99"):
        jaxvision.load(moved)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "nowhere"], "nowhere: no such file or folder"),
        (["--epochs", "0"], "--epochs must be above 0"),
        (["--seconds", "9"], "--seconds or --epochs, not both"),
        (["--batch-size", "3"], "among 4 devices"),
        (["--out", "train2017"], "exists and is not a run folder"),
        ([], "1.png: cannot read the image"),
    ],
)
def test_bad_input_gets_one_line_and_no_run(tmp_path, monkeypatch, command, arguments, message):
    writers.as_coco(tmp_path, "train", data.load("synthetic")[:4])
    monkeypatch.chdir(tmp_path)
    if not arguments:
        os.truncate("train2017/1.png", 300)
    status, out, err = command("train", "yolo", "--data", ".", "--out", "run", *OPTIONS, *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "run").exists()


def test_inspect(streets, tmp_path, command):
    report = json.loads(command("inspect", streets, "--json", "--out", tmp_path / "sheet.png")[1])
    boxes = len(
        json.loads((streets / "annotations/instances_val2017.json").read_text())["annotations"]
    )
    assert (report["format"], report["classes"]) == ("coco", ["pedestrian", "car", "motorcycle"])
    assert (report["splits"]["val"]["images"], report["splits"]["val"]["boxes"]) == (15, boxes)
    assert Image.open(tmp_path / "sheet.png").width > 1000


def test_class_names_stay_text(tmp_path, command):
    name = "[/bold] $x^$"
    writers.picture(tmp_path / "a.jpg")
    writers.write(tmp_path / "a.xml", writers.voc_xml([(name, (1, 2, 30, 40))]))
    results = writers.write(tmp_path / "results.txt", "[]")
    assert name in command("inspect", tmp_path)[1]
    assert name in command("score", tmp_path, results, "--out", tmp_path / "curves.png")[1]
