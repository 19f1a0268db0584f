"""KITTI: a text file for each image, with a row of 15 values for each object.

A row starts `type truncated occluded alpha left top right bottom`. Seven values in 3D follow, and
in results a score.
"""

import os
import re
from functools import partial
from pathlib import Path

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.columns import (
    ImageInfo,
    Object,
    dataset_of,
    describe_image,
    with_ignore_regions,
)
from jaxvision.data.boxes.formats.voc import split_lists
from jaxvision.data.io.folders import Folder, stem_of
from jaxvision.data.io.text import File, read_lines, read_start
from jaxvision.data.splits import Source, lazily
from jaxvision.errors import UserError

_VALUES = rb"[-+\d.,e]+([ \t]+[-+\d.,e]+){13,14}[ \t]*([\r\n]|$)"

_START = re.compile(rb"\s*([^\s\d:][^\s:]*[ \t]+){1,4}" + _VALUES)

_TYPE = re.compile(r"\S+(\s+[^\s\d.+-]\S*)*")
"""Labelling tools write a class such as `traffic light` with its space."""

_CORNERS = ("left", "top", "right", "bottom")


def _read_object(line: str, where: str) -> Object:
    name = match[0] if (match := _TYPE.match(line)) else ""
    if len(words := [name, *line[len(name) :].split()]) not in (15, 16):
        raise UserError(f"{where}: {len(words)} values; a row of KITTI has 15, or 16 with a score")
    left, top, right, bottom = (word.replace(",", ".") for word in words[4:8])
    return name, left, top, right, bottom, 0, False


def _read_file(folder: Folder, path: str) -> tuple[ImageInfo, list[Object]]:
    objects = [_read_object(line, f"{path}: line {number}") for number, line in read_lines(path)]
    # `label_2` belongs to `image_2`, and not to the other camera's `image_3`.
    own = Path(path).parent
    wanted = own.parent / own.name.lower().replace("label", "image") / stem_of(path)
    locate = partial(folder.require_image, str(wanted), path)
    return describe_image(stem_of(path), path, locate), objects


def _read(folder: Folder, files: list[str]) -> Dataset:
    dataset = dataset_of([_read_file(folder, path) for path in files], _CORNERS)
    return with_ignore_regions(dataset, "DontCare")


def holds_labels(path: File) -> bool:
    return bool(_START.match(read_start(path)))


def _by_lists(folder: Folder, files: list[str]) -> dict[str, list[str]]:
    """Splits by `ImageSets`. Its test list is left out: it reuses the ids for other images."""
    lists = {split: own for split, own in split_lists(folder).items() if split in ("train", "val")}
    ids = {s: {line for p in own for _, line in read_lines(p)} for s, own in lists.items()}
    return {split: [path for path in files if stem_of(path) in own] for split, own in ids.items()}


def recognise(folder: Folder) -> Source | None:
    texts = folder.likely(holds_labels, ".txt")
    # A file without objects is empty, and a damaged one must not be passed over.
    files = [p for p in texts if folder.has_image(stem_of(p)) or holds_labels(p)]
    if not files:
        return None
    splits = _by_lists(folder, files) or folder.by_split(files, names_count=False)
    return Source("kitti", lazily(partial(_read, folder), splits), declares_classes=False)


def open_file(path: Path, folder: Folder) -> Source:
    splits = lazily(partial(_read, folder), {"train": [os.fspath(path)]})
    return Source("kitti", splits, declares_classes=False)
