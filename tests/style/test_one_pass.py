import json

import numpy as np
import pytest

import jaxvision
from benchmarks import style_one_pass
from jaxvision import data
from jaxvision.style.predictor import OnePassStylizer
from jaxvision.style.recipe import Squares

TRAIN = ("train", "style", "--backbone", "tiny", "--image-size", 24, "--out", "run")


def test_it_learns_the_style_for_photographs_that_it_never_saw(run, command):
    status, output, _ = command("evaluate", run, "--data", "synthetic", "--split", "val", "--json")
    report = json.loads(output)
    assert (status, report["images"]) == (0, 64)
    assert report["objective"] < report["photograph_objective"] / 5
    assert report["objective"] == pytest.approx(report["content"] + report["style"], rel=1e-4)


def test_the_predictor_paints_any_size_in_the_paintings_red(run, scenes):
    odd = data.read_image(scenes[0], size=(37, 29))
    pictures = jaxvision.load(run)([scenes[1], odd])
    assert [(p.shape, p.dtype) for p in pictures] == [
        ((24, 32, 3), "uint8"),
        ((37, 29, 3), "uint8"),
    ]
    before, after = ((p[..., 0].mean() - p[..., 2].mean()) for p in (odd, pictures[1]))
    assert before < 20 < 50 < after


def test_the_predictor_can_keep_the_colours(run):
    grey = np.tile(np.arange(32, dtype=np.uint8) * 8, (24, 1))
    picture = OnePassStylizer(jaxvision.load(run).model, keep_colours=True)(grey)
    assert np.ptp(picture, axis=-1).max() <= 1
    assert np.abs(picture[..., 0] - np.float32(grey)).mean() > 10


def test_predict_paints_the_readable_images_and_names_the_other(run, folder, command, scenes):
    (folder / "bad.jpg").write_text("not an image")
    status, output, errors = command("predict", run, "bad.jpg", "photo.png", "--out", "o", "--json")
    assert (status, json.loads(output)) == (2, [{"image": "photo.png"}])
    assert "bad.jpg: not an image" in errors
    np.testing.assert_array_equal(data.read_image("o/photo.png"), jaxvision.load(run)(scenes[0]))


def test_predict_needs_somewhere_to_write(run, folder, command):
    status, _, errors = command("predict", run, "photo.png")
    assert status == 2
    assert "give --out" in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--data photos --style missing.jpg", "missing.jpg: cannot read the image"),
        ("--data photos --style painting.png --style-layers fc7", "no layer 'fc7'"),
        ("--data photos --style painting.png --batch-size 40000000", "use a smaller --image-size"),
        ("--data nowhere --style painting.png", "nowhere: no such file or folder"),
    ],
)
def test_a_mistake_leaves_no_run_behind(folder, command, options, message):
    status, _, errors = command(*TRAIN, *options.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors
    assert not (folder / "run").exists()


def test_squares_are_cut_from_the_middle():
    dataset = data.load("synthetic", "val")[:1]
    np.testing.assert_array_equal(Squares(dataset, 192)[0], dataset[0].image[:, 32:224])


@pytest.mark.slow
def test_the_benchmark(run, folder, capsys):
    style_one_pass.main(run, "photo.png", quick=True)
    plain, one_pass = capsys.readouterr().out.splitlines()[-1].split("|")[2:4]
    assert float(one_pass) < float(plain)
