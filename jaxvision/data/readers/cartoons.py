"""Generated cartoon faces, for trying things out with no download and nobody's photograph."""

from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from jaxvision.data.people import Face, People

_SIDE = 128
_PICTURES = 6
_SPLITS = {"train": range(140), "val": range(140, 200), "test": range(200, 240)}


def _oval(pen: ImageDraw.ImageDraw, x: float, y: float, w: float, h: float, fill: object) -> None:
    box = [_SIDE * value for value in (x - w, y - h, x + w, y + h)]
    pen.ellipse(box, fill=tuple(np.clip(fill, 0, 255).astype(int)))  # type: ignore[call-overload]


def draw_face(person: int, picture: int) -> Image.Image:
    """Colours and proportions belong to the person; light, pose and mood to the picture."""
    who, when = np.random.default_rng([0, person]), np.random.default_rng([1, person, picture])
    skin = who.uniform(90, 250) * who.uniform((1, 0.7, 0.5), (1, 0.9, 0.8))
    hair, iris = who.uniform(0, 200, (2, 3))
    width, fringe, spacing, eye, nose, mouth = who.uniform(0.7, 1.3, 6)
    light, opening = when.uniform(0.8, 1.15), when.uniform(0.01, 0.05)
    image = Image.new("RGB", (_SIDE, _SIDE), tuple(when.integers(60, 220, 3).tolist()))
    oval = partial(_oval, ImageDraw.Draw(image))
    oval(0.5, 0.4, 0.28 + 0.14 * width, 0.38, light * hair)
    oval(0.5, 0.5 + 0.1 * fringe, 0.2 + 0.14 * width, 0.46 - 0.1 * fringe, light * skin)
    for x in (0.5 - 0.14 * spacing, 0.5 + 0.14 * spacing):
        oval(x, 0.48, 0.07 * eye, 0.05 * eye, light * np.full(3, 235))
        oval(x, 0.48, 0.035 * eye, 0.035 * eye, light * iris)
    oval(0.5, 0.63, 0.04 * nose, 0.06 * nose, 0.75 * light * skin)
    oval(0.5, 0.8, 0.11 * mouth, opening, light * np.array([150, 40, 50]))
    turn, *shift = when.uniform(-6, 6, 3).tolist()
    return image.rotate(turn, translate=tuple(shift), fillcolor=image.getpixel((0, 0))).reduce(2)


def open_cartoons() -> dict[str, People]:
    def face(person: int, picture: int) -> Face:
        origin = f"synthetic: person {person}, picture {picture}"
        return Face(f"person {person}", origin, partial(draw_face, person, picture))

    return {
        split: People([face(person, picture) for person in numbers for picture in range(_PICTURES)])
        for split, numbers in _SPLITS.items()
    }
