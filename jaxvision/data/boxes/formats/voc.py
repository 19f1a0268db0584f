"""Pascal VOC: an XML file for each image, and lists of ids in `ImageSets/Main`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.columns import ImageInfo, Object, dataset_of, describe_image, image_at
from jaxvision.data.boxes.problems import NO_LABELS, NO_LIST
from jaxvision.data.io.folders import Folder, as_prefix, is_image, portable, split_named_in, stem_of
from jaxvision.data.io.text import File, read_bytes, read_lines, read_start, read_xml
from jaxvision.data.splits import NoLabelsError, Problem, Source, lazily
from jaxvision.errors import UserError

_CORNERS = ("<xmin>", "<ymin>", "<xmax>", "<ymax>")


class _Listed(NamedTuple):
    listing: Path
    line: int
    id: str
    xml: str | None


def _parse(path: str) -> Element:
    root = read_xml(path)
    if root.tag != "annotation":
        raise UserError(f"{path}: the root element is <{root.tag}>, not VOC's <annotation>")
    return root


def _rotation(attributes: Element) -> str | int:
    """Finds the rotation that CVAT notes among the attributes, beside the unrotated box."""
    values = {entry.findtext("name"): entry.findtext("value") for entry in attributes}
    return values.get("rotation") or 0


def _read_objects(root: Element, path: str) -> list[Object]:
    objects: list[Object] = []
    for item in root.findall("object"):
        if len(boxes := item.findall("bndbox")) != 1:
            where = f"{path}: object {len(objects) + 1}"
            raise UserError(f"{where}: it has {len(boxes)} <bndbox>, and needs one")
        name, get = item.findtext("name", ""), boxes[0].findtext
        angle = 0 if (attributes := item.find("attributes")) is None else _rotation(attributes)
        flag = item.findtext("difficult", "").strip().lower() in ("1", "true")
        objects.append((name, get("xmin"), get("ymin"), get("xmax"), get("ymax"), angle, flag))
    return objects


def _read_file(folder: Folder, path: str) -> tuple[ImageInfo, list[Object]]:
    if is_image(path):
        return image_at(path, stem_of(path)), []
    root = _parse(path)
    objects = _read_objects(root, path)
    locate = partial(folder.image_for, path, root.findtext("filename", "").strip())
    sides = (root.findall("size") or [Element("size")])[0].findtext
    return describe_image(stem_of(path), path, locate, sides("height"), sides("width")), objects


def _read(folder: Folder, files: list[str]) -> Dataset:
    dataset = dataset_of([_read_file(folder, path) for path in files], _CORNERS)
    return dataset.with_problems(Problem(NO_LABELS, path) for path in filter(is_image, files))


def _by_id(annotations: list[str], year: Path) -> dict[tuple[str, ...], list[str]]:
    """Indexes the XML files by every suffix of their path, since an id may have folders in it.

    Of the files with one id, those in `Annotations` count, and then the least deeply nested.
    """
    prefix = as_prefix(year)
    own = [path for path in annotations if path.startswith(prefix)] or annotations
    by_rank = defaultdict[tuple, dict](partial(defaultdict, list))
    for path in own:
        place = tuple(path.removeprefix(prefix)[:-4].split(os.sep))  # noqa: PTH206
        for start in range(len(place)):
            by_rank[place[0].lower() == "annotations", -len(place)][place[start:]].append(path)
    return {id: paths for rank in sorted(by_rank) for id, paths in by_rank[rank].items()}


def _only_one(files: list[str]) -> str:
    for other in files[1:]:
        if read_bytes(other) != read_bytes(files[0]):
            raise UserError(
                f"{files[0]} and {other} label one image differently; move one out of the folder"
            )
    return files[0]


def _read_list(listing: Path, by_id: Callable[[Path], dict]) -> Iterator[_Listed]:
    # A download of several years has one ImageSets folder for each.
    files = by_id(next(p for p in listing.parents if p.name.lower() == "imagesets").parent)
    for number, line in read_lines(listing):
        parts = portable(line.rpartition(".")[0] if is_image(line) else line).parts
        ends = filter(None, (files.get(parts[start:]) for start in range(len(parts))))
        yield _Listed(listing, number, line, next(map(_only_one, ends), None))


def _read_listed(folder: Folder, ids: list[_Listed]) -> Dataset:
    """Reads the listed images. One that has no XML file is background."""
    if not any(entry.xml or folder.find_image(entry.id, entry.listing) for entry in ids):
        raise NoLabelsError(f"{ids[0].listing}: none of its images is under {folder.root}")
    files = (i.xml or folder.require_file(i.id, i.listing, f": line {i.line}") for i in ids)
    return _read(folder, list(dict.fromkeys(files)))


def _by_lists(folder: Folder, annotations: list[str], lists: dict[str, list[Path]]) -> Source:
    by_id = cache(partial(_by_id, annotations))
    ids = {split: [i for p in own for i in _read_list(p, by_id)] for split, own in lists.items()}
    listed = {entry.xml for entries in ids.values() for entry in entries}
    unlisted = tuple(Problem(NO_LIST, path) for path in annotations if path not in listed)
    return Source("voc", lazily(partial(_read_listed, folder), ids), False, unlisted)


def split_lists(folder: Folder) -> dict[str, list[Path]]:
    lists: dict[str, list[Path]] = {}
    for path in folder.with_suffix(".txt"):
        places = [part.lower() for part in path.parts[-3:-1]]
        is_list = places == ["imagesets", "main"] or places[-1:] == ["imagesets"]
        # `cat_train.txt` and its like are lists for classification.
        if is_list and "_" not in path.stem and read_lines(path):
            lists.setdefault(split_named_in(path.stem) or path.stem.lower(), []).append(path)
    for whole in ("trainval", "default"):
        if whole in lists and "train" not in lists:
            lists["train"] = lists.pop(whole)
    return lists


def holds_labels(path: File) -> bool:
    return bool(re.search(rb"<annotation\b", read_start(path)))


def recognise(folder: Folder) -> Source | None:
    likely = folder.likely(holds_labels, ".xml")
    # A damaged file of an image must not be passed over.
    if not (annotations := [p for p in likely if folder.has_image(stem_of(p)) or holds_labels(p)]):
        return None
    if lists := split_lists(folder):
        return _by_lists(folder, annotations, lists)
    splits = lazily(partial(_read, folder), folder.by_split(annotations, names_count=False))
    return Source("voc", splits, declares_classes=False)


def open_file(path: Path, folder: Folder) -> Source:
    splits = lazily(partial(_read, folder), {"train": [str(path)]})
    return Source("voc", splits, declares_classes=False)
