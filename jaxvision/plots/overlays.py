"""Boxes, keypoints and score maps drawn on images, and contact sheets."""

import colorsys
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_LONGEST_NAME = 60
_MOST_CAPTIONS = 200
_ROOM_FOR_A_NAME, _ROOM_FOR_A_NUMBER = 0.15, 0.3
"""How much of the objects' boxes, as a sum of shares, one caption may cover."""
_OPACITY = 0.65


def class_colour(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep any number of hues apart.
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb((0.14 + label * 0.618) % 1, 0.7, 1))


def _own_font() -> str:
    """Finds Matplotlib's DejaVu, which has far more scripts than Pillow's own font."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@cache
def _system_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts  # Matplotlib loads slowly.

    # A "last resort" font claims every character, and draws a box for each.
    paths = (path for path in findSystemFonts() if "lastresort" not in path.lower())
    return sorted(paths, key=lambda path: (len(Path(path).name), path))  # Plain styles are shorter.


@cache
def _font_file(letters: frozenset[str]) -> str | None:
    """Finds a font that has these letters, and digits: our own, or else one of the system's."""
    if not letters:
        return _own_font()
    from matplotlib.ft2font import FT2Font

    for path in [_own_font(), *_system_fonts()]:
        with suppress(OSError, RuntimeError):
            font = FT2Font(path)
            if font.scalable and all(map(font.get_char_index, map(ord, {*letters, *"0a("}))):
                return path
    return None


def _letters(text: str) -> frozenset[str]:
    return frozenset(letter for letter in text if not letter.isascii() and letter.isprintable())


_font_at = cache(ImageFont.truetype)


def _font(size: int, text: str = "") -> ImageFont.FreeTypeFont:
    return _font_at(_font_file(_letters(text)) or _own_font(), size)


def _legible(name: str, label: int) -> str:
    """Shortens a class's name, or gives its number where no font has its letters."""
    name = " ".join(name.split())[:_LONGEST_NAME]
    return name if _font_file(_letters(name)) else f"class {label + 1}"


def _hidden(places: np.ndarray, things: np.ndarray) -> np.ndarray:
    """Sums, for each `xyxy` place, the shares of the things' boxes that it would cover."""
    low = np.maximum(places[:, None, :2], things[:, :2])
    sides = np.maximum(np.minimum(places[:, None, 2:], things[:, 2:]) - low, 0)
    return (sides.prod(axis=2) / np.maximum(things[:, 2:] - things[:, :2], 1).prod(axis=1)).sum(1)


