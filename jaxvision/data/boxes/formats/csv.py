"""CSV: a row for each box, with the image's name, the box and the class."""

import posixpath
import re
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
from jaxvision.data.boxes.columns import (
    ImageInfo,
    as_one_split,
    dataset_of_columns,
    describe_image,
    parse_column,
)
from jaxvision.data.io.folders import Folder, folded, split_named_in
from jaxvision.data.io.tables import (
    Columns,
    find_table,
    has_header,
    split_column,
    with_decimal_point,
)
from jaxvision.data.io.text import File, read_lines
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

NO_HEADER = (
    "no header names the image, the class and the box, as in `filename,class,xmin,ymin,xmax,ymax`"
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
    crowd: np.ndarray


type _Part = tuple[_Layout, Columns]


def _find_layout(header: Collection[str]) -> _Layout | None:
    image = next((name for name in IMAGE_COLUMNS if name in header), None)
    label = next((name for name in _CLASS if name in header), None)
    box = next((names for names in _CORNERS + _CORNER_AND_SIZE if set(names) <= set(header)), None)
    if not (image and label and box):
        return None
    size = next((names for names in _SIZE if set(names) <= set(header) - set(box)), None)
    return _Layout(image, label, box, size)


def _is_header(header: list[str]) -> bool:
    return _find_layout(header) is not None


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
    """Keeps the first row with each value in `column`."""
    texts = _texts(table, column)
    rows = dict(zip(reversed(texts), reversed(range(len(texts))), strict=True))
    return table.only(sorted(rows.values()))


def _images(folder: Folder, layout: _Layout, table: Columns) -> Iterator[tuple[str, ImageInfo]]:
    """Yields each image that the table names, with its name as it is written."""
    firsts, file = _first_rows(table, layout.image), str(table.path)
    sides = [_numbers(firsts, side, "0").tolist() for side in layout.size or ()] or [repeat(0)] * 2
    rows = zip(firsts.cells[layout.image], firsts.lines, *sides, strict=False)
    for written, line, height, width in rows:
        name, place = posixpath.normpath(written.replace("\\", "/")), f": line {line}"
        locate, origin = partial(folder.require_image, name, file, place), file + place
        yield written, describe_image(name, origin, locate, height, width)


def _flags(table: Columns, *columns: str) -> np.ndarray:
    cells = next(filter(None, map(table.cells.get, columns)), None)
    is_set = [cell.lower() in ("1", "true") for cell in cells or ()]
    return np.array(is_set or np.zeros(len(table.lines)), bool)


def _objects(layout: _Layout, table: Columns, images: dict[str, ImageInfo], first: int) -> _Objects:
    """Reads the boxes. `images` are the table's, by their written name, numbered from `first`."""
    if not all(table.cells[layout.label]):  # A row with only an image's name marks a background.
        filled = map(any, zip(*(table.cells[c] for c in (layout.label, *layout.box)), strict=True))
        table = table.only([row for row, has_object in enumerate(filled) if has_object])
    boxes = np.column_stack([_numbers(table, column) for column in layout.box])
    if layout.box not in _CORNERS:
        boxes[:, 2:] += boxes[:, :2]
    places = dict(zip(images, count()))
    image = np.fromiter(map(places.get, table.cells[layout.image]), int, len(boxes))
    # Corners that all lie from 0 to 1 are fractions, as in Open Images. An x and a y could then be
    # a centre too, so the label rules refuse those.
    if layout.box in _CORNERS and (boxes % 1).any() and abs(boxes).max() <= 1.01:
        boxes *= np.array([info.size[::-1] * 2 for info in images.values()])[image]
    flags = _flags(table, "difficult"), _flags(table, "isgroupof", "iscrowd")
    return _Objects(_texts(table, layout.label), first + image, boxes, *flags)


def _file_or_name(info: ImageInfo) -> object:
    with suppress(UserError):  # A missing image is reported when its pixels are needed.
        return info.locate()
    return info.id


def _folders_in(info: ImageInfo) -> list[str]:
    """Lists the folders in an image's written path, the innermost first."""
    folders = folded(str(info.id)).split("/")[-2::-1]
    return [name for name in folders if name not in ("", "..") and not name.endswith(":")]


def _refuse_namesakes(infos: list[ImageInfo]) -> None:
    """Raises if two paths lead to the same image, unless one is a suffix of the other."""
    fullest = max(infos, key=lambda info: len(_folders_in(info)))
    for info in infos:
        if any(map(ne, _folders_in(info), _folders_in(fullest))):
            raise UserError(
                f"{info.origin}: {fullest.id} and {info.id} both lead to "
                f"{info.locate()!s}; add the missing image, or spell the two alike"
            )


def _merged(listed: list[ImageInfo], tables: list[Path]) -> tuple[list[ImageInfo], np.ndarray]:
    """Joins the spellings of an image within each table. Returns each listing's place too."""
    stems = [folded(str(info.id).rpartition("/")[2].partition(".")[0]) for info in listed]
    namesakes, by_file = Counter(stems), defaultdict(list)
    for index, stem in enumerate(stems):
        if namesakes[stem] > 1:
            by_file[tables[index], _file_or_name(listed[index])].append(index)
    same = np.arange(len(listed))
    for indices in by_file.values():
        if len(indices) > 1:
            _refuse_namesakes([listed[index] for index in indices])
            same[indices] = indices[0]
    kept, places = np.unique(same, return_inverse=True)
    return [listed[index] for index in kept.tolist()], places


def _with_display_names(names: list[str], folder: Folder) -> list[str]:
    """Turns Open Images' ids, such as `/m/0bt9lr`, into the names in its `class-descriptions`."""
    if not (names and names[0].startswith(("/m/", "/g/"))):
        return names
    files = (p for p in folder.with_suffix(".csv") if re.search("class-desc|^classes", p.name))
    rows = (line.partition(",") for path in files for _, line in read_lines(path))
    used = set(names)
    display = {id: name.strip('"') for id, _, name in rows if id in used}
    counts = Counter(display.values())  # Two classes of one name must stay two.
    display = {id: name if counts[name] == 1 else f"{name} ({id})" for id, name in display.items()}
    return [display.get(name) or name for name in names]


def _read(folder: Folder, parts: list[_Part]) -> Dataset:
    listed, tables, objects = list[ImageInfo](), list[Path](), []
    for layout, table in parts:
        own = dict(_images(folder, layout, table))
        objects.append(_objects(layout, table, own, len(listed)))
        listed += own.values()
        tables += [table.path] * len(own)
    names, *columns = zip(*objects, strict=True)
    listing, boxes, difficult, crowd = map(np.concatenate, columns)
    infos, places = _merged(listed, tables)
    classes = _with_display_names(list(chain(*names)), folder)
    return dataset_of_columns(
        infos, places[listing], classes, boxes=boxes, difficult=difficult, crowd=crowd
    )


def _parts_of(path: Path, split: str) -> dict[str, _Part]:
    """Reads a table by split. A row's own split comes before the one in its file's name."""
    if not (found := find_table(path, _is_header)) or not (layout := _find_layout(found.header)):
        raise UserError(f"{path}: {NO_HEADER}")
    table = found.columns()
    others = [name for name in table.cells if name not in (layout.image, layout.label)]
    if not (column := split_column(others, table.cells.__getitem__)):
        return {split: (layout, table)}
    rows = defaultdict(list)
    for row, text in enumerate(_texts(table, column)):
        rows[split_named_in(text) or text].append(row)
    return {own: (layout, table.only(chosen)) for own, chosen in rows.items()}


def _source(folder: Folder, files: dict[str, list[Path]]) -> Source:
    by_split = defaultdict(list)
    for parts in (_parts_of(path, split) for split, paths in files.items() for path in paths):
        for split, part in parts.items():
            by_split[split].append(part)
    return Source("csv", lazily(partial(_read, folder), by_split), declares_classes=False)


def holds_labels(path: File) -> bool:
    return has_header(path, _is_header)


def recognise(folder: Folder) -> Source | None:
    files = list(filter(holds_labels, folder.with_suffix(".csv", ".tsv")))
    return _source(folder, folder.by_split(files, names_count=True)) if files else None


def open_file(path: Path, folder: Folder) -> Source:
    return _source(folder, as_one_split(path))
