"""CVAT's own export, "CVAT for images": one XML file with the shapes on every image."""

import math
import posixpath
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from jaxvision.data.dataset import Dataset, Example, Problem
from jaxvision.data.documents import read_xml
from jaxvision.data.files import Folder, read_start, split_named_in
from jaxvision.data.images import image_size
from jaxvision.data.problems import NO_BOX
from jaxvision.data.readers.source import (
    ClassIndex,
    Source,
    lazily,
    parse_number,
    parse_numbers,
    stated_size,
)
from jaxvision.errors import UserError

_Image = tuple[Path, Element]


def _numbers(shape: Element, where: str, names: str) -> list[float]:
    return parse_numbers(list(map(shape.get, names.split())), where, names.split())


def _turn(shape: Element, where: str) -> np.ndarray:
    """How much of each side of a rotated shape falls along each axis."""
    angle = math.radians(parse_number(shape.get("rotation", "0"), where, "rotation"))
    return np.abs([[math.cos(angle), math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _box(shape: Element, where: str) -> list[float]:
    corners = _numbers(shape, where, "xtl ytl xbr ybr")
    if "rotation" not in shape.attrib:
        return corners
    low, high = np.reshape(corners, (2, 2))
    growth = (_turn(shape, where) @ (high - low) - (high - low)) / 2
    return [*(low - growth), *(high + growth)]


def _ellipse(shape: Element, where: str) -> list[float]:
    centre, radii = np.reshape(_numbers(shape, where, "cx cy rx ry"), (2, 2))
    reach = np.hypot(*(_turn(shape, where) * radii).T)
    return [*(centre - reach), *(centre + reach)]


def _polygon(shape: Element, where: str) -> list[float]:
    pairs = (point.partition(",")[::2] for point in shape.get("points", "").split(";"))
    points = np.array([[parse_number(value, where, "a point") for value in pair] for pair in pairs])
    return [*points.min(axis=0), *points.max(axis=0)]


def _mask(shape: Element, where: str) -> list[float]:
    left, top, width, height = _numbers(shape, where, "left top width height")
    return [left, top, left + width, top + height]


_BOX_AROUND = {"box": _box, "ellipse": _ellipse, "polygon": _polygon, "mask": _mask}


def _text(element: Element, name: str, where: str) -> str:
    if not (text := element.get(name, "").strip()):
        raise UserError(f"{where}: <{element.tag}> has no {name}")
    return text


def _read_example(folder: Folder, path: Path, image: Element, classes: ClassIndex) -> Example:
    name = _text(image, "name", str(path))
    where, shapes = f"{path}: image {name}", [s for s in image if s.tag in _BOX_AROUND]
    # A project's export keeps the pictures of each subset in a folder of that name.
    locate = partial(folder.require_image, posixpath.join(image.get("subset", ""), name), path)
    return Example.of(
        id=name,
        origin=where,
        locate=locate,
        size=stated_size(image.get("height"), image.get("width"), where) or image_size(locate()),
        boxes=[_BOX_AROUND[shape.tag](shape, where) for shape in shapes],
        labels=[classes[_text(shape, "label", where)] for shape in shapes],
    )


def _read(folder: Folder, images: list[_Image]) -> Dataset:
    classes = ClassIndex()
    examples = [_read_example(folder, *image, classes) for image in images]
    problems = [
        Problem(NO_BOX, f"{example.origin}: <{shape.tag}>")
        for example, (_, image) in zip(examples, images, strict=True)
        for shape in image
        if shape.tag not in _BOX_AROUND
    ]
    return Dataset(examples, classes.names, problems=problems)


def _images_in(path: Path) -> list[Element]:
    root = read_xml(path)
    if root.find("track") is not None:
        raise UserError(f'{path}: it holds video tracks; export it as "CVAT for images"')
    if root.find("image") is None:
        raise UserError(f"{path}: <{root.tag}> holds no <image>")
    return root.findall("image")


def _source(folder: Folder, files: dict[str, list[Path]]) -> Source:
    by_split: dict[str, list[_Image]] = defaultdict(list)
    for split, paths in files.items():
        for path in paths:
            for image in _images_in(path):
                by_split[split_named_in(image.get("subset", "")) or split].append((path, image))
    return Source("cvat", lazily(partial(_read, folder), by_split), declares_classes=False)


def is_export(path: Path) -> bool:
    return b"<annotations>" in read_start(path)


def recognise(folder: Folder) -> Source | None:
    files = folder.with_suffix(".xml")
    if not any(map(is_export, files[:20])):
        return None
    return _source(folder, folder.by_split(filter(is_export, files), names_count=True))


def open_file(path: Path, folder: Folder) -> Source:
    return _source(folder, {split_named_in(path.name) or "train": [path]})
