"""A mirror image never changes the class, whatever the classes are called."""

from pathlib import Path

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


@pytest.mark.parametrize("characters", ["←→", "←→●■", "bd", "25", "0123456789", "→", "●●"])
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
