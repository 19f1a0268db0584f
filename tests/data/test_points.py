"""Reading landmarks, moving them with their pixels, and cutting backgrounds."""

import json
import zipfile

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jaxvision import UserError, data
from jaxvision.data.augmentation import move_named_points
from jaxvision.data.backgrounds import background_crops

NAN = float("nan")
HEADER = "image,left_eye_x,left_eye_y,right_eye_x,right_eye_y\n"


@pytest.fixture
def read(tmp_path):
    """Reads the text as a file that lies beside the 100 x 60 images a.png and b.png."""
    for name in ("a.png", "b.png"):
        Image.new("RGB", (100, 60)).save(tmp_path / name)

    def read(text, name="points.csv"):
        (tmp_path / name).write_text(text)
        return data.SubjectSplits(tmp_path / name).read("train")

    return read


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "image,x,y,w,h,a_x_1,a_y_1,b_x,b_y\na,1,1,9,9,-2.5,40,160,42\nb,1,1,9,9,-1,-1,60,42\n",
            ("a1", "b"),
        ),
        (HEADER + "a.png,-2.5,40,160,42\nb.png,,,60,42\nc.png,,,,\n", ("left_eye", "right_eye")),
        ("Faces\nfile;x1;x2;y1;y2;split\n\na;-2,5;160;40;42\nb;NA;60;NA;42\n", ("1", "2")),
        (
            "index,path,xmin,ymin,Tip X,Tip Y,tip visible,Base.x,Base.y\n"
            "0,a.png,0,0,-2.5,40,1,160,42\n1,C:\\old\\b.png,0,0,0,0,0,60,42\n",
            ("Tip", "Base"),
        ),
    ],
)
def test_tables_keep_points_outside_and_mask_missing_ones(read, text, names):
    subjects = read(text)
    assert (subjects.names, subjects.sizes().tolist()) == (names, [[60, 100]] * 2)
    np.testing.assert_array_equal(
        subjects.points(), [[[-2.5, 40], [160, 42]], [[NAN] * 2, [60, 42]]]
    )
    batch = data.PointCanvases(subjects, (50, 50))
    assert batch[0].points.tolist() == [[-1.25, 30], [80, 31]]
    assert batch[1].labelled.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a.png,5,6\n", "line 2: 2 coordinates, but the header's 2 points need 4"),
        (HEADER + "a.png,5,6,7,8,9,9\n", "line 2: 7 values under 5 columns"),
        (HEADER + "a.png,5,,7,8\n", "line 2: the y of left_eye is missing"),
        (HEADER + "a.png,5,six,7,8\n", "line 2: the y of left_eye is 'six'"),
        (HEADER + "a.png,5,6,7,1e30\n", "line 2: .* far outside"),
        (HEADER + "a.png,0.3,0.4,0.7,0.4\n", "not in fractions"),
        (HEADER + "a.png,5,6,7,8\na.png,9,6,7,8\n", "line 3: a.png already has other points"),
        (HEADER + "c.png,5,6,7,8\n", "line 2: its image c.png is not under .*--images"),
        (HEADER + "a.png,,,,\n", "no labelled point"),
        (HEADER, "no rows"),
        ("image,nose_x,nose_y,chin_x\na.png,5,6,7\n", "chin_x has no partner"),
        ("a.png,5,6\n", "no header"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(read, text, message):
    with pytest.raises(UserError, match=f"points.csv.*{message}"):
        read(text)


def test_images_come_from_a_zip_and_a_split_column_counts(tmp_path):
    with zipfile.ZipFile(tmp_path / "faces.zip", "w") as archive:
        for folder, width in (("ann", 30), ("bob", 40), ("cy", 50)):
            with archive.open(f"faces/{folder}/1.png", "w") as file:
                Image.new("RGB", (width, 20)).save(file, "png")
    rows = "bob/1.png,5,5,train\ncy/1.png,5,5,Testing\nann/1.png,5,5,train\n"
    (tmp_path / "points.csv").write_text("image,x,y,split\n" + rows)
    splits = data.SubjectSplits(tmp_path / "points.csv", tmp_path / "faces.zip")
    assert sorted(part[0].size[1] for part in splits.for_training()) == [30, 40]
    name, test = splits.for_evaluation(None, trained_on=True)
    assert (name, data.read_image(test[0].source()).shape) == ("test", (20, 50, 3))


def test_an_image_of_val_is_not_trained_on(read, tmp_path):
    read("image,split,x,y\na.png,train,5,5\nb.png,train,5,5\nold/b.png,val,5.01,5\n")
    train, val = data.SubjectSplits(tmp_path / "points.csv").for_training()
    assert ([s.example.id for s in train], len(val)) == (["a.png"], 1)


def coco(*people):
    return json.dumps({
        "images": [{"id": 7, "file_name": "a.png", "width": 100, "height": 60}],
        "annotations": [{"image_id": 7, "category_id": 1, **person} for person in people],
        "categories": [{"id": 1, "keypoints": ["head", "foot"]}],
    })  # fmt: skip


def test_coco_keypoints_give_a_window_for_each_person(read):
    text = coco(
        {"bbox": [20, 10, 20, 20], "keypoints": [30, 12, 2, 0, 0, 0]},
        {"bbox": [60, 0, 40, 60], "keypoints": [70, 5, 1, 90, 65, 2]},
        {"bbox": [0, 40, 9, 9], "keypoints": [0] * 6},
    )
    subjects = read(text, "people.json")
    assert [subject.window for subject in subjects] == [(17, 7, 43, 33), (54, 0, 100, 60)]
    np.testing.assert_array_equal(subjects.points(), [[[13, 5], [NAN] * 2], [[16, 5], [36, 65]]])
    assert (subjects[0].source().shape, subjects.skipped) == ((26, 26, 3), 1)
    assert len(subjects.examples()[0].boxes) == 3
    with pytest.raises(UserError, match=r"annotations\[0\]: 3 values .* 2 points need 6"):
        read(coco({"keypoints": [1, 2, 2]}), "people.json")


def test_a_flip_swaps_left_and_right():
    flip, eyes = np.float32([[-1, 0, 100], [0, 1, 0]]), np.float32([[30, 40], [60, 42]])
    once = move_named_points(flip, eyes, np.array([True, False]), (1, 0))
    assert [x.tolist() for x in once] == [[[40, 42], [70, 40]], [False, True]]
    assert move_named_points(flip, *once, (1, 0))[0].tolist() == eyes.tolist()


@given(
    seed=st.integers(0, 2**31 - 1),
    places=st.tuples(st.integers(17, 25), st.integers(36, 44), *[st.integers(16, 28)] * 2),
)
def test_augmented_points_stay_on_their_pixels(seed, places):
    """The left point is on a red spot and the right on a green one, until a flip swaps them."""
    corners, images = np.reshape(places, (2, 2)).T, np.zeros((4, 48, 64, 3), np.uint8)
    for channel, (x, y) in enumerate(corners):
        images[:, y : y + 3, x : x + 3, channel] = 255
    batch = data.PointBatch(images, np.float32([corners + 1.5] * 4), np.ones((4, 2), bool))
    keys = jax.random.split(jax.random.key(seed), 4)
    settings = data.Augmentation(scale=0.2, shift=0.05, rotation=25, colour=0)
    moved = jax.device_get(data.augment_points(keys, batch, mirror=(1, 0), settings=settings))
    for image, points in zip(moved.images, moved.points, strict=True):
        pixels = np.indices((48, 64))[::-1] + 0.5
        spots = [[np.average(p, weights=image[..., c]) for p in pixels] for c in (0, 1)]
        np.testing.assert_allclose(points, sorted(spots), atol=0.25)


def red_object():
    image = np.zeros((80, 120, 3), np.uint8)
    image[10:70, 60:110, 0] = 255
    fields = {"id": 0, "origin": "", "locate": lambda: image, "size": (80, 120)}
    return data.Example.of(boxes=[60, 10, 110, 70], labels=[0], **fields)


def test_background_crops_miss_the_object():
    crops = list(background_crops([red_object()] * 50, np.array([[30, 30]]), (32, 32)))
    assert len(crops) == 50
    assert max(crop[..., 0].mean() for crop in crops) <= 0.26 * 255


def test_batches_hold_backgrounds_from_the_folder_too(tmp_path):
    Image.new("RGB", (50, 50), (1, 2, 250)).save(tmp_path / "blue.png")
    backgrounds = data.Backgrounds([red_object()], np.array([[30, 30]]), (32, 32), tmp_path)
    assert np.mean([(backgrounds[i] == (1, 2, 250)).all() for i in range(200)]) == 0.5
    subject = data.PointBatch(np.zeros((32, 32, 3), np.uint8), np.ones((1, 2)), np.array([True]))
    blank = subject._replace(labelled=np.array([False]))
    batch = backgrounds.mixed_into([subject], blank, 32, seed=0)[3]
    assert batch.labelled.sum() == 28
    anew = data.Backgrounds([red_object()], np.array([[30, 30]]), (32, 32), tmp_path)
    resumed = anew.mixed_into([subject], blank, 32, seed=0)[3:][0]
    np.testing.assert_array_equal(resumed.images, batch.images)


def test_real_keypoints(real_data):
    people = data.SubjectSplits(real_data / "coco_val50").read("val")
    assert (len(people), people.skipped, len(people.names)) == (46, 81, 17)


def test_a_bad_image_in_a_zip_is_named_by_its_row(tmp_path):
    with zipfile.ZipFile(tmp_path / "faces.zip", "w") as archive:
        archive.writestr("a.png", "text")
    (tmp_path / "points.csv").write_text("image,x,y\na.png,5,5\n")
    with pytest.raises(UserError, match="line 2: its image: not an image"):
        data.SubjectSplits(tmp_path / "points.csv", tmp_path / "faces.zip").read("train")
