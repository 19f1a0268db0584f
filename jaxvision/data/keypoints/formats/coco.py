"""COCO keypoints: a window around each annotated person."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, compress
from pathlib import Path

import msgspec
import numpy as np

from jaxvision.data.boxes import Example
from jaxvision.data.boxes.formats.coco import corners_of, index_by_id
from jaxvision.data.boxes.formats.columns import ImageInfo, examples_of, image_of_each
from jaxvision.data.boxes.formats.source import class_name, stated_size
from jaxvision.data.io.images import image_size
from jaxvision.data.io.text import read_json
from jaxvision.data.keypoints import Subject, Subjects, box_around
from jaxvision.data.keypoints.formats import Locate
from jaxvision.errors import UserError

_MARGIN = 0.15
"""Of the box's size, on each side of it."""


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
    """`[people, points, 3]`: x, y and the visibility."""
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
    """`people` go by their place in the file. One without a box gets that around its points."""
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
    """`examples` holds the image of each person."""
    sides, limits = boxes[:, 2:] - boxes[:, :2], [example.size[::-1] * 2 for example in examples]
    grown = boxes + _MARGIN * np.hstack([-sides, sides])
    windows = grown.round().clip(0, np.reshape(limits, (-1, 4))).astype(int)
    usable = np.isfinite(points).any(axis=(1, 2)) & (windows[:, 2:] > windows[:, :2]).all(axis=1)
    moved, diagonals = points - windows[:, None, :2], np.hypot(*sides.T).tolist()
    return compress(map(Subject, examples, moved, diagonals, map(tuple, windows.tolist())), usable)


def _image_of(picture: _Image, path: Path, locate: Locate) -> ImageInfo:
    place = f": image {picture.id}"
    source, origin = locate(picture.file_name, path, place), f"{path}{place}"
    size = stated_size(picture.height, picture.width, origin) or image_size(source())
    return ImageInfo(picture.file_name, origin, source, size)


def _by_image(file: _Keypoints, where: str) -> dict[int, list[int]]:
    """The places of the people in the file, by that of their image."""
    wanted, known = [p.image_id for p in file.annotations], [i.id for i in file.images]
    with_points, groups = {kind.id for kind in file.categories if kind.keypoints}, defaultdict(list)
    for index, image in enumerate(index_by_id(wanted, known, where, "image").tolist()):
        if file.annotations[index].category_id in with_points:
            groups[image].append(index)
    return groups


def read_keypoints(path: Path, locate: Locate) -> Subjects:
    """Crowds and people with no labelled point are skipped, but no background is cut from them."""
    file, where = read_json(path, _Keypoints), f"{path}: annotations"
    names, groups = _point_names(file, path), _by_image(file, where)
    people = {index: file.annotations[index] for group in groups.values() for index in group}
    points, boxes = _points_and_boxes(people, len(names), where)
    pictures = [_image_of(file.images[image], path, locate) for image in groups]
    image = image_of_each(list(groups.values()))
    examples = examples_of(pictures, image, boxes=boxes, labels=np.zeros(len(image), np.int32))
    subjects = list(_subjects([examples[index] for index in image.tolist()], points, boxes))
    return Subjects(subjects, names, len(people) - len(subjects))
