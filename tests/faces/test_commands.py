"""One small run on generated faces, used as a person would use it."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optax
import pytest
from PIL import Image

import jaxvision
from jaxvision import UserError, faces
from jaxvision.config.faces import FacesConfig
from jaxvision.data import People, PeopleSplits, read_image
from jaxvision.data.cartoons import draw_face
from jaxvision.data.io.outputs import write_image
from jaxvision.faces import leakage
from jaxvision.faces.calibration import Calibration
from jaxvision.faces.strangeness import Judgement, random_patterns
from jaxvision.models.faces.siamese import Siamese
from jaxvision.run import Run
from jaxvision.training import request
from jaxvision.training.logs import read_log
from tests.data.test_images import display_p3

SMALL = {"image_size": 32, "batch_size": 32}
ANN, BOB, STRANGER = 500, 501, 502


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces") / "run"
    options = ["--epochs", "5", "--image-size", "32", "--batch-size", "32"]
    arguments = ["train", "faces", "--data", "synthetic", "--out", folder, *options]
    subprocess.run([sys.executable, "-m", "jaxvision", *arguments], check=True)
    return folder


@pytest.fixture(scope="module")
def embedder(run):
    return jaxvision.load(run)


@pytest.fixture
def photo(tmp_path):
    def save(person, picture=0, name=None):
        path = tmp_path / (name or f"photos/{person}/{picture}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        draw_face(person, picture).save(path)
        return path

    return save


@pytest.fixture
def gallery(embedder, tmp_path):
    with faces.Recognizer(embedder, tmp_path / "people.db") as gallery:
        gallery.enroll("Ann", draw_face(ANN, 0))
        yield gallery


def test_it_tells_apart_people_that_it_never_saw(run, command):
    status, output, _ = command("evaluate", run, "--json")
    scores = json.loads(output)
    assert (status, scores["split"], scores["people"], scores["one_shot_ways"]) == (
        0,
        "test",
        40,
        20,
    )
    assert (
        min(scores["accuracy"], scores["auc"], scores["one_shot_accuracy"], scores["rank1"]) > 0.9
    )
    assert scores["false_accepts_at_threshold"] < 0.05 < scores["true_accepts_at_threshold"]
    assert len(list((run / "evaluation" / "test").glob("*.png"))) == 3


def test_the_log_shows_people_drawing_together(run):
    first, *_, last = (row for row in read_log(run) if row["split"] == "train")
    assert last["active_triplets"] < first["active_triplets"] / 2
    assert last["positive_distance"] < first["positive_distance"] < last["negative_distance"]


def test_enrol_verify_identify_list_and_remove(run, command, photo, tmp_path):
    file = tmp_path / "people.db"

    def answer(*arguments):
        return json.loads(command("faces", *arguments, "--json")[1])

    assert command("faces", "enroll", run, file, "O'Brien", photo(ANN), photo(ANN, 1))[0] == 0
    assert command("faces", "enroll", run, file, "[b]李", photo(BOB))[0] == 0
    ann, bob = photo(ANN, 1, "ann.jpg"), photo(BOB, 0, "bob.jpg")
    verified = answer("verify", run, file, "O'Brien", ann)
    assert verified["match"] is True and 0 < verified["distance"] <= verified["threshold"]
    assert "no match" in command("faces", "verify", run, file, "O'Brien", photo(BOB))[1]
    found = answer("identify", run, file, ann, bob, photo(STRANGER))
    assert [row["name"] for row in found] == ["O'Brien", "[b]李", None]
    assert found[0]["distance"] == pytest.approx(verified["distance"], abs=1e-4)
    assert found[0]["threshold"] < verified["threshold"]
    assert "[b]李" in command("faces", "list", file)[1]
    assert command("faces", "remove", file, "[b]李")[0] == 0
    assert answer("list", file) == [{"name": "O'Brien", "photographs": 2}]


def test_a_bad_image_is_reported_and_the_others_are_identified(run, command, gallery, photo):
    good = photo(ANN)
    (good.parent / "bad.jpg").write_text("no image")
    status, output, errors = command("faces", "identify", run, gallery.path, good.parent)
    assert status == 2 and f"{good}: Ann" in output and "bad.jpg: not an image" in errors


def test_a_bad_image_among_ten_changes_nothing(gallery, photo):
    before, pictures = gallery.path.read_bytes(), [photo(BOB, i) for i in range(10)]
    pictures[7].write_bytes(pictures[7].read_bytes()[:200])
    with pytest.raises(UserError, match=r"7\.png"):
        gallery.enroll("Bob", pictures)
    assert gallery.path.read_bytes() == before


def test_a_failed_verification_is_false(gallery):
    assert gallery.verify("Ann", draw_face(ANN, 0)) and not gallery.verify("Ann", draw_face(BOB, 1))


@pytest.mark.parametrize("names", ["PQ", "QP"])
def test_identification_names_the_nearest_and_not_the_first(embedder, tmp_path, names):
    axes, cosines = np.eye(128), {"P": 1 - 0.55 / 2, "Q": 1 - 0.3 / 2}
    with faces.Recognizer(embedder, tmp_path / "two.db") as gallery:
        for name in names:
            gallery.add(name, cosines[name] * axes[:1] + np.sqrt(1 - cosines[name] ** 2) * axes[1])
        assert gallery.search(axes[0], threshold=0.6)[:2] == ("Q", pytest.approx(0.3, abs=1e-6))
        assert gallery.search(axes[0], threshold=0.2).name is None


def test_a_replaced_file_is_read_afresh(gallery, photo):
    gallery.enroll("Bob", photo(BOB, name="a.jpg"))
    replaced = photo(STRANGER, name="a.jpg")
    assert not gallery.verify("Bob", replaced)
    gallery.enroll("Bob", replaced, force=True)
    assert gallery.verify("Bob", replaced).distance < 1e-6


def test_any_size_and_colour_mode_gives_the_same_person(embedder):
    face = draw_face(ANN, 0)
    forms = [face.resize((700, 900)), face.convert("RGBA"), face.convert("CMYK"), face.quantize()]
    embeddings = embedder([*forms, np.asarray(face)])
    assert np.square(embeddings - embedder(face)).sum(axis=1).max() < 0.05
    np.testing.assert_allclose(np.linalg.norm(embedder(face.convert("L"))), 1, rtol=1e-5)


def test_other_weights_are_refused(run, gallery):
    model = jaxvision.load(run).model
    model.projection[...] *= -1
    other = faces.Recognizer(faces.Embedder(model, gallery.embedder.spec), gallery.path)
    with other, pytest.raises(UserError, match="made with another model"):
        other.identify(draw_face(ANN, 0))


def test_calibrating_on_ones_own_people_sets_the_threshold(run, command, photo, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    paths = [photo(person, picture) for person in range(600, 620) for picture in range(2)]
    arguments = ("--data", tmp_path / "photos", "--false-accept-rate", 0.1)
    assert command("faces", "calibrate", copy, *arguments)[0] == 0
    embedder, person = jaxvision.load(copy), np.arange(40) // 2
    embeddings = embedder(paths)
    distances = np.square(embeddings[:, None] - embeddings).sum(axis=-1)[person[:, None] != person]
    assert np.mean(distances <= embedder.calibration.threshold) == pytest.approx(0.1, abs=0.003)


def test_predict_prints_embeddings(run, command, embedder, photo):
    (row,) = json.loads(command("predict", run, photo(ANN), "--json")[1])
    np.testing.assert_allclose(row["embedding"], embedder(photo(ANN)), atol=1e-6)


def test_copies_of_the_training_people_are_not_scored(run, command, tmp_path, photo):
    trained = PeopleSplits("synthetic").for_training()[0].sample(each=2, total=6)
    for index, face in enumerate(trained.faces):
        path = tmp_path / f"photos/copy of {face.person}/{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_image(path, face.read(read_image))
    status, _, errors = command("evaluate", run, "--data", tmp_path / "photos")
    assert status == 2 and "trained on 3 of these 3 people" in errors
    for person, picture in np.ndindex(4, 2):
        photo(ANN + person, picture)
    _, output, errors = command("evaluate", run, "--data", tmp_path / "photos", "--json")
    assert json.loads(output)["people"] == 4 and "they are left out" in errors


def test_a_collapse_stops_training(command, tmp_path, monkeypatch):
    monkeypatch.setattr(Siamese, "__call__", lambda _, images: np.eye(128)[[0] * len(images)])
    monkeypatch.setattr(request, "default_optimizer", lambda rate, **_: optax.sgd(rate))
    options = ("--data", "synthetic", "--out", tmp_path, "--epochs", 5, "--loss", "hard")
    status, _, errors = command("train", "faces", *options)
    assert status == 2 and int(re.findall(r"step (\d+): the embeddings have coll", errors)[0]) <= 10


@pytest.mark.parametrize(
    "options", [("--batch-size", 30), ("--false-accept-rate", 1), ("--images-per-person", 1)]
)
def test_settings_that_cannot_work_are_refused_before_anything_is_written(
    command, tmp_path, options
):
    status, _, errors = command(
        "train", "faces", "--data", "synthetic", "--out", tmp_path, *options
    )
    assert status == 2 and f"{options[0]} must be" in errors and not list(tmp_path.iterdir())


def test_fine_tuning_remembers_the_earlier_runs_people(run, embedder, tmp_path):
    later, splits = Run(folder=tmp_path, task="faces", settings={}), PeopleSplits("synthetic")
    new = splits.read("test").faces[:12]
    mixed = {"train": splits.read("val"), "val": People([*splits.read("train").faces[:12], *new])}
    assert leakage.new_people(later, Run.open(run), embedder.spec, PeopleSplits(mixed)).faces == new
    with pytest.raises(UserError, match="--subject must be photographs, as in --init"):
        jaxvision.train(FacesConfig(data="synthetic", out=tmp_path, init=run, subject="drawings"))


def test_a_colour_profile_shifts_no_embedding(embedder, tmp_path):
    draw_face(0, 0).save(tmp_path / "a.jpg")
    draw_face(0, 0).save(tmp_path / "b.jpg", icc_profile=display_p3())
    assert (read_image(tmp_path / "a.jpg") != read_image(tmp_path / "b.jpg")).any()
    np.testing.assert_array_equal(embedder(tmp_path / "a.jpg"), embedder(tmp_path / "b.jpg"))


def on_a_wall(person):
    wall, face = Image.new("RGB", (160, 160), "beige"), draw_face(person, 0).resize((64, 64))
    wall.paste(face, (48, 48))
    return wall


def test_what_is_no_typical_face_is_neither_enrolled_nor_named(gallery):
    chessboard = np.uint8(255 * (np.indices((64, 64)) // 8).sum(axis=0) % 510)
    for image in (0 * chessboard, chessboard, on_a_wall(BOB)):
        with pytest.raises(UserError, match="--force"):
            gallery.enroll("Bob", image)
    gallery.enroll("Bob", on_a_wall(BOB), force=True)
    found = gallery.identify([on_a_wall(person) for person in range(600, 620)])
    assert all(one.name is None and one.refusal for one in found)


def as_released(run, folder, data):
    """Copies a run, and takes away what version 0.1.0 did not store."""
    copy = shutil.copytree(run, folder, ignore=shutil.ignore_patterns("typical_images.npz"))
    config = json.loads((copy / "config.json").read_text())
    config["settings"]["data"] = data
    (copy / "config.json").write_text(json.dumps(config))
    embedder = jaxvision.load(copy)
    embedder.calibration = Calibration(*embedder.calibration[:5])
    return embedder


def doubted(embedder, images):
    return np.mean([bool(face.doubt) for face in embedder.face(images)])


def test_a_stored_run_doubts_what_is_no_face_by_its_weights_alone(run, tmp_path):
    embedder = as_released(run, tmp_path / "run", str(tmp_path / "gone"))
    assert doubted(embedder, [np.full((9, 9, 3), x, np.uint8) for x in (0, 128, 255)]) == 1
    assert doubted(embedder, random_patterns(32, 64)[32:]) > 0.6
    assert doubted(embedder, [draw_face(person, 0) for person in range(600, 700)]) < 0.05
    assert embedder.known == (None, None)


def test_a_stored_run_learns_from_its_data_once_and_stays_as_it_is(run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    embedder = as_released(run, tmp_path / "run", "synthetic")
    files = set(embedder.run.folder.rglob("*"))
    assert doubted(embedder, [on_a_wall(person) for person in range(600, 610)]) == 1
    assert doubted(embedder, [draw_face(person, 0) for person in range(600, 700)]) < 0.05
    assert set(embedder.run.folder.rglob("*")) == files
    later = as_released(run, tmp_path / "moved", str(tmp_path / "gone"))
    assert later.known.typical and later.known.limits == embedder.known.limits


def test_a_nearly_strange_image_must_come_nearer_unless_the_threshold_is_given(gallery):
    face = gallery.embedder.face(draw_face(ANN, 1))
    _, distance, threshold, *_ = found = gallery.search(face)
    odd = face._replace(judgement=Judgement(0.9 * distance / threshold, "it is odd"))
    assert found and not gallery.search(odd) and gallery.search(odd, threshold=threshold)
    assert gallery.search(odd).refusal == f"it is odd, so it must be within {0.9 * distance:.3f}"


def test_the_limits_are_stored_but_not_logged(run, embedder):
    row = next(row for row in read_log(run) if row["split"] == "val")
    assert "threshold" in row and "pattern_limit" not in row and embedder.calibration.pattern_limit


def test_a_second_name_and_several_people_under_one_name_are_refused(gallery):
    with pytest.raises(UserError, match="looks like 'Ann'"):
        gallery.enroll("Bob", draw_face(ANN, 0))
    with pytest.raises(UserError, match="photographs of 'Bob'"):
        gallery.enroll("Bob", [draw_face(person, 0) for person in range(600, 605)])
    gallery.enroll("Bob", [draw_face(BOB, index) for index in range(5)])


def test_no_match_exits_with_1_unless_json_is_given(run, command, gallery, photo):
    arguments = "faces", "verify", run, gallery.path, "Ann", photo(BOB)
    assert (command(*arguments)[0], command(*arguments, "--json")[0]) == (1, 0)


def test_calibrating_on_two_people_is_refused(run, command, photo, tmp_path):
    for person, index in np.ndindex(2, 3):
        photo(ANN + person, index)
    status, _, errors = command("faces", "calibrate", run, "--data", tmp_path / "photos")
    assert status == 2 and "takes 16 people" in errors and not (run / "calibration.json").exists()


def test_threads_share_a_recognizer(gallery):
    def visit(person):
        gallery.enroll(str(person), draw_face(person, 0), force=True)
        return gallery.identify(draw_face(person, 0)).name

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(visit, range(600, 608))) == list(map(str, range(600, 608)))
