"""COCO keypoints: a window around each annotated person."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from jaxvision.data.dataset import Example
from jaxvision.data.documents import read_json
from jaxvision.data.images import image_size
from jaxvision.data.readers.coco import corners_of, index_by_id
from jaxvision.data.readers.point_tables import Locate
from jaxvision.data.readers.source import class_name, stated_size
from jaxvision.data.subjects import Subject, Subjects, box_around
from jaxvision.errors import UserError

_MARGIN = 0.15
"""Of the box's size, on each side of it."""


class _Picture(msgspec.Struct, gc=False):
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
    images: list[_Picture]
    annotations: list[_Person]
    categories: list[_Kind]


def _point_names(file: _Keypoints, path: Path) -> tuple[str, ...]:
    found = {tuple(map(class_name, kind.keypoints)) for kind in file.categories} - {()}
    if len(found) != 1:
        cause = "they name different keypoints" if found else "none names its `keypoints`"
        raise UserError(f"{path}: categories: {cause}")
    return found.pop()


def _points_of(person: _Person, count: int, where: str) -> np.ndarray:
    if len(person.keypoints) not in (0, 3 * count):
        raise UserError(
            f"{where}: {len(person.keypoints)} values in `keypoints`, but the category's {count} "
            f"points need {3 * count}"
        )
    if not np.isfinite([*person.keypoints, *(person.bbox or ())]).all():
        raise UserError(f"{where}: a value is not finite")
    triples = np.reshape(person.keypoints or np.zeros(3 * count), (count, 3))
    return np.where((triples[:, 2:] > 0) & (not person.iscrowd), triples[:, :2], np.nan)


def _box_of(person: _Person, points: np.ndarray) -> np.ndarray:
    if person.bbox and min(person.bbox[2:]) > 0:
        return corners_of([person.bbox])[0]
    return box_around(points) if np.isfinite(points).any() else np.zeros(4)


def _subjects_in(example: Example, all_points: list[np.ndarray]) -> Iterator[Subject]:
    for box, points in zip(example.boxes, all_points, strict=True):
        grown = box + _MARGIN * np.outer([-1, 1], box[2:] - box[:2]).ravel()
        window = grown.round().clip(0, example.size[::-1] * 2).astype(int)
        if np.isfinite(points).any() and (window[2:] > window[:2]).all():
            diagonal = float(np.hypot(*box[2:] - box[:2]))
            yield Subject(example, points - window[:2], diagonal, tuple(window.tolist()))


def _example_of(picture: _Picture, boxes: list, path: Path, locate: Locate) -> Example:
    place = f": image {picture.id}"
    source = locate(picture.file_name, path, place)
    return Example.of(
        id=picture.file_name,
        origin=f"{path}{place}",
        locate=source,
        size=stated_size(picture.height, picture.width, f"{path}{place}") or image_size(source()),
        boxes=boxes,
        labels=[0] * len(boxes),
    )


def read_keypoints(path: Path, locate: Locate) -> Subjects:
    """Crowds and people with no labelled point are skipped, but no background is cut from them."""
    file, where = read_json(path, _Keypoints), f"{path}: annotations"
    names, with_points = _point_names(file, path), {k.id for k in file.categories if k.keypoints}
    wanted, known = [p.image_id for p in file.annotations], [i.id for i in file.images]
    boxes, points = defaultdict(list), defaultdict(list)
    for index, image in enumerate(index_by_id(wanted, known, where, "image").tolist()):
        if (person := file.annotations[index]).category_id in with_points:
            points[image].append(_points_of(person, len(names), f"{where}[{index}]"))
            boxes[image].append(_box_of(person, points[image][-1]))
    subjects = [
        subject
        for image, found in points.items()
        for subject in _subjects_in(
            _example_of(file.images[image], boxes[image], path, locate), found
        )
    ]
    return Subjects(subjects, names, sum(map(len, points.values())) - len(subjects))
