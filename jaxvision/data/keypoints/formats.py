"""Reads keypoints from a CSV or from COCO's JSON.

A CSV has a row for each image, and an x and a y column for each point. In COCO's format each
annotated person is a window of an image.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from jaxvision.data.boxes import Example
from jaxvision.data.boxes.columns import ImageInfo, describe_image, examples_of, image_of_each
from jaxvision.data.boxes.formats.coco import corners_of, index_by_id
from jaxvision.data.boxes.formats.csv import IMAGE_COLUMNS
from jaxvision.data.io.folders import portable, split_named_in
from jaxvision.data.io.tables import Row, has_header, read_table, split_column, with_decimal_point
from jaxvision.data.io.text import class_name, parse_number, read_json
from jaxvision.data.keypoints import Subject, Subjects, box_around, subjects_filling, whole_image
from jaxvision.errors import UserError

type Locate = Callable[[str, Path, str], Callable]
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
    """Finds the point whose x this column holds, as `nose_x`, `x1` and `lip_x_1` do."""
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
    return has_header(path, _is_header)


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
    """Reads a row faster than `_read_points`, if every point is there and plainly written."""
    try:
        values = [float(row.cells[c]) for _, x, y, flag in points if not flag for c in (x, y)]
    except (KeyError, ValueError):
        return None
    is_plain = len(values) == 2 * len(points) and min(values) > 0 and math.isfinite(sum(values))
    return values if is_plain and not row.decimal_commas else None


def _read_points(row: Row, points: list[_Point], where: str) -> list[float]:
    """Reads the x and y of each point in turn."""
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


def _read_rows(
    path: Path, image: str, points: list[_Point], rows: list[Row], locate: Locate
) -> Subjects:
    infos, values = [], []
    for row in rows:
        place, name = f": line {row.line}", _cell(row, image, path)
        name = str(portable(name)) if "/" in name or "\\" in name else name
        origin = f"{path}{place}"
        own = _plain_values(row, points) or _read_points(row, points, origin)
        if any(map(math.isfinite, own)):
            infos.append(whole_image(name, origin, locate(name, path, place)))
            values += own
    subjects = subjects_filling(infos, np.reshape(values, (-1, len(points), 2)))
    _refuse_second_subjects(subjects)
    return Subjects(subjects, tuple(point.name for point in points), len(rows) - len(subjects))


@lru_cache(64)
def _split_called(cell: str) -> str:
    return split_named_in(cell) or class_name(cell)


def open_table(path: Path, split: str, locate: Locate) -> dict[str, Callable[[], Subjects]]:
    """Returns a reader for each split. A row's own split comes before the file's."""
    table = read_table(path, _is_header)
    if table is None:
        raise UserError(
            f"{path}: no header names the image and the points, as in `image,nose_x,nose_y`"
        )
    header, by_split = table[0], defaultdict(list)
    points, image = _points_in(header), next(filter(header.__contains__, IMAGE_COLUMNS))
    _refuse_half_points(path, header, points)
    rows = list(table[1])
    others = [name for name in header if name != image and any(r.cells.get(name) for r in rows)]
    column = split_column(others, lambda name: (row.cells.get(name, "") for row in rows))
    for row in rows:
        by_split[_split_called(_cell(row, column, path)) if column else split].append(row)
    return {
        s: partial(_read_rows, path, image, points, part, locate) for s, part in by_split.items()
    }


_MARGIN = 0.15
"""The share of a box's size that its window adds on each side."""


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Person(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    keypoints: list[float] = []
    bbox: tuple[float, float, float, float] | None = None
    iscrowd: bool | float | None = None


class _Kind(msgspec.Struct):
    id: int
    keypoints: list[str] = []


class _Keypoints(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Person]
    categories: list[_Kind]


def _point_names(file: _Keypoints, path: Path) -> tuple[str, ...]:
    found = {tuple(map(class_name, kind.keypoints)) for kind in file.categories} - {()}
    if len(found) != 1:
        cause = "they name different keypoints" if found else "none names its `keypoints`"
        raise UserError(f"{path}: categories: {cause}")
    return found.pop()


def _triples_of(people: dict[int, _Person], count: int, where: str) -> np.ndarray:
    """Stacks x, y and the visibility as `[people, points, 3]`."""
    for index, person in people.items():
        if len(person.keypoints) not in (0, 3 * count):
            raise UserError(
                f"{where}[{index}]: {len(person.keypoints)} values in `keypoints`, but the "
                f"category's {count} points need {3 * count}"
            )
    values = chain.from_iterable(p.keypoints or [0] * 3 * count for p in people.values())
    return np.fromiter(values, float, len(people) * count * 3).reshape(-1, count, 3)


def _points_and_boxes(
    people: dict[int, _Person], count: int, where: str
) -> tuple[np.ndarray, np.ndarray]:
    """Stacks the people's points and boxes. One without a box gets that around its points."""
    triples = _triples_of(people, count, where)
    boxes = corners_of([person.bbox or (0, 0, 0, 0) for person in people.values()])
    if not (finite := np.isfinite(triples).all(axis=(1, 2)) & np.isfinite(boxes).all(axis=1)).all():
        raise UserError(f"{where}[{list(people)[finite.argmin()]}]: a value is not finite")
    triples[[bool(person.iscrowd) for person in people.values()]] = 0
    points = np.where(triples[..., 2:] > 0, triples[..., :2], np.nan)
    lacking = (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    boxes[lacking] = np.nan_to_num(box_around(points[lacking]))
    return points, boxes


def _subjects(examples: list[Example], points: np.ndarray, boxes: np.ndarray) -> Iterator[Subject]:
    """Cuts a window around each person, whose image `examples` holds."""
    sides, limits = boxes[:, 2:] - boxes[:, :2], [example.size[::-1] * 2 for example in examples]
    grown = boxes + _MARGIN * np.hstack([-sides, sides])
    windows = grown.round().clip(0, np.reshape(limits, (-1, 4))).astype(int)
    usable = np.isfinite(points).any(axis=(1, 2)) & (windows[:, 2:] > windows[:, :2]).all(axis=1)
    moved, diagonals = points - windows[:, None, :2], np.hypot(*sides.T).tolist()
    return compress(map(Subject, examples, moved, diagonals, map(tuple, windows.tolist())), usable)


def _image_of(info: _Image, path: Path, locate: Locate) -> ImageInfo:
    place = f": image {info.id}"
    source, origin = locate(info.file_name, path, place), f"{path}{place}"
    return describe_image(info.file_name, origin, source, info.height, info.width)


def _by_image(file: _Keypoints, where: str) -> dict[int, list[int]]:
    """Groups the indices of the annotations by the index of their image."""
    wanted, known = [p.image_id for p in file.annotations], [i.id for i in file.images]
    with_points, groups = {kind.id for kind in file.categories if kind.keypoints}, defaultdict(list)
    for index, image in enumerate(index_by_id(wanted, known, where, "image").tolist()):
        if file.annotations[index].category_id in with_points:
            groups[image].append(index)
    return groups


def read_keypoints(path: Path, locate: Locate) -> Subjects:
    """Reads COCO keypoints. Crowds and people with no point are skipped, yet are no background."""
    file, where = read_json(path, _Keypoints), f"{path}: annotations"
    names, groups = _point_names(file, path), _by_image(file, where)
    people = {index: file.annotations[index] for group in groups.values() for index in group}
    points, boxes = _points_and_boxes(people, len(names), where)
    infos = [_image_of(file.images[image], path, locate) for image in groups]
    image = image_of_each(list(groups.values()))
    examples = examples_of(infos, image, boxes=boxes, labels=np.zeros(len(image), np.int32))
    subjects = list(_subjects([examples[index] for index in image.tolist()], points, boxes))
    return Subjects(subjects, names, len(people) - len(subjects))
