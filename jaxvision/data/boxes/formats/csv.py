"""CSV: a row for each box, with the image's name, the box in pixels and the class."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, count, repeat
from operator import ne
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.formats.columns import ImageInfo, dataset_of_columns, parse_column
from jaxvision.data.boxes.formats.source import as_one_split, stated_size
from jaxvision.data.io.folders import Folder, folded, split_named_in
from jaxvision.data.io.images import image_size
from jaxvision.data.io.tables import Columns, Table, find_table, with_decimal_point
from jaxvision.data.splits import Source, lazily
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


class _Objects(NamedTuple):
    names: list[str]
    listing: np.ndarray
    """The number of each one's image, which may yet turn out to be listed twice."""
    boxes: np.ndarray
    difficult: np.ndarray


_Part = tuple[_Layout, Table | Columns]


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
    if not all(texts) or "\n" in "".join(texts):
        row = next(row for row, text in enumerate(texts) if not text or "\n" in text)
        cause = "spans several lines; is a quote left open?" if texts[row] else "is missing"
        raise UserError(f"{table.where(row)}: {column} {cause}")
    return texts


def _numbers(table: Columns, column: str, blank: str = "") -> np.ndarray:
    cells = [cell or blank for cell in table.cells[column]] if blank else table.cells[column]
    if not table.decimal_commas:
        with suppress(UserError):  # There may be commas between thousands.
            return parse_column(cells, table.where, column)
    places = map(table.where, range(len(cells)))
    plain = partial(with_decimal_point, decimal_commas=table.decimal_commas)
    return parse_column(list(map(plain, cells, places)), table.where, column)


def _first_rows(table: Columns, column: str) -> Columns:
    """The first row with each value."""
    texts = _texts(table, column)
    rows = dict(zip(reversed(texts), reversed(range(len(texts))), strict=True))
    return table.only(sorted(rows.values()))


def _images(folder: Folder, layout: _Layout, table: Columns) -> Iterator[tuple[str, ImageInfo]]:
    """Each with its name as it is written."""
    firsts, file = _first_rows(table, layout.image), str(table.path)
    sides = [_numbers(firsts, side, "0").tolist() for side in layout.size or ()] or [repeat(0)] * 2
    rows = zip(firsts.cells[layout.image], firsts.lines, *sides, strict=False)
    for written, line, height, width in rows:
        name, place = posixpath.normpath(written.replace("\\", "/")), f": line {line}"
        locate, origin = partial(folder.require_image, name, file, place), file + place
        size = stated_size(height, width, origin) or image_size(locate())
        yield written, ImageInfo(name, origin, locate, size)


def _objects(layout: _Layout, table: Columns, listings: dict[str, int]) -> _Objects:
    if not all(table.cells[layout.label]):  # A row with only an image's name marks a background.
        filled = map(any, zip(*(table.cells[c] for c in (layout.label, *layout.box)), strict=True))
        table = table.only([row for row, has_object in enumerate(filled) if has_object])
    boxes = np.column_stack([_numbers(table, column) for column in layout.box])
    if layout.box not in _CORNERS:
        boxes[:, 2:] += boxes[:, :2]
    difficult = np.zeros(len(boxes), bool)
    if flags := table.cells.get("difficult"):
        difficult[:] = [flag.lower() in ("1", "true") for flag in flags]
    listing = np.fromiter(map(listings.get, table.cells[layout.image]), int, len(boxes))
    return _Objects(_texts(table, layout.label), listing, boxes, difficult)


def _file_or_name(picture: ImageInfo) -> object:
    with suppress(UserError):  # A missing image is reported when its pixels are needed.
        return picture.locate()
    return picture.id


def _folders_in(picture: ImageInfo) -> list[str]:
    """From its own upward."""
    folders = folded(str(picture.id)).split("/")[-2::-1]
    return [name for name in folders if name not in ("", "..") and not name.endswith(":")]


def _refuse_namesakes(pictures: list[ImageInfo]) -> None:
    """These come to one file. Unless one path is the end of the other, an image may be missing."""
    fullest = max(pictures, key=lambda picture: len(_folders_in(picture)))
    for picture in pictures:
        if any(map(ne, _folders_in(picture), _folders_in(fullest))):
            raise UserError(
                f"{picture.origin}: {fullest.id} and {picture.id} both lead to "
                f"{picture.locate()!s}; add the missing image, or spell the two alike"
            )


def _merged(listed: list[ImageInfo], parents: list[Path]) -> tuple[list[ImageInfo], np.ndarray]:
    """Each image once, however its name is spelled, and the place of each listing among them.

    A table in another folder may be a copy, whose boxes must not double an image's own.
    """
    stems = [folded(str(picture.id).rpartition("/")[2].partition(".")[0]) for picture in listed]
    namesakes, by_file = Counter(stems), defaultdict(list)
    for index, stem in enumerate(stems):
        if namesakes[stem] > 1:
            by_file[parents[index], _file_or_name(listed[index])].append(index)
    same = np.arange(len(listed))
    for indices in by_file.values():
        if len(indices) > 1:
            _refuse_namesakes([listed[index] for index in indices])
            same[indices] = indices[0]
    kept, places = np.unique(same, return_inverse=True)
    return [listed[index] for index in kept.tolist()], places


def _read(folder: Folder, parts: list[_Part]) -> Dataset:
    listed, parents, objects = list[ImageInfo](), list[Path](), []
    for layout, part in parts:
        table = part.columns() if isinstance(part, Table) else part
        own = dict(_images(folder, layout, table))
        objects.append(_objects(layout, table, dict(zip(own, count(len(listed))))))
        listed += own.values()
        parents += [table.path.parent] * len(own)
    names, *columns = zip(*objects, strict=True)
    listing, boxes, difficult = map(np.concatenate, columns)
    pictures, places = _merged(listed, parents)
    return dataset_of_columns(
        pictures, places[listing], list(chain(*names)), boxes=boxes, difficult=difficult
    )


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
    return _source(folder, as_one_split(path))
