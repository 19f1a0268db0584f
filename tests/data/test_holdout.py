"""The validation set that is drawn from data without one."""

import io

import numpy as np
import pytest
from PIL import Image

from jaxvision import data
from jaxvision.data import hashes
from jaxvision.data.splits import NEAR_VAL

BOX = [10, 20, 50, 60]


def scene(seed, width=100):
    colours = np.random.default_rng(seed).integers(0, 256, (8, width // 10, 3), np.uint8)
    return np.array(Image.fromarray(colours).resize((width, 80), Image.Resampling.BICUBIC))


def as_jpeg(pixels, quality=75):
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=quality)
    return file.getvalue()


def splits_of(images, labels=None):
    labels = labels or [[0]] * len(images)
    return data.Splits(data.from_arrays(images, [[BOX] * len(own) for own in labels], labels))


def ids(splits):
    return [np.array([example.id for example in part]) for part in splits.for_training()]


@pytest.mark.parametrize("clips", [2, 3, 9])
def test_the_frames_of_a_clip_stay_together(clips):
    length = 45 // clips
    frames = [scene(c, 200)[:, t : t + 100] for c in range(clips) for t in range(length)]
    train, val = ids(splits_of(frames))
    assert len(val) and not set(train // length) & set(val // length)


def test_one_video_is_cut_with_a_gap():
    splits = splits_of([scene(0, 200)[:, t : t + 100] for t in range(45)])
    train, val = ids(splits)
    assert len(val) == 4 and len(train) > 30 and abs(train[:, None] - val).min() > 1
    assert [kind for kind, _ in splits.training_problems()] == [NEAR_VAL] * (41 - len(train))


def on_one_board(count):
    frames = np.tile(scene(0), (count, 1, 1, 1))
    for index, frame in enumerate(frames):
        top, left = 9 * (index // 10), 9 * (index % 10)
        piece = frame[top : top + 9, left : left + 9]
        piece[:] = 255 * (piece.mean() < 128)
    return frames


@pytest.mark.parametrize(
    "images", [on_one_board(60), [scene(i) for i in range(60)], [scene(0)] * 60]
)
def test_other_data_is_split_as_it_always_was(images):
    splits = splits_of(images)
    assert splits.held_out() == splits.as_released().held_out()
    assert len(splits.for_training()[1]) == 6


def test_every_class_keeps_a_box_to_train_on():
    labels = [[i] if i < 50 else [50 + (i - 50) // 2] for i in range(100)]
    splits = splits_of([scene(i) for i in range(100)], labels)
    train, val = splits.for_training()
    assert (len(set(train.column("labels"))), len(val)) == (75, 10)
    assert len(set(splits.as_released().for_training()[0].column("labels"))) < 75


def test_one_person_under_two_names_stays_on_one_side():
    images = [scene(i) for i in range(40)]
    people = data.from_arrays(images + list(map(as_jpeg, images)), labels=np.arange(80) // 2)
    train, val = data.PeopleSplits(people).for_training()
    assert len(val) and not {int(n) % 20 for n in train.groups} & {int(n) % 20 for n in val.groups}


def hashed(images):
    return hashes.hash_images([lambda image=image: image for image in images], threads=True)


def test_a_copy_is_recognised_and_a_moved_piece_is_not():
    known, copies = hashed(on_one_board(20)[:10]), hashed(map(as_jpeg, on_one_board(20)))
    assert hashes.copies_among(copies, known, known[:0]).tolist() == [True] * 10 + [False] * 10


def test_hashes_are_cached_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (path := tmp_path / "a.jpg").write_bytes(as_jpeg(scene(0)))
    first = hashed([path])
    with monkeypatch.context() as patch:
        patch.setattr(hashes, "read_image", pytest.fail)
        assert hashed([path]) == first
    path.write_bytes(as_jpeg(scene(1)))
    assert hashed([path]) == hashed([as_jpeg(scene(1))]) != first


def test_the_chess_sets_camera_does_not_make_its_images_one(real_data):
    splits = data.Splits(data.load(real_data / "chess", "train"))
    train, val = splits.for_training()
    assert len(train) >= 170 and 10 <= len(val) <= 30


def test_resized_copies_of_sharp_jpegs_are_recognised():
    def hashed(images):
        files = [io.BytesIO() for _ in images]
        for image, file in zip(images, files, strict=True):
            image.save(file, "JPEG")
        return hashes.hash_images([file.getvalue for file in files], threads=False)

    blocks = 255 * np.random.default_rng(0).integers(0, 2, (8, 41, 53), np.uint8)
    images = [Image.fromarray(own).resize((613, 523), Image.Resampling.NEAREST) for own in blocks]
    copies = hashed([image.resize((416, 416)) for image in images])
    assert hashes.copies_among(copies, hashed(images), copies[:0]).all()
