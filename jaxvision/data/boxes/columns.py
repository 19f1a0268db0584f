"""Turns the objects of a whole split, as columns, into its examples.

One NumPy call for each image would take longer than reading its labels does.
"""

from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxvision.data.boxes import Dataset, Example, areas_of
from jaxvision.data.boxes.problems import TURNED
from jaxvision.data.io.folders import split_named_in
from jaxvision.data.io.images import ImageSource, measure
from jaxvision.data.io.text import class_name, parse_number
from jaxvision.data.splits import Problem, locate_quickly
from jaxvision.errors import UserError


class ImageInfo(NamedTuple):
    """The fields of an `Example` that are not about its objects."""

    id: int | str
    origin: str
    locate: Callable[[], ImageSource]
    size: tuple[int, int]
    is_turned: bool = False
    """Whether the image has an EXIF rotation, and its labels state no size to tell their frame."""

    def with_objects(self, boxes: Any, labels: Any) -> Example:
        id, origin, locate, size, _ = self
        return Example.of(
            id=id, origin=origin, locate=locate, size=size, boxes=boxes, labels=labels
        )


type Object = tuple[Any, Any, Any, Any, Any, Any, bool]
"""An object as it is written: its class, `xyxy`, rotation in degrees and `difficult` flag."""


def parse_column(texts: Sequence[Any], where: Callable[[int], str], what: str) -> np.ndarray:
    """Applies `parse_number` to each text. `where` gives the place of a row."""
    with suppress(TypeError, ValueError, OverflowError):
        values = np.fromiter(map(float, texts), float, len(texts))
        if np.isfinite(values).all():
            return values
    return np.array([parse_number(text, where(row), what) for row, text in enumerate(texts)])


def _number_classes(written: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Returns the classes in alphabetical order, and the label of each name."""
    spelling = {name: class_name(name) for name in set(written)}
    places = {name: label for label, name in enumerate(sorted(set(spelling.values())))}
    labels = {name: places[spelled] for name, spelled in spelling.items()}
    return list(places), np.fromiter(map(labels.__getitem__, written), np.int32, len(written))


def around_rotated(boxes: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Returns the upright boxes around boxes that are rotated about their centres."""
    if not degrees.any():
        return boxes
    sides, angle = boxes[:, 2:] - boxes[:, :2], np.radians(degrees)[:, None]
    growth = (sides * abs(np.cos(angle)) + sides[:, ::-1] * abs(np.sin(angle)) - sides) / 2
    return boxes + np.hstack([-growth, growth])


def examples_of(infos: list[ImageInfo], image: np.ndarray, **given: np.ndarray) -> list[Example]:
    """Cuts columns of `Example`'s fields into examples. `image` is each object's image."""
    unset, order = np.zeros(len(image), bool), np.argsort(image, kind="stable")
    columns = {"difficult": unset, "crowd": unset, "areas": areas_of(given["boxes"])} | given
    ends = np.searchsorted(image[order], np.arange(len(infos) + 1)).tolist()
    parts = list(map(slice, ends, ends[1:]))
    fields = ("boxes", "labels", "difficult", "crowd", "areas")
    cut = (map(columns[field][order].__getitem__, parts) for field in fields)
    return list(map(Example, *list(zip(*infos, strict=True))[:4], *cut)) if infos else []


def image_of_each(objects: Sequence[Sized]) -> np.ndarray:
    """Returns the index of each object's image, given the objects of each image."""
    return np.repeat(np.arange(len(objects)), list(map(len, objects)))


def place_of(infos: list[ImageInfo], image: np.ndarray, row: int) -> str:
    return f"{infos[image[row]].origin}: object {np.sum(image[: row + 1] == image[row])}"


def parse_boxes(columns: list, where: Callable[[int], str], corners: Sequence[str]) -> np.ndarray:
    """Parses columns of `xyxy` and the rotation. `corners` names the first four in messages."""
    *sides, degrees = map(parse_column, columns, repeat(where), [*corners, "the rotation"])
    return around_rotated(np.column_stack(sides), degrees)


def dataset_of_columns(
    infos: list[ImageInfo], image: np.ndarray, names: Sequence[str], **given: np.ndarray
) -> Dataset:
    """Makes a data set as `examples_of` does, from objects whose classes are given by name."""
    classes, labels = _number_classes(names)
    if "" in classes:
        raise UserError(f"{place_of(infos, image, int(labels.argmin()))}: its class is missing")
    examples = examples_of(infos, image, labels=labels, **given)
    return Dataset(examples, classes, problems=turned_images(infos))


def dataset_of(labelled: list[tuple[ImageInfo, list[Object]]], corners: Sequence[str]) -> Dataset:
    infos, objects = [info for info, _ in labelled], [own for _, own in labelled]
    image = image_of_each(objects)
    cells: list[Any] = list(chain.from_iterable(chain.from_iterable(objects)))
    names, *numbers, difficult = (cells[column::7] for column in range(7))
    boxes = parse_boxes(numbers, partial(place_of, infos, image), corners)
    flags = np.array(difficult, bool)
    return dataset_of_columns(infos, image, names, boxes=boxes, difficult=flags)


def turned_images(infos: list[ImageInfo]) -> list[Problem]:
    return [Problem(TURNED, info.origin) for info in infos if info.is_turned]


def with_ignore_regions(dataset: Dataset, name: str) -> Dataset:
    """Turns each box of the class `name` into a crowd of every other class."""
    if name not in dataset.classes:
        return dataset
    ignored, count = dataset.classes.index(name), len(dataset.classes) - 1

    def convert(example: Example) -> Example:
        kept = example.labels != ignored
        own, regions = example.labels[kept], example.boxes[~kept].repeat(count, axis=0)
        labels = np.concatenate([own - (own > ignored), np.tile(range(count), (~kept).sum())])
        info = ImageInfo(example.id, example.origin, example.locate, example.size)
        converted = info.with_objects(np.vstack([example.boxes[kept], regions]), labels)
        converted.crowd[len(own) :] = True
        return converted

    classes = [other for other in dataset.classes if other != name]
    return Dataset(list(map(convert, dataset)), classes, problems=dataset.problems)


def describe_image(
    id: int | str, origin: str, locate: Callable, height: Any = None, width: Any = None
) -> ImageInfo:
    """Takes the image's size from its labels, as numbers or text, or else from its file."""
    try:
        stated = _stated_size(height, width)
    except UserError as error:
        raise UserError(f"{origin}{error}") from None
    if stated:
        return ImageInfo(id, origin, locate, stated)
    return ImageInfo(id, origin, locate, *measure(locate_quickly(locate)))


def image_at(image: str, id: str) -> ImageInfo:
    return describe_image(id, image, partial(Path, image))


def without_objects(image: Path, id: str) -> Example:
    return image_at(str(image), id).with_objects([], [])


def as_one_split(path: Path) -> dict[str, list[Path]]:
    """Returns the split of an annotation file that is the whole source."""
    return {split_named_in(path.name) or "train": [path]}


@lru_cache(4096)  # Most images share their size with many.
def _stated_size(*sides: Any) -> tuple[int, int] | None:
    height, width = (
        round(parse_number(side, "", f"the {name}")) if side and str(side).strip() else 0
        for side, name in zip(sides, ("height", "width"), strict=True)
    )
    if max(height, width) > 1e9:
        raise UserError(f": no image measures {width:g} x {height:g}")
    return (height, width) if height > 0 and width > 0 else None
