"""A mirror image never changes the class, whatever the classes are called."""

from pathlib import Path
from string import ascii_lowercase

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import jaxvision
from jaxvision import config, data
from jaxvision.detection.mirroring import mirroring_is_safe

FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")


def glyphs(characters, count=40):
    """Images of two characters each, in any colour, with loose boxes and meaningless names."""
    rng, images, boxes = np.random.default_rng(0), [], []
    labels = rng.integers(len(characters), size=(count, 2))
    for pair in labels:
        images.append(Image.fromarray(rng.integers(60, 140, (128, 128, 3), np.uint8)))
        pen = ImageDraw.Draw(images[-1])
        for x, label in zip((8, 68), pair, strict=True):
            font, place = ImageFont.truetype(FONT, rng.integers(28, 50)), (x, rng.integers(5, 60))
            pen.text(place, characters[label], tuple(rng.integers(170, 256, 3).tolist()), font)
            left, top, right, bottom = font.getmask(characters[label]).getbbox()
            corner = np.tile(pen.textbbox(place, characters[label], font)[:2], 2)
            boxes.append(np.add(corner, [left, top, right, bottom]) + rng.uniform(-1.5, 1.5, 4))
    names = [f"class {index}" for index in range(len(characters))]
    return data.from_arrays(images, np.reshape(boxes, (count, 2, 4)), labels, names)


def faces(layout, count=30):
    """Images of a face with eyes of two classes that look the same, and lie as `layout` says."""
    rng, images, boxes, labels = np.random.default_rng(0), [], [], []
    for index in range(count):
        images.append(Image.fromarray(rng.integers(60, 140, (64, 256, 3), np.uint8)))
        pen, x = ImageDraw.Draw(images[-1]), rng.integers(190)
        face, eyes = [x, 2, x + 60, 62], [[x + a, 20, x + a + 16, 36] for a in (8, 36)]
        other, side = [x, 48, x + 60, 62], index % 2
        objects = {
            "one eye of a face": {side: eyes[side], 2: face},
            "two eyes alone": {0: eyes[0], 1: eyes[1]} if index % 3 else {2: face},
            "side of the image": {side: np.add([x // 2, 9, x // 2 + 16, 25], [128 * side, 0] * 2)}
            | {2: other},
            "anywhere": {side: eyes[0], 1 - side: eyes[1], 2: face},
        }[layout]
        for label, box in sorted(objects.items(), reverse=True):
            (pen.rectangle if label == 2 else pen.ellipse)([*box], "tan" if label == 2 else "blue")
        boxes.append(np.array([*objects.values()]) + rng.uniform(-1, 1, (len(objects), 4)))
        labels.append([*objects])
    return data.from_arrays(images, boxes, labels, ["a", "b", "c"])


@pytest.mark.parametrize("layout", ["one eye of a face", "two eyes alone", "side of the image"])
def test_no_flips_where_look_alike_classes_differ_by_their_side(layout):
    assert not mirroring_is_safe(faces(layout))


def test_flips_where_look_alike_classes_lie_on_either_side():
    assert mirroring_is_safe(faces("anywhere"))


def test_no_flips_where_only_a_small_part_of_an_object_faces_one_way():
    rng, labels, images = np.random.default_rng(0), np.arange(60) % 3, []
    for label in labels:
        images.append(Image.fromarray(rng.integers(60, 80, (48, 48, 3), np.uint8)))
        pen, x = ImageDraw.Draw(images[-1]), (14, 32, 23)[label]
        pen.ellipse([4, 4, 43, 43], "white")
        pen.rectangle([x, 20, x + 1, 27], "silver")
    boxes = np.tile([4, 4, 44, 44], (60, 1, 1))
    assert not mirroring_is_safe(data.from_arrays(images, boxes, labels[:, None], [*"abc"]))


def test_flips_where_drawing_alone_makes_objects_a_little_lopsided():
    assert mirroring_is_safe(data.load("synthetic"))


@pytest.mark.parametrize("characters", ["←→", "←→●■", "bd", "0123456789", ascii_lowercase])
def test_eight_images_are_enough_to_turn_flips_off(characters):
    assert not mirroring_is_safe(glyphs(characters, 8))


@pytest.mark.parametrize(
    "characters", ["←→", "←→●■", "bd", "25", "0123456789", "→", "●●", "bdAHOXTV", "⊢⊣●■", "◐◑▲■"]
)
def test_no_flips_where_a_side_matters_or_the_classes_look_alike(characters):
    assert not mirroring_is_safe(glyphs(characters))


@pytest.mark.parametrize("characters", ["↑↓", "●■▲", "●"])
def test_flips_where_they_keep_every_class(characters):
    assert mirroring_is_safe(glyphs(characters))


@pytest.mark.parametrize(
    "task", [config.YoloConfig, config.LocalizerConfig, config.SlidingWindowConfig]
)
def test_detectors_follow_the_rule_and_print_it(task, tmp_path):
    recipe = jaxvision.recipe(task(out=tmp_path, epochs=1, backbone="tiny"), data=glyphs("←→", 20))
    assert not recipe.training.augmentation.flip
    assert "augmentation: no flips, scale" in recipe.summary


def test_the_options_overrule_it(tmp_path):
    def flips(characters, **options):
        settings = config.LocalizerConfig(out=tmp_path, epochs=1, backbone="tiny", **options)
        return jaxvision.recipe(settings, data=glyphs(characters, 20)).training.augmentation.flip

    assert flips("←→", always_flip=True) and flips("↑↓") and not flips("↑↓", flip=False)
