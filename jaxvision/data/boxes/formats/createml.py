"""Create ML's JSON, from labelImg and Roboflow: boxes by their centre and size, in pixels."""

import re
from functools import partial
from pathlib import Path

import msgspec

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.formats.columns import ImageInfo, Object, dataset_of
from jaxvision.data.boxes.formats.source import as_one_split
from jaxvision.data.boxes.problems import unlabelled_images
from jaxvision.data.io.folders import Folder
from jaxvision.data.io.images import image_size
from jaxvision.data.io.text import read_json, read_start
from jaxvision.data.splits import Source, lazily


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
    image: str
    annotations: list[_Object]


def _read_entry(folder: Folder, path: Path, entry: _Image) -> tuple[ImageInfo, list[Object]]:
    file, origin = folder.require_file(entry.image, path), f"{path}: image {entry.image}"
    picture = ImageInfo(entry.image, origin, partial(Path, file), image_size(file))
    return picture, [item.with_corners() for item in entry.annotations]


def _read(folder: Folder, files: list[Path]) -> Dataset:
    entries = ((path, entry) for path in files for entry in read_json(path, list[_Image]))
    return dataset_of([_read_entry(folder, *entry) for entry in entries], "xyxy")


def is_export(path: Path) -> bool:
    start = read_start(path)
    has_objects = re.search(rb'"coordinates"|"annotations"\s*:\s*\[\s*\]', start)
    return bool(has_objects) and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")


def recognise(folder: Folder) -> Source | None:
    if not (files := list(filter(is_export, folder.with_suffix(".json")))):
        return None
    # labelImg writes a file for each image, whose name says nothing of a split.
    unlabelled = unlabelled_images(folder.images, map(str, files))
    one_each = len(unlabelled) < len(folder.images)
    splits = lazily(partial(_read, folder), folder.by_split(files, names_count=not one_each))
    return Source("createml", splits, False, unlabelled if one_each else ())


def open_file(path: Path, folder: Folder) -> Source:
    splits = as_one_split(path)
    return Source("createml", lazily(partial(_read, folder), splits), declares_classes=False)
