"""CVAT's own export, "CVAT for images": one XML file with the shapes on every image."""

import math
from collections import defaultdict
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from jaxvision.data.boxes import Dataset, Problem
from jaxvision.data.boxes.formats import columns
from jaxvision.data.boxes.formats.columns import ImageInfo
from jaxvision.data.boxes.formats.source import as_one_split, parse_number, stated_size
from jaxvision.data.boxes.problems import NO_BOX, ODD_SUBSET, ODD_SUBSET_TRAINED
from jaxvision.data.io.folders import Folder, split_named_in
from jaxvision.data.io.images import image_size
from jaxvision.data.io.text import File, read_start, read_xml
from jaxvision.data.splits import Source, lazily
from jaxvision.errors import UserError

_Image = tuple[str, Element]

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


def _as_box(shape: Element, where: str) -> Element:
    if shape.tag == "box":
        return shape
    corners = zip(_CORNERS, map(str, _BOX_AROUND[shape.tag](shape, where)), strict=True)
    return Element("box", dict(corners, label=shape.get("label", "")))


def _boxes_on(image: Element, where: str) -> list[Element]:
    if len(boxes := image.findall("box")) == len(image):
        return boxes
    return [_as_box(shape, where) for shape in image if shape.tag in _SHAPES]


def _image(folder: Folder, path: str, image: Element) -> ImageInfo:
    if not (name := image.get("name", "").strip()):
        raise UserError(f"{path}: <image> has no name")
    # A project's export keeps the images of each subset in a folder of that name.
    where, subset = f"{path}: image {name}", image.get("subset")
    locate = partial(folder.require_image, f"{subset}/{name}" if subset else name, path)
    size = stated_size(image.get("height"), image.get("width"), where) or image_size(locate())
    return ImageInfo(name, where, locate, size)


def _dataset_of(pictures: list[ImageInfo], boxes_on: list[list[Element]]) -> Dataset:
    image, shapes = columns.image_of_each(boxes_on), list(chain.from_iterable(boxes_on))

    def column(name: str, default: object = "") -> list:
        return list(map(Element.get, shapes, repeat(name), repeat(default)))

    numbers, names = [*map(column, _CORNERS), column("rotation", 0)], column("label")
    boxes = columns.parse_boxes(numbers, partial(columns.place_of, pictures, image), _CORNERS)
    return columns.dataset_of_columns(pictures, image, names, boxes=boxes)


def _read(folder: Folder, listed: list[_Image]) -> Dataset:
    pictures, images = [_image(folder, *entry) for entry in listed], [i for _, i in listed]
    boxes_on = list(map(_boxes_on, images, (picture.origin for picture in pictures)))
    return _dataset_of(pictures, boxes_on).with_problems(
        Problem(NO_BOX, f"{picture.origin}: <{shape.tag}>")
        for picture, image, boxes in zip(pictures, images, boxes_on, strict=True)
        if len(image) > len(boxes)
        for shape in image
        if shape.tag not in _SHAPES
    )


def _images_in(path: str) -> list[Element]:
    root = read_xml(path)
    if root.find("track") is not None:
        raise UserError(f'{path}: it holds video tracks; export it as "CVAT for images"')
    if root.find("image") is None:
        raise UserError(f"{path}: <{root.tag}> holds no <image>")
    return root.findall("image")


def _split_of(subset: str, of_file: str) -> tuple[str, bool]:
    """And whether it is just the name of a subset, which may be meant for training or not."""
    if known := split_named_in(subset):
        return known, False
    is_odd = of_file == "train" and subset.lower() not in ("", "default")
    return (subset if is_odd else of_file), is_odd


def _source(folder: Folder, files: dict[str, list[Path]]) -> Source:
    """Beside a subset for training, one of unknown name may be held out, and stays apart."""
    entries, split_of = [], cache(_split_of)
    for of_file, path in ((split, str(path)) for split, paths in files.items() for path in paths):
        for image in _images_in(path):
            entries.append((*split_of(image.get("subset", "").strip(), of_file), path, image))
    has_train, by_split = any(entry[0] == "train" for entry in entries), defaultdict(list)
    for split, is_odd, path, image in entries:
        by_split[split if has_train or not is_odd else "train"].append((path, image))
    odd = {split: path for split, is_odd, path, _ in entries if is_odd}
    kind = ODD_SUBSET if has_train else ODD_SUBSET_TRAINED
    problems = tuple(Problem(kind, f"{path}: {split}") for split, path in odd.items())
    return Source("cvat", lazily(partial(_read, folder), by_split), False, problems)


def is_export(path: File) -> bool:
    return b"<annotations>" in read_start(path)


def recognise(folder: Folder) -> Source | None:
    files = folder.ending_in(".xml")
    if not any(map(is_export, files[:20])):
        return None
    return _source(folder, folder.by_split(map(Path, filter(is_export, files)), names_count=True))


def open_file(path: Path, folder: Folder) -> Source:
    return _source(folder, as_one_split(path))
