"""Create ML's JSON, from labelImg and Roboflow: boxes by their centre and size, in pixels."""

import re
from functools import partial
from pathlib import Path

import msgspec

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.columns import ImageInfo, Object, as_one_split, dataset_of, describe_image
from jaxvision.data.io.folders import Folder
from jaxvision.data.io.text import File, read_json, read_start
from jaxvision.data.splits import Source, lazily
from jaxvision.errors import UserError


class _Place(msgspec.Struct, gc=False):
    x: float
    y: float
    width: float
    height: float


class _Object(msgspec.Struct, gc=False):
    label: str
    coordinates: _Place

    def with_corners(self) -> Object:
        at = self.coordinates
        across, down = at.width / 2, at.height / 2
        return self.label, at.x - across, at.y - down, at.x + across, at.y + down, 0, False


class _Image(msgspec.Struct):
    image: str | None = None
    annotations: list[_Object] | None = None
    imagefilename: str | None = None
    annotation: list[_Object] | None = None
    """Apple's own examples use the last two keys."""


def _read_entry(folder: Folder, path: Path, entry: _Image) -> tuple[ImageInfo, list[Object]]:
    name = entry.image or entry.imagefilename
    objects = entry.annotation if entry.annotations is None else entry.annotations
    if not name or objects is None:
        raise UserError(f"{path}: each entry needs its `image` and its `annotations`")
    locate = partial(Path, folder.require_file(name, path))
    info = describe_image(name, f"{path}: image {name}", locate)
    return info, [item.with_corners() for item in objects]


def _read(folder: Folder, files: list[Path]) -> Dataset:
    entries = ((path, entry) for path in files for entry in read_json(path, list[_Image]))
    return dataset_of([_read_entry(folder, *entry) for entry in entries], "xyxy")


def holds_labels(path: File) -> bool:
    start = read_start(path)
    has_objects = re.search(rb'"coordinates"|"annotations?"\s*:\s*\[\s*\]', start)
    return bool(has_objects) and b"[" in start.partition(b"{")[0]


def recognise(folder: Folder) -> Source | None:
    if not (files := list(filter(holds_labels, folder.with_suffix(".json")))):
        return None
    # labelImg writes a file for each image, whose name says nothing of a split.
    one_each = any(folder.has_image(path.stem) for path in files)
    splits = lazily(partial(_read, folder), folder.by_split(files, names_count=not one_each))
    return Source("createml", splits, declares_classes=False)


def open_file(path: Path, folder: Folder) -> Source:
    splits = as_one_split(path)
    return Source("createml", lazily(partial(_read, folder), splits), declares_classes=False)
