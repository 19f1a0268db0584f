"""From the objects of a whole split, as columns, to its examples.

One NumPy call for each image would take longer than reading its labels does.
"""

from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from jaxvision.data.boxes import Dataset, Example, areas_of
from jaxvision.data.boxes.formats.source import (
    class_name,
    parse_number,
)
from jaxvision.data.io.images import ImageSource, image_size
from jaxvision.errors import UserError


class ImageInfo(NamedTuple):
    """The fields of an `Example` that are not about its objects."""

    id: int | str
    origin: str
    locate: Callable[[], ImageSource]
    size: tuple[int, int]


Object = tuple[Any, Any, Any, Any, Any, Any, bool]
"""As they are written: the class, `xyxy` and the rotation in degrees. Then if it is difficult."""


def parse_column(texts: Sequence[Any], where: Callable[[int], str], what: str) -> np.ndarray:
    """As `parse_number` for each. `where` gives the place of a row."""
    with suppress(msgspec.ValidationError):  # It takes only JSON's spelling, but is faster.
        values = np.fromiter(msgspec.convert(texts, list[float], strict=False), float, len(texts))
        if np.isfinite(values).all():
            return values
    return np.array([parse_number(text, where(row), what) for row, text in enumerate(texts)])


def _number_classes(written: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The classes in alphabetical order, and the label of each name."""
    spelling = {name: class_name(name) for name in set(written)}
    places = {name: label for label, name in enumerate(sorted(set(spelling.values())))}
    labels = {name: places[spelled] for name, spelled in spelling.items()}
    return list(places), np.fromiter(map(labels.__getitem__, written), np.int32, len(written))


def around_rotated(boxes: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The upright boxes around boxes that are turned about their centres, as CVAT's may be."""
    if not degrees.any():
        return boxes
    sides, angle = boxes[:, 2:] - boxes[:, :2], np.radians(degrees)[:, None]
    growth = (sides * abs(np.cos(angle)) + sides[:, ::-1] * abs(np.sin(angle)) - sides) / 2
    return boxes + np.hstack([-growth, growth])


def examples_of(pictures: list[ImageInfo], image: np.ndarray, **given: np.ndarray) -> list[Example]:
    """`image` holds the index of each object's image, and `given` the fields of `Example`."""
    unset, order = np.zeros(len(image), bool), np.argsort(image, kind="stable")
    columns = {"difficult": unset, "crowd": unset, "areas": areas_of(given["boxes"])} | given
    ends = np.searchsorted(image[order], np.arange(len(pictures) + 1)).tolist()
    parts = list(map(slice, ends, ends[1:]))
    fields = ("boxes", "labels", "difficult", "crowd", "areas")
    cut = (map(columns[field][order].__getitem__, parts) for field in fields)
    return list(map(Example, *zip(*pictures, strict=True), *cut)) if pictures else []


def image_of_each(objects: Sequence[Sized]) -> np.ndarray:
    """`objects` holds those of each image."""
    return np.repeat(np.arange(len(objects)), list(map(len, objects)))


def place_of(pictures: list[ImageInfo], image: np.ndarray, row: int) -> str:
    return f"{pictures[image[row]].origin}: object {np.sum(image[: row + 1] == image[row])}"


def parse_boxes(columns: list, where: Callable[[int], str], corners: Sequence[str]) -> np.ndarray:
    """From `xyxy` and the rotation. `corners` is what the format calls the four, for messages."""
    *sides, degrees = map(parse_column, columns, repeat(where), [*corners, "the rotation"])
    return around_rotated(np.column_stack(sides), degrees)


def dataset_of_columns(
    pictures: list[ImageInfo], image: np.ndarray, names: Sequence[str], **given: np.ndarray
) -> Dataset:
    """As `examples_of`, for objects whose classes are given by their names."""
    classes, labels = _number_classes(names)
    if "" in classes:
        raise UserError(f"{place_of(pictures, image, int(labels.argmin()))}: its class is missing")
    return Dataset(examples_of(pictures, image, labels=labels, **given), classes)


def dataset_of(labelled: list[tuple[ImageInfo, list[Object]]], corners: Sequence[str]) -> Dataset:
    pictures, objects = [picture for picture, _ in labelled], [own for _, own in labelled]
    image = image_of_each(objects)
    cells: list[Any] = list(chain.from_iterable(chain.from_iterable(objects)))
    names, *numbers, difficult = (cells[column::7] for column in range(7))
    boxes = parse_boxes(numbers, partial(place_of, pictures, image), corners)
    flags = np.array(difficult, bool)
    return dataset_of_columns(pictures, image, names, boxes=boxes, difficult=flags)


def image_at(image: str, id: str) -> ImageInfo:
    return ImageInfo(id, image, partial(Path, image), image_size(image))


def without_objects(image: Path, id: str) -> Example:
    return Example.of(**image_at(str(image), id)._asdict(), boxes=[], labels=[])
