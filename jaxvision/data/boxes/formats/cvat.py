"""CVAT's own export, "CVAT for images": one XML file with the shapes on every image."""

import math
from collections import defaultdict
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from jaxvision.data.boxes import Dataset, columns
from jaxvision.data.boxes.columns import ImageInfo, as_one_split, describe_image
from jaxvision.data.boxes.problems import NO_BOX, ODD_SUBSET_TRAINED
from jaxvision.data.io.folders import Folder, split_named_in
from jaxvision.data.io.text import File, parse_number, read_start, read_xml
from jaxvision.data.splits import Problem, Source, lazily
from jaxvision.errors import UserError

type _Image = tuple[str, Element]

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
    return describe_image(name, where, locate, image.get("height"), image.get("width"))


def _dataset_of(infos: list[ImageInfo], boxes_on: list[list[Element]]) -> Dataset:
    image, shapes = columns.image_of_each(boxes_on), list(chain.from_iterable(boxes_on))

    def column(name: str, default: object = "") -> list:
        return list(map(Element.get, shapes, repeat(name), repeat(default)))

    numbers, names = [*map(column, _CORNERS), column("rotation", 0)], column("label")
    boxes = columns.parse_boxes(numbers, partial(columns.place_of, infos, image), _CORNERS)
    return columns.dataset_of_columns(infos, image, names, boxes=boxes)


def _read(folder: Folder, listed: list[_Image]) -> Dataset:
    infos, images = [_image(folder, *entry) for entry in listed], [i for _, i in listed]
    boxes_on = list(map(_boxes_on, images, (info.origin for info in infos)))
    return _dataset_of(infos, boxes_on).with_problems(
        Problem(NO_BOX, f"{info.origin}: <{shape.tag}>")
        for info, image, boxes in zip(infos, images, boxes_on, strict=True)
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
    """Returns a subset's split, and whether that is only the subset's own, unknown name."""
    if known := split_named_in(subset):
        return known, False
    is_odd = of_file == "train" and subset.lower() not in ("", "default")
    return (subset if is_odd else of_file), is_odd


def _source(folder: Folder, files: dict[str, list[Path]]) -> Source:
    """Groups the images by split. Beside train, a subset of unknown name stays apart."""
    entries, split_of = [], cache(_split_of)
    for of_file, path in ((split, str(path)) for split, paths in files.items() for path in paths):
        for image in _images_in(path):
            entries.append((*split_of(image.get("subset", "").strip(), of_file), path, image))
    has_train, by_split = any(entry[0] == "train" for entry in entries), defaultdict(list)
    for split, is_odd, path, image in entries:
        by_split[split if has_train or not is_odd else "train"].append((path, image))
    odd = {split: path for split, is_odd, path, _ in entries if is_odd and not has_train}
    problems = tuple(Problem(ODD_SUBSET_TRAINED, f"{path}: {name}") for name, path in odd.items())
    return Source("cvat", lazily(partial(_read, folder), by_split), False, problems)


def holds_labels(path: File) -> bool:
    return b"<annotations>" in read_start(path)


def recognise(folder: Folder) -> Source | None:
    files = list(map(Path, filter(holds_labels, folder.likely(holds_labels, ".xml"))))
    return _source(folder, folder.by_split(files, names_count=True)) if files else None


def open_file(path: Path, folder: Folder) -> Source:
    return _source(folder, as_one_split(path))