class _Captions:
    """Finds places for text on an image that hide as little as possible of the boxes and itself."""

    def __init__(self, canvas: Image.Image, boxes: np.ndarray, font_size: int) -> None:
        self._canvas, self._font, self._things = canvas, partial(_font, font_size), boxes
        self._height = font_size + 3
        self._placed: list[tuple[np.ndarray, str, int]] = []

    def _width(self, text: str) -> float:
        return self._font(text).getlength(text) + 4

    def _best(self, corners: list, size: np.ndarray) -> tuple[np.ndarray, float]:
        inside = np.maximum(np.minimum(corners, self._canvas.size - size), 0)
        places = np.hstack([inside, inside + size])
        costs = _hidden(places, self._things)
        first = np.argmax(costs <= costs.min() + 0.04)  # The earlier corners are the usual ones.
        return places[first], costs[first]

    def _place(self, place: np.ndarray, text: str, label: int) -> None:
        self._placed.append((place, text, label))
        self._things = np.vstack([self._things, *[place] * 5])  # Text must not be covered at all.

    def add(self, box: np.ndarray, text: str, label: int, most_hidden: float) -> bool:
        """Puts text above, below, beside or in a box, and tells whether there was room."""
        (left, top, right, bottom), width, height = box, self._width(text), self._height
        corners = [(x, y) for y in (top - height, bottom) for x in (left, right - width)]
        corners += [(x, y) for x in (right, left - width, left) for y in (top, bottom - height)]
        place, cost = self._best(corners, np.array([width, height]))
        if cost <= most_hidden:
            self._place(place, text, label)
        return cost <= most_hidden

    def add_legend(self, entries: dict[int, str]) -> None:
        """Puts a table in a corner, with the number of columns that hides the least."""
        cell = np.array([max(map(self._width, entries.values())), self._height])
        far, options = self._canvas.size, []
        for columns in range(1, max(1, int(far[0] // cell[0])) + 1):
            size = cell * (columns, math.ceil(len(entries) / columns))
            place, cost = self._best([(0, 0), (far[0], 0), (0, far[1]), far], size)
            options.append(((size[1] > far[1], cost, size.prod()), columns, place[:2]))
        _, columns, origin = min(options, key=lambda option: option[0])
        for index, (label, text) in enumerate(entries.items()):
            corner = origin + cell * divmod(index, columns)[::-1]
            self._place(np.hstack([corner, corner + cell]), text, label)

    def draw(self) -> None:
        pen = ImageDraw.Draw(self._canvas)
        for place, text, label in self._placed:
            pale = tuple(x + (255 - x) // 4 for x in class_colour(label))  # Black text shows on it.
            pen.rectangle((place - [0, 0, 1, 1]).tolist(), fill=pale)
            baseline = round(place[0]) + 2, round(place[1]) + self._font("").getmetrics()[0]
            pen.text(baseline, text, fill="black", font=self._font(text), anchor="ls")


def _captions(
    canvas: Image.Image, boxes: np.ndarray, labels: list[int], names: dict[int, str], scores: Any
) -> _Captions:
    """Names each box if all have room for that, and else numbers them, with a legend."""
    side, usual = max(canvas.size), np.median(boxes[:, 2:] - boxes[:, :2])
    size = max(10, int(np.clip(usual / 4, side / 110, side / 55)))
    ends = [""] * len(boxes) if scores is None else [f" {score:.2f}" for score in scores]
    named, few = _Captions(canvas, boxes, size), len(boxes) <= _MOST_CAPTIONS
    rows, room = zip(boxes, labels, ends, strict=True), _ROOM_FOR_A_NAME if len(boxes) > 1 else 1
    if few and all(named.add(box, names[label] + end, label, room) for box, label, end in rows):
        return named
    numbered, counts = _Captions(canvas, boxes, size), Counter(labels)
    prefix = {label: f"{label + 1} " * (len(counts) > 1) for label in sorted(counts)}
    numbered.add_legend({i: f"{number}{names[i]} ({counts[i]})" for i, number in prefix.items()})
    for box, label in zip(boxes, labels if few and len(counts) > 1 else (), strict=False):
        numbered.add(box, str(label + 1), label, _ROOM_FOR_A_NUMBER)
    return numbered


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str] | None,
    scores: np.ndarray | None = None,
) -> Image.Image:
    """Draws each box in its class's colour, with the first on top, and with `classes` its name."""
    canvas = Image.fromarray(image)
    pen, line = ImageDraw.Draw(canvas), max(1, round(max(canvas.size) / 350))
    for box, label in zip(boxes[::-1], labels[::-1], strict=True):
        width = int(np.clip((box[2:] - box[:2]).min() / 6, 1, line))
        pen.rectangle(box.tolist(), outline=class_colour(label), width=width)
    if classes is not None and len(boxes):
        names = {i: _legible(classes[i], i) for i in set(labels.tolist())}
        _captions(canvas, np.asarray(boxes, float), labels.tolist(), names, scores).draw()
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


def draw_dots(canvas: Image.Image, points: np.ndarray, radius: float) -> None:
    """Draws a dot of its own colour on each keypoint."""
    pen = ImageDraw.Draw(canvas)
    for index, point in enumerate(points):
        pen.circle(point.tolist(), radius, class_colour(index), "black" if radius > 2 else None)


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
    draw_dots(canvas, zoom * points, radius)
    return canvas


def draw_score_map(image: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Stretches `[rows, columns]` scores over an image: clear at 0, red at half, white at 1."""
    canvas = Image.fromarray(image)
    levels = Image.fromarray(np.round(255 * scores).astype(np.uint8))
    levels = levels.resize(canvas.size, Image.Resampling.NEAREST)
    heat = ImageOps.colorize(levels, black="indigo", mid="orangered", white="lightyellow")
    cover = levels.point(lambda level: min(3 * level, 255) * _OPACITY)
    return np.asarray(Image.composite(heat, canvas, cover))
