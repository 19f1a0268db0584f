"""YOLO label files: rows of `class cx cy w h` in fractions, in a text file for each picture."""

import re
from collections.abc import Callable
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxvision.data.dataset import Dataset, Example, Problem
from jaxvision.data.files import folded, is_image, read_lines, read_start, walk
from jaxvision.data.images import image_size
from jaxvision.data.problems import NO_IMAGE, NO_LABELS
from jaxvision.data.readers.source import parse_numbers
from jaxvision.errors import UserError

_IMAGE_FOLDERS = ("images", "jpegimages")


class Format(NamedTuple):
    classes: list[str]
    has_keypoints: bool = False
    """Whether the values after the box are a pose. If not, a long row is a polygon."""
    label_folder: Path | None = None
    """One more place to look, since labelImg saves to any folder that it is given."""


def _numbers(line: str, where: str, form: Format) -> list[float]:
    """The class, and the four values of a box or the points of a polygon."""
    words = (line if "." in line else line.replace(",", ".")).split()  # Decimal commas.
    if form.has_keypoints or (len(words) == 6 and words[5].isdecimal()):  # CVAT's track id.
        words = words[:5]
    if len(words) < 5 or len(words) % 2 == 0:
        raise UserError(f"{where}: {len(words)} values; a row is `class cx cy w h` or a polygon")
    return parse_numbers(words, where, repeat("a value"))


def _read_row(line: str, where: str, form: Format) -> tuple[float, ...]:
    """The class and the corners, as fractions of the picture. A polygon gives the box around it."""
    label, *values = _numbers(line, where, form)
    if not label.is_integer() or not 0 <= label < len(form.classes):
        raise UserError(f"{where}: class {label:g} is not one of 0 to {len(form.classes) - 1}")
    if abs(largest := max(values, key=abs)) > 1.5:
        raise UserError(f"{where}: {largest:g} is not a fraction of the picture, from 0 to 1")
    if len(values) > 4:
        return label, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _read_example(image: Path, labels: Path | None, form: Format) -> Example:
    lines, origin = read_lines(labels) if labels else [], str(labels or image)
    rows = np.array([_read_row(line, f"{origin}: line {n}", form) for n, line in lines])
    rows, (height, width) = rows.reshape(-1, 5), image_size(image)
    # Rounding leaves edges a hair outside. Larger overhangs stay, to be counted as problems.
    inside = rows[:, 1:].clip(0, 1)
    fractions = np.where(abs(rows[:, 1:] - inside) < 0.005, inside, rows[:, 1:])
    return Example.of(
        id=image.stem,
        origin=origin,
        locate=lambda: image,
        size=(height, width),
        boxes=fractions * (width, height, width, height),
        labels=rows[:, 0],
    )


def _label_folders(pictures: Path, extra: Path | None) -> list[Path]:
    """A `labels` folder that mirrors `images`, the pictures' own, or one inside that."""
    parts = pictures.parts
    mirrored = [
        Path(*parts[:index], name, *parts[index + 1 :])
        for index in reversed(range(len(parts)))
        if parts[index].lower() in _IMAGE_FOLDERS
        for name in ("labels", "Labels")
    ]
    return [*mirrored, pictures, pictures / "labels", *([extra] if extra else [])]


def _texts_in(folder: Path) -> dict[str, Path]:
    """By their exact stem, and also without regard to case or to how accents are stored."""
    texts = {path.name[:-4]: path for path in walk(folder, 0) if path.name[-4:].lower() == ".txt"}
    return {folded(stem): path for stem, path in texts.items()} | texts


def label_files(
    images: list[Path], extra: Path | None, texts_in: Callable = _texts_in
) -> list[Path | None]:
    """The label file of each picture."""
    listed, stems = cache(texts_in), {image.stem for image in images}

    @cache
    def near(pictures: tuple[str, ...]) -> dict[str, Path]:
        nearest_last = map(listed, reversed(_label_folders(Path(*pictures), extra)))
        return {stem: path for texts in nearest_last for stem, path in texts.items()}

    def find(stem: str, texts: dict[str, Path]) -> Path | None:
        found = texts.get(stem) or texts.get(folded(stem))
        # `a.txt` serves `A.jpg`, but not if there is an `a.jpg` too.
        return found if found and (found.stem == stem or found.stem not in stems) else None

    return [find(image.stem, near(image.parts[:-1])) for image in images]


def holds_rows(path: Path) -> bool:
    """Tells labels from the lists, names and notes that lie among them."""
    return bool(re.match(rb"\W*\d[\d.]*([ \t]+[-\d.,e]+){4}", read_start(path)))


def _orphans(images: list[Path], labels: list[Path | None], texts_in: Callable) -> list[Path]:
    """The label files beside those in use that hold rows and have no picture."""
    folders = {path.parts[:-1] for path in labels if path}
    spare = {path for folder in folders for path in texts_in(Path(*folder)).values()} - set(labels)
    if not any(map(holds_rows, spare)):
        return []
    # A picture that a list leaves out, or gives to another split, is still there.
    beside = (walk(folder, 0) for folder in {image.parent for image in images})
    stems = {folded(path.stem) for files in beside for path in files if is_image(path)}
    return sorted(path for path in spare if folded(path.stem) not in stems and holds_rows(path))


def read_labels(form: Format, images: list[Path]) -> Dataset:
    texts_in = cache(_texts_in)
    labels = label_files(images, form.label_folder, texts_in)
    if images and not any(labels):
        expected = _label_folders(images[0].parent, None)[0] / f"{images[0].stem}.txt"
        raise UserError(f"{expected}: missing, like every label file of its split")
    pairs = list(zip(images, labels, strict=True))
    problems = [Problem(NO_LABELS, str(image)) for image, label in pairs if label is None]
    problems += [Problem(NO_IMAGE, str(path)) for path in _orphans(images, labels, texts_in)]
    examples = [_read_example(image, label, form) for image, label in pairs]
    return Dataset(examples, form.classes, problems=problems)
