"""Create ML's JSON, from labelImg and Roboflow: boxes by their centre and size, in pixels."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from jaxvision.data.dataset import Dataset, Example
from jaxvision.data.documents import read_json
from jaxvision.data.files import Folder, read_start, split_named_in
from jaxvision.data.images import image_size
from jaxvision.data.problems import unlabelled_pictures
from jaxvision.data.readers.source import ClassIndex, Source, lazily


class _Place(msgspec.Struct, gc=False):
    x: float
    y: float
    width: float
    height: float

    def corners(self) -> list[float]:
        across, down = self.width / 2, self.height / 2
        return [self.x - across, self.y - down, self.x + across, self.y + down]


class _Object(msgspec.Struct, gc=False):
    label: Annotated[str, msgspec.Meta(pattern=r"\S")]
    coordinates: _Place


class _Image(msgspec.Struct):
    image: str
    annotations: list[_Object]


def _read_example(folder: Folder, path: Path, entry: _Image, classes: ClassIndex) -> Example:
    picture = folder.require_image(entry.image, path)
    return Example.of(
        id=entry.image,
        origin=f"{path}: image {entry.image}",
        locate=lambda: picture,
        size=image_size(picture),
        boxes=[item.coordinates.corners() for item in entry.annotations],
        labels=[classes[item.label] for item in entry.annotations],
    )


def _read(folder: Folder, files: list[Path]) -> Dataset:
    classes = ClassIndex()
    entries = ((path, entry) for path in files for entry in read_json(path, list[_Image]))
    return Dataset([_read_example(folder, *entry, classes) for entry in entries], classes.names)


def is_export(path: Path) -> bool:
    start = read_start(path)
    has_objects = re.search(rb'"coordinates"|"annotations"\s*:\s*\[\s*\]', start)
    return bool(has_objects) and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")


def recognise(folder: Folder) -> Source | None:
    if not (files := list(filter(is_export, folder.with_suffix(".json")))):
        return None
    # labelImg writes a file for each picture, whose name says nothing of a split.
    unlabelled = unlabelled_pictures(folder.images, files)
    one_each = len(unlabelled) < len(folder.images)
    splits = lazily(partial(_read, folder), folder.by_split(files, names_count=not one_each))
    return Source("createml", splits, False, unlabelled if one_each else ())


def open_file(path: Path, folder: Folder) -> Source:
    splits = {split_named_in(path.name) or "train": [path]}
    return Source("createml", lazily(partial(_read, folder), splits), declares_classes=False)
