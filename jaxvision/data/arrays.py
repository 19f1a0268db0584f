"""Data sets made from images and labels that are already in memory."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.columns import ImageInfo
from jaxvision.data.boxes.problems import apply_label_rules
from jaxvision.data.identities import Face, People
from jaxvision.data.io.images import ImageSource, image_size, naming
from jaxvision.data.io.text import class_name
from jaxvision.data.keypoints import Subjects, refuse_nonsense, subjects_filling
from jaxvision.errors import UserError


def from_arrays(
    images: Any,
    boxes: Any = None,
    labels: Any = None,
    classes: Sequence[str] | None = None,
    *,
    points: Any = None,
) -> Any:
    """Makes a data set from lists or arrays that have an entry for each image.

    An image is a uint8 array, a Pillow image or a path. What else is given decides the result:

    - `boxes`, each `[objects, 4]` as `xyxy` in pixels, and their `labels` give a `Dataset`.
    - `labels` alone, which say who is in each image, give `People`.
    - `points`, each `[points, 2]` as x and y in pixels or NaN, give `Subjects`. `classes` then
      names the points.
    - Images alone give a `Dataset` without objects, as style transfer needs.

    Labels are names, or indices into `classes`.
    """
    infos = [_describe(index, image) for index, image in enumerate(_entries(images, "images"))]
    if not infos:
        raise UserError("images: there are none")
    entries, names = partial(_entries, count=len(infos)), _class_names(classes)
    if points is not None:
        if boxes is not None or labels is not None:
            raise UserError("points go without boxes and labels; `classes` names the points")
        return _subjects(infos, entries(points, "points"), names)
    if boxes is None and labels is not None:
        return _people(infos, entries(labels, "labels"), names)
    boxes = [[]] * len(infos) if boxes is None else entries(boxes, "boxes")
    return _dataset(infos, boxes, None if labels is None else entries(labels, "labels"), names)


def _entries(values: Any, what: str, count: int | None = None) -> list:
    if isinstance(values, str | bytes) or not np.iterable(values):
        raise UserError(f"{what}: expected a list with an entry for each image")
    entries = list(np.asarray(values) if hasattr(values, "shape") else values)
    if count not in (None, len(entries)):
        raise UserError(f"{what}: {len(entries)} entries for {count} images; each image needs one")
    return entries


def _describe(index: int, image: Any) -> ImageInfo:
    source: ImageSource = np.asarray(image) if hasattr(image, "shape") else image
    origin = os.fspath(source) if isinstance(source, str | os.PathLike) else f"images[{index}]"
    with naming(origin):
        return ImageInfo(index, origin, lambda: source, image_size(source))


def _class_names(classes: Sequence[str] | None) -> list[str] | None:
    if classes is None:
        return None
    names = [class_name(str(name)) for name in classes]
    if isinstance(classes, str) or "" in names or len(set(names)) < len(names):
        raise UserError(f"classes: expected a list of different names, not {classes!r:.200}")
    return names


def _name_of(label: Any, classes: list[str] | None, where: str) -> str:
    """Returns the class that a label names, or is the index of."""
    if isinstance(label, str):
        if not (name := class_name(label)) or (classes is not None and name not in classes):
            raise UserError(f"{where}: {str(label)!r} is not one of the classes")
        return name
    index, count = _numbers(label, where), np.inf if classes is None else len(classes)
    if index.ndim:
        raise UserError(f"{where}: expected one label; labels of objects need `boxes` too")
    if not (0 <= index < count and index % 1 == 0):
        allowed = "a name or an index" if classes is None else f"one of 0 to {count - 1}"
        raise UserError(f"{where}: the label {index:g} is not {allowed}")
    return str(int(index)) if classes is None else classes[int(index)]


def _numbers(values: Any, where: str) -> np.ndarray:
    try:
        return np.asarray(values).astype(np.float64)
    except (TypeError, ValueError):
        raise UserError(f"{where}: expected numbers in rows of one length") from None


def _rows(values: Any, width: int, where: str) -> np.ndarray:
    rows = _numbers(values, where)
    if rows.size and rows.shape[1:] != (width,):
        raise UserError(f"{where}: expected the shape [n, {width}], not {list(rows.shape)}")
    return rows.reshape(-1, width)


def _object_names(labels: Any, count: int, classes: list[str] | None, where: str) -> list[str]:
    if isinstance(labels, str) or not np.iterable(labels) or len(list(labels)) != count:
        raise UserError(f"{where}: expected a list of {count} labels, one for each box")
    return [_name_of(label, classes, where) for label in _entries(labels, where)]


def _dataset(
    infos: list[ImageInfo], boxes: list, labels: list | None, classes: list[str] | None
) -> Dataset:
    boxes = [_rows(own, 4, f"boxes[{index}]") for index, own in enumerate(boxes)]
    if labels is None:
        if any(map(len, boxes)) and len(classes or ()) > 1:
            raise UserError("labels: with several classes, each box needs one")
        labels = [[classes[0] if classes else "object"] * len(own) for own in boxes]
    names = [
        _object_names(own, len(boxes[index]), classes, f"labels[{index}]")
        for index, own in enumerate(labels)
    ]
    classes = classes or sorted(set().union(*names), key=_numbers_first)
    places = {name: label for label, name in enumerate(classes)}
    examples = [
        info.with_objects(own, [places[name] for name in own_names])
        for info, own, own_names in zip(infos, boxes, names, strict=True)
    ]
    return apply_label_rules(Dataset(examples, classes))


def _numbers_first(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() else np.inf, name


def _people(infos: list[ImageInfo], labels: list, classes: list[str] | None) -> People:
    names = (_name_of(label, classes, f"labels[{index}]") for index, label in enumerate(labels))
    return People([Face(n, i.origin, i.locate) for n, i in zip(names, infos, strict=True)])


def _subjects(infos: list[ImageInfo], points: list, names: list[str] | None) -> Subjects:
    points = [_rows(own, 2, f"points[{index}]") for index, own in enumerate(points)]
    names = names or [str(number) for number in range(len(points[0]))]
    for index, own in enumerate(points):
        if len(own) != len(names):
            raise UserError(
                f"points[{index}]: {len(own)} points in place of {len(names)}; "
                "a point that is not labelled is NaN"
            )
    stacked = np.where(np.isnan(points).any(axis=-1, keepdims=True), np.nan, points)
    if not len(kept := np.flatnonzero(~np.isnan(stacked).all(axis=(1, 2)))):
        raise UserError("points: none is labelled")
    filling = subjects_filling([infos[index] for index in kept], stacked[kept])
    subjects = Subjects(filling, tuple(names), len(infos) - len(kept))
    refuse_nonsense(subjects)
    return subjects
