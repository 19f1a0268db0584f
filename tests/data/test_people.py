import io
import zipfile
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from jaxvision import UserError, data
from jaxvision.data.cartoons import draw_face
from jaxvision.data.identities.drawings import are_drawings, read_drawing
from jaxvision.data.io import limits
from jaxvision.faces.protocols import draw_pairs

NAMES = ["Ann", "O'Brien", "Val_Kilmer", "李", "Test Pilot", "Zoë"]


def png(tone):
    file = io.BytesIO()
    Image.new("L", (8, 8), tone).save(file, "PNG")
    return file.getvalue()


def pictures(pattern="{name}/{name}_{i:04}.png", names=NAMES):
    """Two images a person, whose tone says which they are."""
    return {
        pattern.format(name=name, i=i): png(10 * NAMES.index(name) + i)
        for name in names
        for i in (1, 2)
    }


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def tones(people, indices):
    return [int(people.faces[i].read(data.read_image)[0, 0, 0]) for i in indices]


def contents(people):
    return {name.split("/")[-1]: tones(people, group) for name, group in people.groups.items()}


CLUTTER = {"__MACOSX/Ann/._1.png": "x", "Ann/._1.png": "x", "Ann/Thumbs.db": "x", "a.png": png(0)}
LAYOUTS = {
    "folders": pictures() | CLUTTER,
    "nested": pictures("all/group.1/{name}/{i}.PNG"),
    "flat": pictures("{name}_{i:04}.png"),
    "flat from Windows": pictures("train/{name} ({i}).png"),
    "archive": {"faces.ZIP": zipped(pictures() | CLUTTER)},
    "archive from Windows": {"faces.zip": zipped(pictures("all\\{name}\\{i}.png"))},
    "archive and its contents": {"faces.zip": zipped(pictures())} | pictures(),
    "archive unpacked, less a bad image": {"faces.zip": zipped(pictures() | {"Ann/x.png": "x"})}
    | pictures(),
    "archive of other people": {"more.zip": zipped(pictures("{name}/{i}.png", NAMES[:2]))}
    | pictures("{name}/{i}.png", NAMES[2:]),
    "notes beside them": pictures() | {"people_notes.txt": "to do"},
    "an archive each": {f"{name}.zip": zipped(pictures("{i}.png", [name])) for name in NAMES},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_people(tmp_path, layout):
    people = data.PeopleSplits(write(tmp_path, LAYOUTS[layout])).read("train")
    assert contents(people) == {name: [10 * n + 1, 10 * n + 2] for n, name in enumerate(NAMES)}


def test_nobody_is_in_two_splits(tmp_path):
    files = pictures("train/all/{name}/{i}.png") | pictures("test/{name}/{i}.png", NAMES[:2])
    splits = data.PeopleSplits(write(tmp_path, files))
    train, val = splits.for_training()
    name, test = splits.for_evaluation(None, trained_on=True)
    assert name == "test" and list(test.groups) == NAMES[:2]
    assert sorted([*train.groups, *val.groups, *test.groups]) == sorted(NAMES)


def test_without_a_test_split_evaluation_takes_the_held_out_people(tmp_path):
    splits = data.PeopleSplits(write(tmp_path, {"a.zip": zipped(pictures())}) / "a.zip")
    name, people = splits.for_evaluation(None, trained_on=True)
    assert name == "val" and people.groups.keys() == splits.for_training()[1].groups.keys()


@pytest.mark.parametrize("as_text", [False, True])
def test_tfds_labels_are_people_and_shared_ones_are_parted(build_tfds, as_text):
    import tensorflow_datasets as tfds

    label = tfds.features.Text() if as_text else tfds.features.ClassLabel(names=NAMES)
    rows = [
        {"image": png(10 * n + i), "label": name} for n, name in enumerate(NAMES) for i in (1, 2)
    ]
    features = {"image": tfds.features.Image(), "label": label}
    splits = data.PeopleSplits(
        build_tfds(f"people{as_text:d}", features, {"train": rows, "test": rows})
    )
    train, test = contents(splits.read("train")), contents(splits.read("test"))
    assert (len(train), len(test)) == (4, 2)
    assert train | test == {name: [10 * n + 1, 10 * n + 2] for n, name in enumerate(NAMES)}


PAIRS = "1\nAnn\t1\t2\nAnn\t2\tO'Brien\t1\n"


@pytest.mark.parametrize("name", ["pairsDevTest.txt", "pairs.txt"])
@pytest.mark.parametrize(
    "text",
    [PAIRS, PAIRS[2:], PAIRS.replace("\t", "  "), "\ufeff" + PAIRS.replace("\n", "\t\r\n\r\n")],
)
def test_lfw_pairs_name_the_test_people(tmp_path, name, text):
    splits = data.PeopleSplits(write(tmp_path, pictures() | {name: text}))
    test = splits.read("test")
    assert [tones(test, pair) for pair in test.pairs] == [[1, 2], [2, 11]]
    assert set(splits.read("train").groups) == set(NAMES[2:])


def test_lfw_pairs_of_trained_people_are_refused(tmp_path):
    everyone = "".join(f"{name}\t2\n" for name in NAMES[2:])
    folds = "".join(f"{name}\t1\t2\n{name}\t1\tAnn\t1\n" for name in NAMES[2:])
    lists = {"pairsDevTest.txt": PAIRS, "peopleDevTrain.txt": everyone, "pairs.txt": folds}
    splits = data.PeopleSplits(write(tmp_path, pictures() | lists))
    with pytest.raises(UserError, match="trained on 2 of the 5 people in the split 'pairs'"):
        splits.for_evaluation("pairs", trained_on=True)


def test_omniglot_runs_become_trials_and_are_not_trained_on(tmp_path):
    run = {f"run01/{name}.png": png(200 + i) for i, name in enumerate(["training/a", "training/b"])}
    run |= {f"run01/{name}.png": png(210 + i) for i, name in enumerate(["test/x", "test/y"])}
    run["run01/class_labels.txt"] = (
        "run01/test/x.png run01/training/b.png\r\nrun01\\test\\y.png run01\\training\\a.png\r\n"
    )
    splits = data.PeopleSplits(write(tmp_path, pictures() | {"all_runs.zip": zipped(run)}))
    test = splits.read("test")
    ((enrolled, queries),) = test.trials
    assert (tones(test, enrolled), tones(test, queries)) == ([200, 201], [210, 211])
    assert test.labels[queries].tolist() == test.labels[enrolled][::-1].tolist()
    assert draw_pairs(test).tolist() == [[2, 1], [3, 0], [2, 0], [3, 1]]
    assert set(splits.read("train").groups) == set(NAMES)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "x"}, "found no images"),
        (pictures(names=NAMES[:3]), "too few people: .* needs 4 .* there are 3"),
        (pictures("{name}/only.png"), "nobody has two images"),
        ({"faces.zip": zipped(pictures())[:200]}, "faces.zip: cannot read the zip archive"),
        (pictures() | {"pairs.txt": PAIRS + "Bob\t1\t2"}, "line 4: there are no images of 'Bob'"),
        (pictures() | {"pairs.txt": PAIRS + "Ann\t1\t3"}, "line 4: 'Ann' has no image numbered"),
        (pictures() | {"pairs.txt": PAIRS + "Ann\t1"}, "pairs.txt: line 4: expected"),
        (pictures() | {"pairs.txt": "Ann\t1\t2"}, "pairs.txt: .* cut short"),
        ({"run/class_labels.txt": "run/a/b.png run/a/c.png"}, "line 1: its image .* is missing"),
    ],
)
def test_bad_data_gets_a_line_that_says_so(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        data.PeopleSplits(write(tmp_path, files)).for_training()


def test_a_bad_or_oversized_member_is_named(tmp_path, monkeypatch):
    write(tmp_path, {"a.zip": zipped({"Ann/1.png": "no image", "Bob/1.png": bytes(2000)})})
    monkeypatch.setattr(limits, "MAX_MEMBER_BYTES", 1000)
    bad, large = data.PeopleSplits(tmp_path).read("train").faces
    with pytest.raises(UserError, match=r"a\.zip/Ann/1\.png: not an image"):
        bad.read(data.read_image)
    with pytest.raises(UserError, match=r"a\.zip/Bob/1\.png: unpacks to 2,000 bytes"):
        large.read(data.read_image)


def test_batches_hold_p_people_by_k_images_and_depend_only_on_their_number(tmp_path):
    people = data.PeopleSplits(write(tmp_path, pictures())).read("train")
    make = partial(data.people_batches, data.Portraits(people, data.read_image), people=3, each=2)
    images, labels = make(seed=0)[5]
    pairs = np.sort(images[:, 0, 0, 0].reshape(3, 2))
    assert (pairs % 10 == [1, 2]).all() and (pairs[:, 0] // 10 == pairs[:, 1] // 10).all()
    assert len(set(labels)) == 3 and (labels[::2] == labels[1::2]).all()
    np.testing.assert_array_equal(make(seed=0)[5].images, images)
    assert not np.array_equal(make(seed=1)[5].images, images)


def test_each_orientation_is_a_class_of_its_own():
    image = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    people = data.People([data.identities.Face("a", "", lambda: image)] * 2)
    portraits = data.Portraits(people, data.read_image)
    images, labels = data.people_batches(portraits, people=8, each=2, orientations=8, seed=0)[0]
    assert len({i.tobytes() for i in images}) == len(set(labels)) == 8
    np.testing.assert_array_equal(images[::2], images[1::2])


def letter(corner, scale):
    picture = Image.new("L", (200, 160), 255)
    points = np.array([[0, 0], [0, 30], [20, 30]]) * scale + corner
    ImageDraw.Draw(picture).line(points.ravel().tolist(), fill=0, width=3 * scale)
    return picture


def test_a_drawing_is_framed_alike_wherever_and_however_large_it_is():
    small, large = (read_drawing(letter(*place), 32) for place in [(10, 1), (40, 3)])
    assert np.corrcoef(small.ravel(), large.ravel())[0, 1] > 0.9
    np.testing.assert_array_equal(read_drawing(ImageOps.invert(letter(40, 3)), 32), large)
    assert (read_drawing(Image.new("L", (9, 9), 255), 32) == 255).all()


def test_drawings_are_told_from_photographs():
    assert are_drawings([data.read_image(letter(10, 3))])
    assert not are_drawings(data.read_image(draw_face(person, 0)) for person in range(9))


def test_lfwcrop_as_published(real_data):
    splits = data.PeopleSplits(real_data / "lfwcrop")
    train, test = splits.read("train"), splits.read("test")
    assert (len(train), len(train.groups), len(test), len(test.groups)) == (9525, 4038, 3708, 1711)
    assert np.equal(*test.labels[test.pairs.T]).tolist() == [True] * 500 + [False] * 500
    assert test.faces[test.pairs[0, 1]].origin.endswith("Abdullah_Gul_0014.jpg")
    assert not are_drawings(face.read(data.read_image) for face in train.faces[:20])


def test_omniglot_as_published(real_data):
    splits = data.PeopleSplits(real_data / "omniglot")
    train, test = splits.read("train"), splits.read("test")
    assert (len(train), len(train.groups)) == (2720, 136)
    assert [tuple(map(len, trial)) for trial in test.trials] == [(20, 20)] * 20
    assert are_drawings(face.read(data.read_image) for face in train.faces[::200])
