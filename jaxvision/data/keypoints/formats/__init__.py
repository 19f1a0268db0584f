"""CSV of landmarks: a row for each image, with an x and a y column for each point."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxvision.data.boxes.formats.csv import IMAGE_COLUMNS
from jaxvision.data.boxes.formats.source import class_name, parse_number
from jaxvision.data.io.folders import portable, split_named_in
from jaxvision.data.io.tables import Row, read_table, with_decimal_point
from jaxvision.data.keypoints import Subject, Subjects, subjects_filling, whole_image
from jaxvision.errors import UserError

Locate = Callable[[str, Path, str], Callable]
"""From an image's name, the label file and the place in it, to what reads that image."""

_NOT_LABELLED = ("", "na", "n/a", "#n/a", "nan", "null", "none")

_STAND_INS = ((0, 0), (-1, -1))
"""What tools write for a point that is not labelled."""

_HIDDEN = re.compile(r"-.*|0([.,]0*)?|false|no")

_OF_A_BOX = ("min", "max", "box", "bbox")

_FLAGS = ("v", "vis", "visible", "visibility")


class _Point(NamedTuple):
    name: str
    x: str
    y: str
    flag: str | None


def _point_of(column: str, header: dict[str, str]) -> _Point | None:
    """The point whose x this column is, as `nose_x`, `x1` and `lip_x_1` are."""
    if column == "x" and ({"w", "h"} <= header.keys() or {"width", "height"} <= header.keys()):
        return None  # The corner of a box.
    for letter in ("x$", "^x", r"x(?=[\W_]*\d+$)"):
        y, *flags = (re.sub(letter, other, column) for other in ("y", *_FLAGS))
        if y != column and y in header and re.sub(letter, "", column) not in _OF_A_BOX:
            name = re.sub(rf"(?i)[\W_]*{letter}[\W_]*", "", header[column].rstrip(")] "), count=1)
            flag = next(filter(header.__contains__, flags), None)
            return _Point(class_name(name) or "point", column, y, flag)
    return None


def _points_in(header: dict[str, str]) -> list[_Point]:
    return [point for column in header if (point := _point_of(column, header))]


def _is_header(columns: list[str]) -> bool:
    return bool(set(columns) & set(IMAGE_COLUMNS) and _points_in({c: c for c in columns}))


def has_points(path: Path) -> bool:
    return read_table(path, _is_header) is not None


def _refuse_half_points(path: Path, header: dict[str, str], points: list[_Point]) -> None:
    paired = {column for point in points for column in (point.x, point.y)}
    for column, title in header.items():
        of_a_box = column.strip("xy") in _OF_A_BOX
        if column not in paired and not of_a_box and re.search(r"(?i)[\W_][xy]$|^[xy]\d+$", title):
            raise UserError(f"{path}: the column {title} has no partner; a point needs x and y")


def _read_point(row: Row, point: _Point, where: str) -> list[float]:
    cells = {"x": row.cells[point.x], "y": row.cells[point.y]}
    flag = row.cells.get(point.flag or "", "").lower()
    if _HIDDEN.fullmatch(flag) or all(cell.lower() in _NOT_LABELLED for cell in cells.values()):
        return [np.nan, np.nan]
    x, y = (
        parse_number(
            with_decimal_point(cell, where, row.decimal_commas),
            where,
            f"the {axis} of {point.name}",
        )
        for axis, cell in cells.items()
    )
    return [np.nan, np.nan] if not flag and (x, y) in _STAND_INS else [x, y]


def _plain_values(row: Row, points: list[_Point]) -> list[float] | None:
    """As `_read_points` but much faster, if every point is there and plainly written."""
    try:
        values = [float(row.cells[c]) for _, x, y, flag in points if not flag for c in (x, y)]
    except (KeyError, ValueError):
        return None
    is_plain = len(values) == 2 * len(points) and min(values) > 0 and math.isfinite(sum(values))
    return values if is_plain and not row.decimal_commas else None


def _read_points(row: Row, points: list[_Point], where: str) -> list[float]:
    """The x and y of each in turn."""
    given = sum(column in row.cells for point in points for column in (point.x, point.y))
    if given < 2 * len(points):
        raise UserError(
            f"{where}: {given} coordinates, but the header's {len(points)} points need "
            f"{2 * len(points)}; a point that is not labelled has two empty cells"
        )
    return [value for point in points for value in _read_point(row, point, where)]


def _cell(row: Row, column: str, path: Path) -> str:
    if not row.cells.get(column):
        raise UserError(f"{path}: line {row.line}: {column} is missing")
    return row.cells[column]


def _refuse_second_subjects(subjects: list[Subject]) -> None:
    first: dict[int | str, Subject] = {}
    for subject in subjects:
        other = first.setdefault(subject.example.id, subject)
        if other is not subject and not np.array_equal(
            other.points, subject.points, equal_nan=True
        ):
            raise UserError(
                f"{subject.example.origin}: {subject.example.id} already has other points; a CSV "
                "takes one subject an image, and COCO keypoints take several"
            )


def _read(
    path: Path, image: str, points: list[_Point], rows: list[Row], locate: Locate
) -> Subjects:
    pictures, values = [], []
    for row in rows:
        place, name = f": line {row.line}", _cell(row, image, path)
        name = str(portable(name)) if "/" in name or "\\" in name else name
        origin = f"{path}{place}"
        own = _plain_values(row, points) or _read_points(row, points, origin)
        if any(map(math.isfinite, own)):
            pictures.append(whole_image(name, origin, locate(name, path, place)))
            values += own
    subjects = subjects_filling(pictures, np.reshape(values, (-1, len(points), 2)))
    _refuse_second_subjects(subjects)
    return Subjects(subjects, tuple(point.name for point in points), len(rows) - len(subjects))


@lru_cache(64)
def _split_called(cell: str) -> str:
    return split_named_in(name := unicodedata.normalize("NFKC", cell)) or class_name(name)


def open_table(path: Path, split: str, locate: Locate) -> dict[str, Callable[[], Subjects]]:
    """What reads each split. A row's own `split` comes before the file's."""
    table = read_table(path, _is_header)
    if table is None:
        raise UserError(
            f"{path}: no header names the image and the points, as in `image,nose_x,nose_y`"
        )
    header, by_split = table[0], defaultdict(list)
    points, image = _points_in(header), next(filter(header.__contains__, IMAGE_COLUMNS))
    _refuse_half_points(path, header, points)
    rows = list(table[1])
    has_splits = any(row.cells.get("split") for row in rows)
    for row in rows:
        by_split[_split_called(_cell(row, "split", path)) if has_splits else split].append(row)
    return {s: partial(_read, path, image, points, part, locate) for s, part in by_split.items()}
