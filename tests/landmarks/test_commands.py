"""One small run on generated faces, used as a person would use it, and to align faces."""

import dataclasses
import json
import shutil

import numpy as np
import optax
import pytest
from PIL import Image

import jaxvision
from jaxvision import data, training
from jaxvision.config.detection import LandmarksConfig
from jaxvision.config.faces import FacesConfig
from jaxvision.data.cartoons import draw_face


def write_table(path, subjects, order=range(5)):
    lines = ["image," + ",".join(f"{subjects.names[i]}_{axis}" for i in order for axis in "xy")]
    for index, subject in enumerate(subjects):
        lines.append(f"{index}.png," + ",".join(map(str, subject.points[list(order)].ravel())))
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def subjects():
    return data.SubjectSplits("synthetic").read("train")[::4]


@pytest.fixture(scope="module")
def run(tmp_path_factory, subjects, adam_for_muon):
    folder, images = tmp_path_factory.mktemp("landmarks"), tmp_path_factory.mktemp("pictures")
    for index, subject in enumerate(subjects):
        subject.source().save(images / f"{index}.png")
    table = write_table(folder / "labels/points.csv", subjects)
    small = {"backbone": "tiny", "image_size": 32, "batch_size": 16, "epochs": 12}
    jaxvision.train(LandmarksConfig(data=str(table), images=images, out=folder / "run", **small))
    return folder / "run"


@pytest.fixture(scope="module")
def landmarker(run):
    return jaxvision.load(run)


def mean_shape_error(subjects):
    points = subjects.points()
    eyes = np.linalg.norm(points[:, :1] - points[:, 1:2], axis=-1)
    return (np.linalg.norm(points - points.mean(axis=0), axis=-1) / eyes).mean()


def test_it_beats_the_mean_shape_on_what_it_held_out(run, subjects, command):
    status, output, _ = command("evaluate", run, "--json")
    scores = json.loads(output)
    assert (status, scores["split"], scores["images"]) == (0, "val", 21)
    assert scores["nme"] < 0.8 * mean_shape_error(subjects)
    assert scores["presence_accuracy"] > 0.8 and scores["backgrounds"] > 10
    assert (run / "evaluation/val/worst.png").exists()


def test_another_table_is_matched_by_name(run, landmarker, subjects, command, tmp_path):
    some, order = subjects[:16], [4, 1, 0]
    table = write_table(tmp_path / "labels/other.csv", some, order)
    scores = json.loads(command("evaluate", run, "--data", table, "--split", "train", "--json")[1])
    errors = [
        np.linalg.norm(found.points[i] - s.points[i]) / np.linalg.norm(s.points[0] - s.points[1])
        for s, found in zip(some, landmarker([s.source() for s in some]), strict=True)
        for i in order
    ]
    assert scores["nme"] == pytest.approx(np.mean(errors), rel=1e-4)
    assert list(scores["per_point"]) == ["left_eye", "right_eye", "mouth_right"]


def test_predict_gives_points_in_the_images_own_pixels(run, command, tmp_path):
    subject = data.SubjectSplits("synthetic").read("test")[0]
    subject.source().resize((320, 288)).save(tmp_path / "face.png")
    Image.new("RGB", (3, 2), "teal").save(tmp_path / "wall.png")
    face, wall = json.loads(
        command("predict", run, tmp_path, "--out", tmp_path / "out", "--json")[1]
    )
    assert [point["name"] for point in face["points"]][:2] == ["left_eye", "right_eye"]
    points = np.array([point["point"] for point in face["points"]])
    assert np.abs(points - subject.points * [5, 4.5]).mean() < 20
    assert wall["points"] == [] and wall["score"] < 0.5 < face["score"]
    changed = data.read_image(tmp_path / "out/face.png") != data.read_image(tmp_path / "face.png")
    assert 0 < changed.mean() < 0.01


def test_points_follow_a_border_and_an_enlargement(landmarker):
    wide, square = draw_face(500, 0).resize((320, 280)), Image.new("RGB", (640, 640), (114,) * 3)
    square.paste(wide.resize((640, 560)), (0, 40))
    small, large = (landmarker(picture).points for picture in (wide, square))
    np.testing.assert_allclose(large, 2 * small + [0, 40], atol=10)


def difference(a, b):
    return np.abs(np.int16(a) - b)[8:-8, 8:-8].mean()


def test_alignment_undoes_a_turn_at_any_size(landmarker):
    face = draw_face(500, 0)
    turned = face.resize((640, 640)).rotate(18, translate=(30, 0), fillcolor=face.getpixel((0, 0)))
    before = difference(*(data.read_image(picture, size=(48, 48)) for picture in (face, turned)))
    assert difference(landmarker.align(face, 48), landmarker.align(turned, 48)) < 0.7 * before


@pytest.mark.slow
def test_a_faces_run_keeps_the_weights_that_align_it(
    run, landmarker, command, tmp_path, monkeypatch
):
    copy, out = shutil.copytree(run, tmp_path / "landmarks"), tmp_path / "faces"
    config = FacesConfig(
        data="synthetic", out=out, align=copy, epochs=1, image_size=32, batch_size=32
    )
    # What is tested does not depend on the training, so that is one step on a loss of 0.
    recipe = dataclasses.replace(
        jaxvision.recipe(config),
        loss_fn=lambda model, batch, keys: 0.0,
        optimizer=optax.sgd(0),
        steps_per_epoch=1,
        validation=training.Validation(lambda model: {}, None),
    )
    jaxvision.train(recipe)
    shutil.rmtree(copy)
    embedder, face = jaxvision.load(out), draw_face(500, 0).rotate(15)
    aligned = landmarker.align(face, 32)
    np.testing.assert_array_equal(embedder.prepare(face).inputs, aligned)
    status, _, message = command(
        "train", "faces", "--data", "synthetic", "--out", copy, "--align", out
    )
    assert (status, copy.exists()) == (2, False)
    assert "this is a faces run, and not one of `train landmarks`" in message
