"""CVAT's own export, "CVAT for images": one XML file with the shapes on every image."""

import math
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from jaxvision.data.dataset import Dataset, Problem
from jaxvision.data.documents import read_xml
from jaxvision.data.files import Folder, read_start, split_named_in
from jaxvision.data.images import image_size
from jaxvision.data.listing import File
from jaxvision.data.problems import NO_BOX
from jaxvision.data.readers.columns import Object, Picture, dataset_of
from jaxvision.data.readers.source import Source, as_one_split, lazily, parse_number, stated_size
from jaxvision.errors import UserError

_Image = tuple[Path, Element]
_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def _numbers(shape: Element, where: str, names: str) -> list[float]:
    return [parse_number(shape.get(name), where, name) for name in names.split()]


def _ellipse(shape: Element, where: str) -> list[float]:
    centre, radii = np.reshape(_numbers(shape, where, "cx cy rx ry"), (2, 2))
    angle = math.radians(parse_number(shape.get("rotation", "0"), where, "rotation"))
    reach = np.hypot(radii * math.cos(angle), radii[::-1] * math.sin(angle))
    return [*(centre - reach), *(centre + reach)]


def _polygon(shape: Element, where: str) -> list[float]:
    pairs = (point.partition(",")[::2] for point in shape.get("points", "").split(";"))
    points = np.array([[parse_number(value, where, "a point") for value in pair] for pair in pairs])
    return [*points.min(axis=0), *points.max(axis=0)]


def _mask(shape: Element, where: str) -> list[float]:
    left, top, width, height = _numbers(shape, where, "left top width height")
    return [left, top, left + width, top + height]


_BOX_AROUND = {"ellipse": _ellipse, "polygon": _polygon, "mask": _mask}
_SHAPES = {"box", *_BOX_AROUND}


def _read_shape(shape: Element, where: str) -> Object:
    get = shape.get
    label = get("label", "")
    if shape.tag == "box":
        return label, get("xtl"), get("ytl"), get("xbr"), get("ybr"), get("rotation", 0), False
    left, top, right, bottom = _BOX_AROUND[shape.tag](shape, where)
    return label, left, top, right, bottom, 0, False


def _read_image(folder: Folder, path: Path, image: Element) -> tuple[Picture, list[Object]]:
    if not (name := image.get("name", "").strip()):
        raise UserError(f"{path}: <image> has no name")
    # A project's export keeps the pictures of each subset in a folder of that name.
    where, subset = f"{path}: image {name}", image.get("subset")
    locate = partial(folder.require_image, f"{subset}/{name}" if subset else name, path)
    size = stated_size(image.get("height"), image.get("width"), where) or image_size(locate())
    objects = [_read_shape(shape, where) for shape in image if shape.tag in _SHAPES]
    return Picture(name, where, locate, size), objects


def _read(folder: Folder, images: list[_Image]) -> Dataset:
    dataset = dataset_of([_read_image(folder, *image) for image in images], _CORNERS)
    return dataset.with_problems(
        Problem(NO_BOX, f"{example.origin}: <{shape.tag}>")
        for example, (_, image) in zip(dataset, images, strict=True)
        if len(image) > len(example.labels)
        for shape in image
        if shape.tag not in _SHAPES
    )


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


def is_export(path: File) -> bool:
    return b"<annotations>" in read_start(path)


def recognise(folder: Folder) -> Source | None:
    files = folder.ending_in(".xml")
    if not any(map(is_export, files[:20])):
        return None
    return _source(folder, folder.by_split(map(Path, filter(is_export, files)), names_count=True))


def open_file(path: Path, folder: Folder) -> Source:
    return _source(folder, as_one_split(path))
