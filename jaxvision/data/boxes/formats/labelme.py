"""LabelMe: a JSON file for each image, whose `shapes` are lists of points in pixels."""

import base64
import math
import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import msgspec

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.columns import (
    ImageInfo,
    Object,
    dataset_of,
    describe_image,
    with_ignore_regions,
)
from jaxvision.data.boxes.problems import NO_BOX
from jaxvision.data.io.folders import Folder, stem_of
from jaxvision.data.io.images import ImageSource
from jaxvision.data.io.text import File, read_json, read_start
from jaxvision.data.splits import Problem, Source, lazily
from jaxvision.errors import UserError

_KEY = re.compile(rb'"(shapes|imagePath|imageData)"\s*:')

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(msgspec.Struct, gc=False):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_height: float | None = None
    image_width: float | None = None
    image_data: str | None = None


def _outline(shape: _Shape, where: str) -> list[tuple[float, float]]:
    """Returns points that span the shape. A circle is given by its centre and a point on it."""
    if len(shape.points) < 2:
        raise UserError(f"{where}: a {shape.shape_type or 'polygon'} needs two points or more")
    if shape.shape_type != "circle":
        return shape.points
    (x, y), radius = shape.points[0], math.dist(*shape.points[:2])
    return [(x - radius, y - radius), (x + radius, y + radius)]


def _objects(shapes: list[_Shape], path: str) -> list[Object]:
    """Gives a box for each object. Shapes with one label and one `group_id` are parts of one."""
    parts = defaultdict[tuple, list](list)
    for index, shape in enumerate(shapes):
        if shape.shape_type not in _WITHOUT_AREA:
            group = ("alone", index) if shape.group_id is None else shape.group_id
            parts[shape.label, group] += _outline(shape, f"{path}: shapes[{index}]")
    spans = ((label, *zip(*points, strict=True)) for (label, _), points in parts.items())
    return [(label, min(x), min(y), max(x), max(y), 0, False) for label, x, y in spans]


def _locate(folder: Folder, path: str, written_name: str, is_embedded: bool) -> ImageSource:
    try:
        return folder.image_for(path, written_name)
    except UserError:
        if not is_embedded:
            raise
    try:
        return base64.b64decode(read_json(path, _File).image_data or "")
    except ValueError:
        raise UserError(f"{path}: imageData is not Base64") from None


def _read(folder: Folder, files: list[str]) -> Dataset:
    labelled, problems = list[tuple[ImageInfo, list[Object]]](), []
    for path in files:
        file = read_json(path, _File)
        locate = partial(_locate, folder, path, file.image_path or "", bool(file.image_data))
        info = describe_image(stem_of(path), path, locate, file.image_height, file.image_width)
        labelled.append((info, _objects(file.shapes, path)))
        kinds = (shape.shape_type for shape in file.shapes)
        problems += [Problem(NO_BOX, f"{path}: {kind}") for kind in kinds if kind in _WITHOUT_AREA]
    return with_ignore_regions(dataset_of(labelled, "xyxy"), "__ignore__").with_problems(problems)


def holds_labels(path: File) -> bool:
    return bool(_KEY.search(read_start(path)))


def recognise(folder: Folder) -> Source | None:
    likely = folder.likely(holds_labels, ".json")
    if not (files := [p for p in likely if folder.has_image(stem_of(p)) or holds_labels(p)]):
        return None
    splits = folder.by_split(files, names_count=False)
    return Source("labelme", lazily(partial(_read, folder), splits), declares_classes=False)


def open_file(path: Path, folder: Folder) -> Source:
    splits = lazily(partial(_read, folder), {"train": [os.fspath(path)]})
    return Source("labelme", splits, declares_classes=False)
