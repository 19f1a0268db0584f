"""`yunet` and `sface` on real photographs. These need the published files and the real data."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from flax import nnx
from PIL import Image

import jaxvision
from jaxvision import UserError, faces
from jaxvision.config import FacesConfig
from jaxvision.config.pretrained import PRETRAINED
from jaxvision.data import read_image
from jaxvision.data.io.video import VideoWriter
from jaxvision.exchange import export
from jaxvision.faces import finding
from jaxvision.training import best_figures
from jaxvision.training.logs import read_log

ADA, BOB, EVE = "Bill_Simon", "Demi_Moore", "Colin_Powell"


def published(name):
    path = Path(os.environ.get("JAXVISION_WEIGHTS", ""), PRETRAINED[name].weights.file)
    if not path.is_file():
        pytest.skip(f"JAXVISION_WEIGHTS does not name a folder with {path.name}")
    return path


@pytest.fixture(scope="module", autouse=True)
def empty_cache(tmp_path_factory):
    published("yunet"), published("sface")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def sface():
    return jaxvision.load("sface")


@pytest.fixture(scope="module")
def people(real_data):
    return real_data / "lfw_photos" / "people"


@pytest.fixture(scope="module")
def photo(people):
    return lambda person, index=0: sorted((people / person).iterdir())[index]


def side_by_side(*paths):
    return np.hstack([read_image(path) for path in paths])


def distance(a, b):
    return np.square(a - b).sum()


def run_onnx(path, images):
    model = onnx.load(path)
    del model.graph.input[1:]  # SFace's file lists its weights among its inputs.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {model.graph.input[0].name: images})


def test_both_networks_equal_onnx_runtime(sface, photo):
    face = read_image(photo(ADA), size=(112, 112))[None]
    (expected,) = run_onnx(published("sface"), np.float32(face.transpose(0, 3, 1, 2)))
    features = nnx.jit(lambda model, x: model.features(x))(sface.model, face)
    np.testing.assert_allclose(features, expected, atol=1e-3)
    image = read_image(photo(ADA), size=(640, 640))[None]
    outputs = run_onnx(published("yunet"), np.float32(image[..., ::-1].transpose(0, 3, 1, 2)))
    for level, rows in enumerate(nnx.jit(lambda m, x: m(x))(sface.finder.detector.model, image)):
        score, objectness, box, points = outputs[level::3]
        rows = np.array(rows).reshape(1, -1, 16)
        rows[..., [0, 5]] = 1 / (1 + np.exp(-rows[..., [0, 5]]))
        np.testing.assert_allclose(rows, np.dstack([score, box, objectness, points]), atol=1e-3)


def test_yunet_finds_the_box_and_points_that_opencv_does(sface, photo):
    import cv2

    image = read_image(photo(ADA), size=(256, 256))
    peer = cv2.FaceDetectorYN.create(str(published("yunet")), "", (256, 256), 0.7)
    rows, found = peer.detect(image[..., ::-1].copy())[1], sface.finder.detector(image)
    assert found.names == ["face"] * len(rows)
    np.testing.assert_allclose(found.boxes[:, 2:], rows[:, :2] + rows[:, 2:4], atol=0.01)
    np.testing.assert_allclose(found.points.reshape(-1, 10), rows[:, 4:14], atol=0.01)


def test_a_face_is_the_same_whether_huge_tight_tilted_or_small(sface, photo, tmp_path):
    image, plain = Image.open(photo(ADA)), sface.face(photo(ADA))
    image.crop((65, 45, 185, 205)).resize((3000, 4000)).save(huge := tmp_path / "huge.jpg")
    small = Image.new("RGB", (600, 400), "grey")
    small.paste(image.resize((90, 90)), (450, 40))
    forms = [huge, image.crop((83, 92, 166, 175)).resize((64, 64)), image.rotate(25), small]
    found = sface.face(forms)
    assert max(distance(face.embedding, plain.embedding) for face in found) < 0.7
    np.testing.assert_allclose(found[0].points / 25 + (65, 45), plain.points, atol=4)
    (only,) = sface.faces(huge)
    assert distance(only.embedding, found[0].embedding) < 0.05


def test_a_tilted_face_is_set_upright(sface, photo):
    tilts = np.array([0, 30, -30])
    found = sface.face([Image.open(photo(EVE)).rotate(tilt) for tilt in tilts])
    eyes = np.array([(face.points[1] - face.points[0]) @ [1, -1j] for face in found])
    np.testing.assert_allclose(np.angle(eyes / eyes[0], deg=True), tilts, atol=8)


def test_mixed_sizes_compile_nothing_new(sface, photo, compilations):
    def embed(sides):
        for side in sides:
            sface.faces(read_image(photo(ADA), size=(side, side + 10)))

    embed([200, 500])
    compilations.clear()
    embed([90, 150, 230, 300, 410, 600])
    assert not compilations


def test_compare_answers_with_its_exit_status(command, photo, tmp_path):
    assert command("faces", "compare", "sface", photo(ADA), photo(ADA, 1))[0] == 0
    status, output, _ = command("faces", "compare", "sface", photo(ADA), photo(BOB))
    assert status == 1 and output.startswith("no match")
    status, output, _ = command("faces", "compare", "sface", photo(ADA), photo(BOB), "--json")
    assert status == 0 and json.loads(output)["match"] is False
    Image.new("RGB", (200, 200)).save(black := tmp_path / "black.png")
    status, _, errors = command("faces", "compare", "sface", black, black)
    assert status == 2 and "black.png: found no face" in errors


def test_a_folder_of_people_is_enrolled_and_named_in_images_and_videos(command, photo, tmp_path):
    staff, gallery, party = tmp_path / "staff", tmp_path / "staff.db", tmp_path / "party.png"
    (staff / "Ada").mkdir(parents=True)
    shutil.copy(photo(ADA), staff / "Ada")
    shutil.copy(photo(BOB), staff / "Bob B.jpg")
    Image.fromarray(side_by_side(photo(EVE), photo(BOB, 2))).save(staff / "Two.png")
    for new in (2, 0):
        status, _, errors = command("faces", "enroll", "sface", gallery, "--people", staff)
        assert status == 2 and f"2 of 3 people, with {new} new" in errors
        assert "Two.png: it shows several faces" in errors
    Image.fromarray(frame := side_by_side(photo(ADA, 1), photo(BOB, 1))).save(party)
    with VideoWriter(video := tmp_path / "door.mp4", 10) as writer:
        for pixels in (0 * frame, side_by_side(photo(EVE), photo(ADA, 1))):
            writer.write(pixels)
    options = "--all", "--out", tmp_path / "named", "--json"
    status, output, _ = command("faces", "identify", "sface", gallery, party, video, *options)
    rows = json.loads(output)
    named = {(row.get("frame"), row["box"][0] // 250, row["name"]) for row in rows if row["name"]}
    assert (status, named) == (0, {(None, 0, "Ada"), (None, 1, "Bob B"), (1, 1, "Ada")})
    assert any(row.get("frame") == 1 and row["name"] is None for row in rows)
    assert {path.name for path in (tmp_path / "named").glob("[!.]*")} == {"party.png", "door.mp4"}
    with faces.Recognizer(jaxvision.load("sface"), gallery) as recognizer:
        assert {found.name for found in recognizer.identify_all(party) if found} == {"Ada", "Bob B"}


def test_clashes_are_refused_by_name_unless_forced(sface, photo, tmp_path):
    with faces.Recognizer(sface, tmp_path / "staff.db") as staff:
        staff.enroll("Ada", [photo(ADA, index) for index in range(3)])
        with pytest.raises(UserError, match="looks like 'Ada'"):
            staff.enroll("Bob", photo(ADA, 3))
        with pytest.raises(UserError, match=f"{EVE}_0001.jpg: it does not look like .* 'Ada'"):
            staff.enroll("Ada", photo(EVE))
        staff.enroll("Bob", photo(ADA, 3), force=True)
        assert staff.people() == {"Ada": 3, "Bob": 1}


def test_grouping_sorts_photographs_by_person(command, people):
    output = command("faces", "group", "sface", people / ADA, people / BOB, "--json")[1]
    groups = [[Path(x["image"]).parent.name for x in group] for group in json.loads(output)]
    assert sorted(groups[:2]) == [[ADA] * 4, [BOB] * 4]


def test_grouping_takes_a_folder_in_python_too(sface, people):
    largest = faces.group(sface, people / ADA)[0]
    assert [Path(member.image) for member in largest] == sorted((people / ADA).iterdir())


def test_the_fingerprint_covers_the_finder_and_the_alignment(sface, monkeypatch):
    other = jaxvision.load("yunet")
    other.weights["stem"]["bias"] += 1
    aligners = sface.align, None, finding.FaceFinder(other)
    prints = [faces.Embedder(sface.model, sface.spec, align).fingerprint for align in aligners]
    assert prints[0] == sface.fingerprint
    monkeypatch.setattr(faces.embedder, "ALIGNMENT_VERSION", 0)
    prints.append(faces.Embedder(sface.model, sface.spec, sface.align).fingerprint)
    assert len(set(prints)) == 4


@pytest.fixture(scope="module")
def few_people(people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    for person in sorted(people.iterdir())[:6]:
        (folder / person.name).mkdir()
        for path in sorted(person.iterdir())[:2]:
            shutil.copyfile(path, folder / person.name / path.name)
    return folder


def test_calibrating_makes_a_run_of_ones_own(command, sface, few_people, tmp_path):
    arguments = "faces", "calibrate", "sface", "--data", few_people, "--false-accept-rate", 0.2
    status, _, errors = command(*arguments)
    assert status == 2 and "give --out" in errors
    assert command(*arguments, "--out", tmp_path / "mine")[0] == 0
    mine = jaxvision.load(tmp_path / "mine")
    assert mine.fingerprint == sface.fingerprint
    assert mine.calibration.threshold > sface.calibration.threshold


def test_an_image_without_a_face_is_scored_as_a_refusal(sface, few_people, tmp_path):
    copy = shutil.copytree(few_people, tmp_path / "people")
    for path in next(copy.iterdir()).iterdir():
        Image.new("RGB", (200, 200)).save(path)
    scores = jaxvision.evaluate(sface, copy)
    assert scores["without_face"] == 2
    assert scores["true_accepts_at_threshold"] == pytest.approx(5 / 6)


@pytest.mark.slow
def test_fine_tuning_keeps_the_finder_and_its_start(few_people, photo, tmp_path, adam_for_muon):
    settings = {"data": str(few_people), "out": tmp_path, "epochs": 1, "batch_size": 4}
    jaxvision.train(FacesConfig(init=Path("sface"), **settings))
    start = next(row for row in read_log(tmp_path) if row["split"] == "val")
    assert start["step"] == 0 and best_figures(tmp_path)["auc"] >= start["auc"] > 0.9
    assert jaxvision.load(tmp_path).face(photo(ADA)).points.shape == (5, 2)


def test_a_new_network_is_trained_on_faces_that_yunet_aligns(
    few_people, photo, tmp_path, adam_for_muon
):
    settings = {"data": str(few_people), "out": tmp_path, "epochs": 1, "batch_size": 4}
    jaxvision.train(FacesConfig(align=Path("yunet"), image_size=32, **settings))
    embedder, image = jaxvision.load(tmp_path), Image.open(photo(ADA))
    upright, tilted = (embedder.prepare(x).inputs / 255 for x in (image, image.rotate(25)))
    assert upright.shape == (32, 32, 3) and np.abs(upright - tilted).mean() < 0.06
    with pytest.raises(UserError, match="found no face"):
        embedder(Image.new("RGB", (200, 200)))


def test_both_models_export(sface, photo, tmp_path):
    aligned = sface.prepare(photo(ADA)).inputs[None]
    description = export(sface, path := tmp_path / "sface.onnx")
    assert len(description["template"]) == 5
    np.testing.assert_allclose(run_onnx(path, aligned)[0][0], sface(photo(ADA)), atol=1e-4)
    image, yunet = read_image(photo(ADA), size=(640, 640)), sface.finder.detector
    export(yunet, path := tmp_path / "yunet.onnx", picture_size=(640, 640))
    *_, labels, points = run_onnx(path, image[None])
    np.testing.assert_allclose(points[labels >= 0], yunet(image).points, atol=0.01)
