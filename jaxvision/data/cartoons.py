"""Generated cartoon faces, for trying things out with no download and nobody's photograph."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from jaxvision.data.identities import Face, People
from jaxvision.data.keypoints import Subject, Subjects

_SIDE = 128

_IMAGES = 6

_SPLITS = {"train": range(140), "val": range(140, 200), "test": range(200, 240)}

_POINTS = ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right")


def _oval(pen: ImageDraw.ImageDraw, x: float, y: float, w: float, h: float, fill: object) -> None:
    box = [_SIDE * value for value in (x - w, y - h, x + w, y + h)]
    pen.ellipse(box, fill=tuple(np.clip(fill, 0, 255).astype(int)))  # type: ignore[call-overload]


class _Cartoon:
    """Colours and proportions belong to the person; light, pose and mood to the image."""

    def __init__(self, person: int, take: int) -> None:
        who, when = np.random.default_rng([0, person]), np.random.default_rng([1, person, take])
        self.skin = who.uniform(90, 250) * who.uniform((1, 0.7, 0.5), (1, 0.9, 0.8))
        self.hair, self.iris = who.uniform(0, 200, (2, 3))
        self.width, self.fringe, spacing, self.eye, self.nose, mouth = who.uniform(0.7, 1.3, 6)
        self.light, self.opening = when.uniform(0.8, 1.15), when.uniform(0.01, 0.05)
        self.wall = tuple(when.integers(60, 220, 3).tolist())
        self.turn, *self.shift = when.uniform(-6, 6, 3).tolist()
        self.eyes, self.mouth = (
            [(0.5 + side * spacing, 0.48) for side in (-0.14, 0.14)],
            0.11 * mouth,
        )

    def draw(self) -> Image.Image:
        image, light = Image.new("RGB", (_SIDE, _SIDE), self.wall), self.light
        oval, skin = partial(_oval, ImageDraw.Draw(image)), light * self.skin
        oval(0.5, 0.4, 0.28 + 0.14 * self.width, 0.38, light * self.hair)
        oval(0.5, 0.5 + 0.1 * self.fringe, 0.2 + 0.14 * self.width, 0.46 - 0.1 * self.fringe, skin)
        for x, y in self.eyes:
            oval(x, y, 0.07 * self.eye, 0.05 * self.eye, light * np.full(3, 235))
            oval(x, y, 0.035 * self.eye, 0.035 * self.eye, light * self.iris)
        oval(0.5, 0.63, 0.04 * self.nose, 0.06 * self.nose, 0.75 * skin)
        oval(0.5, 0.8, self.mouth, self.opening, light * np.array([150, 40, 50]))
        shift: Any = tuple(self.shift)  # Pillow takes fractions, though it declares integers.
        return image.rotate(self.turn, translate=shift, fillcolor=self.wall).reduce(2)

    def points(self) -> np.ndarray:
        upright = np.array(
            [*self.eyes, (0.5, 0.63), (0.5 - self.mouth, 0.8), (0.5 + self.mouth, 0.8)]
        )
        cos, sin = np.cos(np.radians(self.turn)), np.sin(np.radians(self.turn))
        return (_SIDE * (0.5 + (upright - 0.5) @ [[cos, -sin], [sin, cos]]) + self.shift) / 2


def draw_face(person: int, take: int) -> Image.Image:
    return _Cartoon(person, take).draw()


def _faces(numbers: range) -> dict[str, tuple[int, int]]:
    pairs = [(person, take) for person in numbers for take in range(_IMAGES)]
    # These are ids, which the fingerprints of stored runs depend on.
    return {f"synthetic: person {pair[0]}, picture {pair[1]}": pair for pair in pairs}


def open_cartoons() -> dict[str, People]:
    def face(origin: str, pair: tuple[int, int]) -> Face:
        return Face(f"person {pair[0]}", origin, partial(draw_face, *pair))

    return {
        split: People([face(*item) for item in _faces(numbers).items()])
        for split, numbers in _SPLITS.items()
    }


def open_points() -> dict[str, Callable[[], Subjects]]:
    def subject(origin: str, pair: tuple[int, int]) -> Subject:
        cartoon = _Cartoon(*pair)
        return Subject.filling(cartoon.points(), cartoon.draw, id=origin, origin=origin)

    def read(numbers: range) -> Subjects:
        return Subjects([subject(*item) for item in _faces(numbers).items()], _POINTS)

    return {split: partial(read, numbers) for split, numbers in _SPLITS.items()}
