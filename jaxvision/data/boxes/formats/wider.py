"""WIDER FACE's `*_bbx_gt.txt`: an image's path, its number of faces, and a row for each face.

A row is `x y w h blur expression illumination invalid occlusion pose`. An image without faces
still has one row, of zeros.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.columns import (
    as_one_split,
    dataset_of_columns,
    describe_image,
    image_of_each,
    parse_column,
)
from jaxvision.data.io.folders import Folder, is_image
from jaxvision.data.io.text import File, read_lines, read_start
from jaxvision.data.splits import Source, lazily
from jaxvision.errors import UserError

_START = re.compile(rb"\s*[^\r\n]+\.\w{3,4}[ \t]*[\r\n]\s*\d+[ \t]*[\r\n]\s*(-?[\d.]+\s+){9}")

_WIDTH, _INVALID = 10, 7


def _row(path: Path, number: int, line: str) -> np.ndarray:
    where = f"{path}: line {number}"
    if len(words := line.split()) != _WIDTH:
        raise UserError(f"{where}: {len(words)} values; a face is `x y w h` and six attributes")
    return parse_column(words, lambda _: where, "a value")


def _entries(path: Path) -> Iterator[tuple[Path, int, str, list[np.ndarray]]]:
    """Yields the file, line, name and rows of each image."""
    lines = read_lines(path)
    starts = [0, *(index for index in range(1, len(lines)) if is_image(lines[index][1]))]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True) if lines else ():
        (number, name), *below = lines[start:end]
        count, rows = below[0][1] if below else "", [_row(path, *line) for line in below[1:]]
        rows = [row for row in rows if count != "0" or row.any()]
        if count != str(len(rows)):
            raise UserError(f"{path}: line {number}: {len(rows)} faces follow, not {count!r:.40}")
        yield path, number, name, rows


def _read(folder: Folder, files: list[Path]) -> Dataset:
    infos, faces = [], []
    for path, number, name, rows in chain.from_iterable(map(_entries, files)):
        locate = partial(folder.require_image, name, path, f": line {number}")
        infos.append(describe_image(name, f"{path}: line {number}", locate))
        faces.append(rows)
    values = np.reshape([row for rows in faces for row in rows], (-1, _WIDTH))
    boxes = np.hstack([values[:, :2], values[:, :2] + values[:, 2:4]])
    names, invalid = ["face"] * len(boxes), values[:, _INVALID] > 0
    return dataset_of_columns(infos, image_of_each(faces), names, boxes=boxes, crowd=invalid)


def holds_labels(path: File) -> bool:
    return bool(_START.match(read_start(path)))


def recognise(folder: Folder) -> Source | None:
    if not (files := list(map(Path, filter(holds_labels, folder.likely(holds_labels, ".txt"))))):
        return None
    splits = folder.by_split(files, names_count=True)
    return Source("wider", lazily(partial(_read, folder), splits), declares_classes=False)


def open_file(path: Path, folder: Folder) -> Source:
    splits = as_one_split(path)
    return Source("wider", lazily(partial(_read, folder), splits), declares_classes=False)
