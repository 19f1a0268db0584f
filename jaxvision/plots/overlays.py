"""Boxes, keypoints and score maps drawn on images, and contact sheets."""

import colorsys
import math
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_LONGEST_NAME = 60
_OPACITY = 0.65


def class_colour(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep any number of hues apart.
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb((0.14 + label * 0.618) % 1, 0.7, 1))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Loads Matplotlib's DejaVu, which has far more scripts than Pillow's own font."""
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
    """Draws each box in its class's colour and under its name, with the first on top."""
    canvas = Image.fromarray(image)
    pen, side = ImageDraw.Draw(canvas), max(canvas.size)
    font, line = _font(max(9, side // 55)), max(1, round(side / 350))
    for box, label in zip(boxes[::-1], labels[::-1], strict=True):
        pen.rectangle(box.tolist(), outline=class_colour(label), width=line)
    for index in reversed(range(len(boxes))):
        text = " ".join(classes[labels[index]].split())[:_LONGEST_NAME]
        text += "" if scores is None else f" {scores[index]:.2f}"
        width, height = font.getlength(text) + 4, font.size + 3
        left = max(0, min(boxes[index, 0], canvas.width - width))
        top = max(0, boxes[index, 1] - height)
        pen.rectangle((left, top, left + width, top + height), fill=class_colour(labels[index]))
        pen.text((left + 2, top), text, fill="black", font=font)
    return canvas


def contact_sheet(images: Sequence[Image.Image], columns: int = 4) -> Image.Image:
    """Lays the images out in rows, in cells of the first one's size."""
    (width, height), gap = images[0].size, 4
    columns = min(columns, len(images))
    rows = math.ceil(len(images) / columns)
    size = (columns * (width + gap) - gap, rows * (height + gap) - gap)
    sheet = Image.new("RGB", size, "white")
    for index, image in enumerate(images):
        corner = (index % columns * (width + gap), index // columns * (height + gap))
        sheet.paste(ImageOps.pad(image, (width, height), color="white"), corner)
    return sheet


def draw_points(
    image: np.ndarray, points: np.ndarray, truth: np.ndarray | None = None, *, at_least: int = 0
) -> Image.Image:
    """Draws a dot of its own colour on each keypoint, and a line from it to the ground truth.

    The image is enlarged a whole number of times, until its long side is `at_least` pixels.
    """
    zoom = max(1, math.ceil(at_least / max(image.shape[:2])))
    canvas = Image.fromarray(image).resize((zoom * image.shape[1], zoom * image.shape[0]))
    pen, radius = ImageDraw.Draw(canvas), max(1.5, max(canvas.size) / 70)
    for index, point in enumerate(zoom * points):
        if truth is not None and np.isfinite(truth[index]).all():
            pen.line([*point, *zoom * truth[index]], "white", round(radius / 2))
        pen.circle(point.tolist(), radius, class_colour(index), "black" if radius > 2 else None)
    return canvas


def draw_score_map(image: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Stretches `[rows, columns]` scores over an image: clear at 0, red at half, white at 1."""
    canvas = Image.fromarray(image)
    levels = Image.fromarray(np.round(255 * scores).astype(np.uint8))
    levels = levels.resize(canvas.size, Image.Resampling.NEAREST)
    heat = ImageOps.colorize(levels, black="indigo", mid="orangered", white="lightyellow")
    cover = levels.point(lambda level: min(3 * level, 255) * _OPACITY)
    return np.asarray(Image.composite(heat, canvas, cover))
