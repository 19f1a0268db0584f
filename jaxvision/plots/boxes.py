"""Boxes drawn on pictures, and contact sheets."""

import colorsys
import math
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_LONGEST_NAME = 60


def class_colour(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep any number of hues apart.
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb((0.14 + label * 0.618) % 1, 0.7, 1))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu, which has far more scripts than Pillow's own font."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    scores: np.ndarray | None = None,
) -> Image.Image:
    """The picture with each box in its class's colour and under its name. The first is on top."""
    picture = Image.fromarray(image)
    pen, side = ImageDraw.Draw(picture), max(picture.size)
    font, line = _font(max(9, side // 55)), max(1, round(side / 350))
    for box, label in zip(boxes[::-1], labels[::-1], strict=True):
        pen.rectangle(box.tolist(), outline=class_colour(label), width=line)
    for index in reversed(range(len(boxes))):
        text = " ".join(classes[labels[index]].split())[:_LONGEST_NAME]
        text += "" if scores is None else f" {scores[index]:.2f}"
        width, height = font.getlength(text) + 4, font.size + 3
        left = max(0, min(boxes[index, 0], picture.width - width))
        top = max(0, boxes[index, 1] - height)
        pen.rectangle((left, top, left + width, top + height), fill=class_colour(labels[index]))
        pen.text((left + 2, top), text, fill="black", font=font)
    return picture


def contact_sheet(pictures: Sequence[Image.Image], columns: int = 4) -> Image.Image:
    """The pictures in rows, in cells of the first one's size."""
    (width, height), gap = pictures[0].size, 4
    columns = min(columns, len(pictures))
    rows = math.ceil(len(pictures) / columns)
    size = (columns * (width + gap) - gap, rows * (height + gap) - gap)
    sheet = Image.new("RGB", size, "white")
    for index, picture in enumerate(pictures):
        corner = (index % columns * (width + gap), index // columns * (height + gap))
        sheet.paste(ImageOps.pad(picture, (width, height), color="white"), corner)
    return sheet
