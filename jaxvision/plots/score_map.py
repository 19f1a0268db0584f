"""A map of scores, laid over its picture."""

import numpy as np
from PIL import Image, ImageOps

_OPACITY = 0.65


def draw_score_map(image: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Stretches `[rows, columns]` scores over a picture: clear at 0, red at half, white at 1."""
    picture = Image.fromarray(image)
    levels = Image.fromarray(np.round(255 * scores).astype(np.uint8))
    levels = levels.resize(picture.size, Image.Resampling.NEAREST)
    heat = ImageOps.colorize(levels, black="indigo", mid="orangered", white="lightyellow")
    cover = levels.point(lambda level: min(3 * level, 255) * _OPACITY)
    return np.asarray(Image.composite(heat, picture, cover))
