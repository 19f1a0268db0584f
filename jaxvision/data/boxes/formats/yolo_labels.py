"""YOLO label files: rows of `class cx cy w h` in fractions, in a text file for each image."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxvision.data.boxes import Dataset, Example, Problem
from jaxvision.data.boxes.formats.columns import ImageInfo, examples_of, parse_column
from jaxvision.data.boxes.formats.source import parse_number
from jaxvision.data.boxes.problems import NO_IMAGE, NO_LABELS
from jaxvision.data.io.folders import files_below, folded, folder_of, is_image, stem_of
from jaxvision.data.io.images import image_size
from jaxvision.data.io.text import File, read_lines, read_start
from jaxvision.errors import UserError

_IMAGE_FOLDERS = ("images", "jpegimages")


class Format(NamedTuple):
    classes: list[str]
    has_keypoints: bool = False
    """Whether the values after the box are a pose. If not, a long row is a polygon."""
    label_folder: Path | None = None
    """One more place to look, since labelImg saves to any folder that it is given."""


def _as_box(line: str, where: str, form: Format) -> list:
    """`class cx cy w h` of a row that is more than that. A polygon gives the box around it."""
    words = (line if "." in line else line.replace(",", ".")).split()  # Decimal commas.
    if form.has_keypoints or (len(words) == 6 and words[5].isdecimal()):  # CVAT's track id.
        words = words[:5]
    if len(words) < 5 or len(words) % 2 == 0:
        raise UserError(f"{where}: {len(words)} values; a row is `class cx cy w h` or a polygon")
    if len(words) == 5:
        return words
    values = [parse_number(word, where, "a value") for word in words[1:]]
    x, y, u, v = (end(values[axis::2]) for end in (min, max) for axis in (0, 1))
    return [words[0], (x + u) / 2, (y + v) / 2, u - x, v - y]


def _check_rows(rows: np.ndarray, where: Callable[[int], str], classes: int) -> None:
    unknown, large = ~np.isin(rows[:, 0], np.arange(classes)), (abs(rows[:, 1:]) > 1.5).any(axis=1)
    if unknown.any():
        row = int(unknown.argmax())
        raise UserError(f"{where(row)}: class {rows[row, 0]:g} is not one of 0 to {classes - 1}")
    if large.any():
        row = int(large.argmax())
        raise UserError(f"{where(row)}: the values are not fractions of the image, from 0 to 1")


def _read_rows(labels: list[str | None], form: Format) -> tuple[np.ndarray, np.ndarray]:
    """The index of each row's file, and the rows."""
    files, lines, values = [], [], list[str | float]()
    for index, path in enumerate(labels):
        for number, line in read_lines(path) if path else ():
            is_plain = len(words := line.split()) == 5 and "," not in line
            values += words if is_plain else _as_box(line, f"{path}: line {number}", form)
            files.append(index)
            lines.append(number)

    def where(row: int) -> str:
        return f"{labels[files[row]]}: line {lines[row]}"

    rows = parse_column(values, lambda cell: where(cell // 5), "a value").reshape(-1, 5)
    _check_rows(rows, where, len(form.classes))
    return np.array(files, int), rows


def _corners(rows: np.ndarray) -> np.ndarray:
    """Rounding leaves edges a hair outside. Larger overhangs stay, to be counted as problems."""
    corners = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
    return np.where(abs(corners - corners.clip(0, 1)) < 0.005, corners.clip(0, 1), corners)


def _read_examples(images: list[str], labels: list[str | None], form: Format) -> list[Example]:
    image, rows = _read_rows(labels, form)
    pictures = [
        ImageInfo(stem_of(path), text or path, partial(Path, path), image_size(path))
        for path, text in zip(images, labels, strict=True)
    ]
    sizes = np.reshape([picture.size for picture in pictures], (-1, 2))
    boxes = _corners(rows) * np.tile(sizes[image, ::-1], 2)
    return examples_of(pictures, image, boxes=boxes, labels=rows[:, 0].astype(np.int32))


def _label_folders(pictures: Path, extra: Path | None) -> list[Path]:
    """A `labels` folder that mirrors `images`, the images' own, or one inside that."""
    parts = pictures.parts
    mirrored = [
        Path(*parts[:index], name, *parts[index + 1 :])
        for index in reversed(range(len(parts)))
        if parts[index].lower() in _IMAGE_FOLDERS
        for name in ("labels", "Labels")
    ]
    return [*mirrored, pictures, pictures / "labels", *([extra] if extra else [])]


def _texts_in(folder: Path) -> dict[str, str]:
    """By their exact stem, and also without regard to case or to how accents are stored."""
    texts = {stem_of(path): path for path in files_below(folder, 0) if path[-4:].lower() == ".txt"}
    return {folded(stem): path for stem, path in texts.items()} | texts


def label_files(
    images: list[str], extra: Path | None, texts_in: Callable = _texts_in
) -> Iterator[str | None]:
    """The label file of each image."""
    listed, stems = cache(texts_in), list(map(stem_of, images))
    taken = set(stems)

    @cache
    def near(pictures: str) -> dict[str, str]:
        nearest_last = map(listed, reversed(_label_folders(Path(pictures), extra)))
        return {stem: path for texts in nearest_last for stem, path in texts.items()}

    def find(stem: str, texts: dict[str, str]) -> str | None:
        found = texts.get(stem) or texts.get(folded(stem))
        # `a.txt` serves `A.jpg`, but not if there is an `a.jpg` too.
        return found if found and ((own := stem_of(found)) == stem or own not in taken) else None

    return map(find, stems, map(near, map(folder_of, images)))


def holds_rows(path: File) -> bool:
    """Tells labels from the lists, names and notes that lie among them."""
    return bool(re.match(rb"\W*\d[\d.]*([ \t]+[-\d.,e]+){4}", read_start(path)))


def _orphans(images: list[str], labels: list[str | None], texts_in: Callable) -> list[str]:
    """The label files beside those in use that hold rows and have no image."""
    folders = {folder_of(path) for path in labels if path}
    spare = {path for folder in folders for path in texts_in(Path(folder)).values()} - set(labels)
    if not any(map(holds_rows, spare)):
        return []
    # An image that a list leaves out, or gives to another split, is still there.
    beside = (files_below(folder, 0) for folder in set(map(folder_of, images)))
    stems = {folded(stem_of(path)) for files in beside for path in files if is_image(path)}
    return sorted(path for path in spare if folded(stem_of(path)) not in stems and holds_rows(path))


def read_labels(form: Format, images: list[str]) -> Dataset:
    texts_in = cache(_texts_in)
    labels = list(label_files(images, form.label_folder, texts_in))
    if images and not any(labels):
        expected = _label_folders(Path(images[0]).parent, None)[0] / f"{stem_of(images[0])}.txt"
        raise UserError(f"{expected}: missing, like every label file of its split")
    pairs = zip(images, labels, strict=True)
    problems = [Problem(NO_LABELS, image) for image, label in pairs if label is None]
    problems += [Problem(NO_IMAGE, path) for path in _orphans(images, labels, texts_in)]
    return Dataset(_read_examples(images, labels, form), form.classes, problems=problems)
