"""Generated street scenes with pedestrians, cars and motorcycles."""

import zlib
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.splits import Source, lazily

_HEIGHT, _WIDTH, _HORIZON = 192, 256, 70

_SPLITS = {"train": 600, "val": 64, "test": 128}

_SKIN, _TYRE, _GLASS, _PAINT = (224, 172, 130), (20, 20, 24), (190, 225, 240), None

# Each part is a shape, its corners as fractions of the object's box, and its colour.
_PARTS: dict[str, list[tuple]] = {
    "pedestrian": [
        ("rectangle", (0.15, 0.55, 0.45, 1), (35, 45, 90)),
        ("rectangle", (0.55, 0.55, 0.85, 1), (35, 45, 90)),
        ("rectangle", (0, 0.22, 1, 0.6), _PAINT),
        ("ellipse", (0.22, 0, 0.78, 0.24), _SKIN),
    ],
    "car": [
        ("polygon", (0.15, 0.42, 0.3, 0, 0.68, 0, 0.85, 0.42), _PAINT),
        ("polygon", (0.24, 0.38, 0.33, 0.09, 0.65, 0.09, 0.76, 0.38), _GLASS),
        ("rectangle", (0, 0.4, 1, 0.82), _PAINT),
        ("ellipse", (0.12, 0.62, 0.31, 1), _TYRE),
        ("ellipse", (0.69, 0.62, 0.88, 1), _TYRE),
    ],
    "motorcycle": [
        ("ellipse", (0, 0.58, 0.36, 1), _TYRE),
        ("ellipse", (0.64, 0.58, 1, 1), _TYRE),
        ("polygon", (0.12, 0.52, 0.85, 0.45, 0.68, 0.8, 0.3, 0.8), _PAINT),
        (
            "polygon",
            (0.3, 0.55, 0.4, 0.18, 0.58, 0.2, 0.8, 0.45, 0.52, 0.4, 0.5, 0.6),
            (70, 50, 40),
        ),
        ("ellipse", (0.42, 0, 0.62, 0.22), (245, 245, 245)),
    ],
}

_CLASSES = list(_PARTS)

_SIZES = np.array([[17, 46], [74, 34], [42, 38]])


def _place_objects(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns boxes and labels in drawing order. Some pedestrians stand right in front of a car."""
    boxes, labels = np.zeros((0, 4)), list[int]()
    for label in rng.integers(0, 3, size=rng.integers(0, 7)):
        size = _SIZES[label] * rng.uniform(0.8, 1.4) * rng.uniform(0.9, 1.1, 2)
        low = rng.uniform([0, _HORIZON + 14 - size[1] / 2], [_WIDTH, _HEIGHT] - size)
        if ((low < boxes[:, 2:]) & (low + size > boxes[:, :2])).all(axis=1).any():
            continue
        boxes, labels = np.vstack([boxes, [*low, *low + size]]), [*labels, label]
        if _CLASSES[label] == "car" and rng.random() < 0.3:
            centre, half = low + size / 2 + rng.uniform(-3, 3, 2), _SIZES[0] * size[1] / 68
            boxes, labels = np.vstack([boxes, [*centre - half, *centre + half]]), [*labels, 0]
    return np.clip(boxes.round(), 0, [_WIDTH, _HEIGHT] * 2), np.array(labels, int)


def _draw_street(pen: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    def shade(colour: tuple[int, int, int], spread: int) -> tuple[int, ...]:
        return tuple(np.add(colour, rng.integers(-spread, spread)) + rng.integers(-8, 8, 3))

    pen.rectangle((0, 0, _WIDTH, _HORIZON), shade((160, 195, 220), 25))
    for left in range(0, _WIDTH, 32):
        top, right = int(rng.integers(5, 50)), left + int(rng.integers(20, 34))
        pen.rectangle((left, top, right, _HORIZON), shade((150, 130, 120), 50))
        for y in range(top + 4, _HORIZON - 8, 11):
            pen.rectangle((left + 5, y, right - 5, y + 4), shade((215, 215, 180), 30))
    pen.rectangle((0, _HORIZON, _WIDTH, _HORIZON + 18), shade((175, 172, 165), 20))
    pen.rectangle((0, _HORIZON + 18, _WIDTH, _HEIGHT), shade((110, 110, 115), 25))
    for left in range(-int(rng.integers(40)), _WIDTH, 44):
        pen.rectangle((left, 138, left + 22, 141), (230, 230, 220))


def _draw(seed: list[int], boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    rng, image = np.random.default_rng([*seed, 1]), Image.new("RGB", (_WIDTH, _HEIGHT))
    pen = ImageDraw.Draw(image)
    _draw_street(pen, rng)
    for box, label in zip(boxes, labels, strict=True):
        paint = tuple(
            rng.permutation([rng.integers(170, 255), rng.integers(255), rng.integers(70)])
        )
        for shape, corners, colour in _PARTS[_CLASSES[label]]:
            points = box[:2] + np.reshape(corners, (-1, 2)) * (box[2:] - box[:2] - 1)
            getattr(pen, shape)(points.ravel().tolist(), fill=colour or paint)
    return np.asarray(image)


def _generate(split: str) -> Dataset:
    examples = []
    for index in range(_SPLITS[split]):
        seed = [zlib.crc32(split.encode()), index]
        boxes, labels = _place_objects(np.random.default_rng(seed))
        example = Example.of(
            id=index,
            origin=f"synthetic {split} {index}",
            locate=partial(_draw, seed, boxes, labels),
            size=(_HEIGHT, _WIDTH),
            boxes=boxes,
            labels=labels,
        )
        examples.append(example)
    return Dataset(examples, _CLASSES)


def open_scenes() -> Source:
    return Source("synthetic", lazily(_generate, {s: s for s in _SPLITS}), declares_classes=True)
