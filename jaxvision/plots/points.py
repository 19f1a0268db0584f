"""Landmarks drawn on pictures."""

import math

import numpy as np
from PIL import Image, ImageDraw

from jaxvision.plots.boxes import class_colour


def draw_points(
    image: np.ndarray, points: np.ndarray, truth: np.ndarray | None = None, *, at_least: int = 0
) -> Image.Image:
    """The picture with a dot of its own colour on each point, and a line from there to the truth.

    The picture is enlarged a whole number of times, until its long side is `at_least` pixels.
    """
    zoom = max(1, math.ceil(at_least / max(image.shape[:2])))
    picture = Image.fromarray(image).resize((zoom * image.shape[1], zoom * image.shape[0]))
    pen, radius = ImageDraw.Draw(picture), max(1.5, max(picture.size) / 70)
    for index, point in enumerate(zoom * points):
        if truth is not None and np.isfinite(truth[index]).all():
            pen.line([*point, *zoom * truth[index]], "white", round(radius / 2))
        pen.circle(point.tolist(), radius, class_colour(index), "black" if radius > 2 else None)
    return picture
