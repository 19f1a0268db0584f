"""CSV: a row for each box, with the image's name, the box in pixels and the class."""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxvision.data.dataset import Dataset
from jaxvision.data.files import Folder, split_named_in
from jaxvision.data.images import image_size
from jaxvision.data.readers.columns import Picture, examples_of, number_classes, parse_column
from jaxvision.data.readers.source import Source, lazily, stated_size
from jaxvision.data.tables import Columns, Table, find_table, with_decimal_point
from jaxvision.errors import UserError

IMAGE_COLUMNS = (
    "filename",
    "file",
    "image",
    "imagename",
    "imagepath",
    "filepath",
    "path",
    "imageid",
)
_CLASS = ("class", "label", "classname", "labelname", "category", "name", "classid")
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_CORNER_AND_SIZE = (
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("left", "top", "width", "height"),
)
_SIZE = (("imageheight", "imagewidth"), ("height", "width"))


class _Layout(NamedTuple):
    """Which columns hold what."""

    image: str
    label: str
    box: tuple[str, ...]
    size: tuple[str, ...] | None


_Part = tuple[_Layout, Table | Columns]
_Pictures = dict[tuple[str, str], tuple[int, Picture]]
"""With their indices, by the folder of their table and their name."""


def _find_layout(header: Collection[str]) -> _Layout | None:
    image = next((name for name in IMAGE_COLUMNS if name in header), None)
    label = next((name for name in _CLASS if name in header), None)
    box = next((names for names in _CORNERS + _CORNER_AND_SIZE if set(names) <= set(header)), None)
    if not (image and label and box):
        return None
    size = next((names for names in _SIZE if set(names) <= set(header) - set(box)), None)
    return _Layout(image, label, box, size)


def _find_boxes(path: Path) -> Table | None:
    return find_table(path, lambda header: _find_layout(header) is not None)


def _texts(table: Columns, column: str) -> list[str]:
    texts = table.cells[column]
    for text in dict.fromkeys(texts):
        if not text or "\n" in text:
            cause = "spans several lines; is a quote left open?" if text else "is missing"
            raise UserError(f"{table.where(texts.index(text))}: {column} {cause}")
    return texts


def _numbers(table: Columns, column: str, blank: str = "") -> np.ndarray:
    cells = [cell or blank for cell in table.cells[column]] if blank else table.cells[column]
    if not table.decimal_commas:
        with suppress(UserError):  # There may be commas between thousands.
            return parse_column(cells, table.where, column)
    places = map(table.where, range(len(cells)))
    plain = partial(with_decimal_point, decimal_commas=table.decimal_commas)
    return parse_column(list(map(plain, cells, places)), table.where, column)


def _picture(
    folder: Folder, path: Path, line: int, name: str, height: float, width: float
) -> Picture:
    place = f": line {line}"
    locate, origin = partial(folder.require_image, name, path, place), f"{path}{place}"
    return Picture(name, origin, locate, stated_size(height, width, origin) or image_size(locate()))


def _add_pictures(
    known: _Pictures, folder: Folder, layout: _Layout, table: Columns
) -> dict[str, int]:
    """Gives the index of the picture for each name as it is written."""
    written, parent, indices = _texts(table, layout.image), str(table.path.parent), {}
    last_first = dict(zip(reversed(written), reversed(range(len(written))), strict=True))
    firsts = table.only(sorted(last_first.values()))
    sides = [_numbers(firsts, side, "0").tolist() for side in layout.size or ()]
    sides = sides or [[0] * len(firsts.lines)] * 2
    for text, line, height, width in zip(
        firsts.cells[layout.image], firsts.lines, *sides, strict=True
    ):
        name = posixpath.normpath(text.replace("\\", "/"))
        if (parent, name) not in known:
            known[parent, name] = (
                len(known),
                _picture(folder, table.path, line, name, height, width),
            )
        indices[text] = known[parent, name][0]
    return indices


def _objects(layout: _Layout, table: Columns, indices: dict[str, int]) -> tuple[list, ...]:
    """The picture, class, corners and difficulty of each. A name alone marks a background."""
    filled = map(any, zip(*(table.cells[c] for c in (layout.label, *layout.box)), strict=True))
    table = table.only([row for row, has_object in enumerate(filled) if has_object])
    boxes = np.column_stack([_numbers(table, column) for column in layout.box])
    if layout.box not in _CORNERS:
        boxes[:, 2:] += boxes[:, :2]
    flags = table.cells.get("difficult")
    difficult = [flag.lower() in ("1", "true") for flag in flags] if flags else [False] * len(boxes)
    image = list(map(indices.__getitem__, table.cells[layout.image]))
    return image, _texts(table, layout.label), [boxes], difficult


def _read(folder: Folder, parts: list[_Part]) -> Dataset:
    known: _Pictures = {}
    found = []
    for layout, part in parts:
        table = part.columns() if isinstance(part, Table) else part
        found.append(_objects(layout, table, _add_pictures(known, folder, layout, table)))
    image, names, boxes, difficult = (list(chain(*lists)) for lists in zip(*found, strict=True))
    (classes, labels), pictures = number_classes(names), [picture for _, picture in known.values()]
    columns = {"boxes": np.vstack(boxes), "labels": labels, "difficult": np.array(difficult, bool)}
    return Dataset(examples_of(pictures, np.array(image, int), **columns), classes)


def _by_split_column(table: Columns) -> dict[str, Columns]:
    written, rows = _texts(table, "split"), defaultdict(list)
    splits = {text: split_named_in(text) or text for text in set(written)}
    for row, text in enumerate(written):
        rows[splits[text]].append(row)
    return {split: table.only(own) for split, own in rows.items()}


def _parts_of(path: Path, split: str) -> dict[str, _Part]:
    """A row's own `split` comes before the one that its file's name gives."""
    if (table := _find_boxes(path)) is None or (layout := _find_layout(table.header)) is None:
        raise UserError(
            f"{path}: no header names the image, the class and the box, as in "
            "`filename,class,xmin,ymin,xmax,ymax`"
        )
    if "split" not in table.header:
        return {split: (layout, table)}
    return {own: (layout, rows) for own, rows in _by_split_column(table.columns()).items()}


def _source(folder: Folder, files: dict[str, list[Path]]) -> Source:
    by_split = defaultdict(list)
    for parts in (_parts_of(path, split) for split, paths in files.items() for path in paths):
        for split, part in parts.items():
            by_split[split].append(part)
    return Source("csv", lazily(partial(_read, folder), by_split), declares_classes=False)


def recognise(folder: Folder) -> Source | None:
    files = folder.with_suffix(".csv", ".tsv")
    # Other tables may lie there too. If none has boxes, reading the first says what it lacks.
    files = list(filter(_find_boxes, files)) or files[:1]
    return _source(folder, folder.by_split(files, names_count=True)) if files else None


def open_file(path: Path, folder: Folder) -> Source:
    return _source(folder, {split_named_in(path.name) or "train": [path]})
