"""Recognises the format of the box labels that a user names. Each format has a module here."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.columns import without_objects
from jaxvision.data.boxes.formats import (
    coco,
    createml,
    csv,
    cvat,
    kitti,
    labelme,
    synthetic,
    tfds,
    voc,
    wider,
    yolo,
)
from jaxvision.data.boxes.problems import refuse_disagreement
from jaxvision.data.io.folders import Folder, Surroundings, folded
from jaxvision.data.io.text import File
from jaxvision.data.splits import NoLabelsError, Source, lazily
from jaxvision.errors import UserError


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    holds_labels: Callable[[File], bool]
    """Tells by a file's start whether it is of this format."""
    recognise: Callable[[Folder], Source | None]
    open_file: Callable[[Path, Folder], Source]


def _row(module: object, *suffixes: str) -> Format:
    return Format(suffixes, *(getattr(module, name) for name in Format._fields[1:]))


FORMATS = {
    "YOLO": Format((".yaml", ".yml", ".data"), yolo.is_settings, yolo.recognise, yolo.open_file),
    "CVAT": _row(cvat, ".xml"),
    "VOC": _row(voc, ".xml"),
    "COCO": _row(coco, ".json"),
    "Create ML": _row(createml, ".json"),
    "LabelMe": _row(labelme, ".json"),
    "KITTI": _row(kitti, ".txt"),
    "WIDER FACE": _row(wider, ".txt"),
    "Darknet": Format((".txt",), yolo.holds_rows, yolo.recognise_darknet, yolo.refuse_rows),
    "CSV": _row(csv, ".csv", ".tsv", ".txt"),
}
"""A folder that holds several formats is read as the first."""

_WHERE_NONE_FITS = {".json": "COCO", ".xml": "VOC", ".txt": "CSV"}
"""Whose reader says what is wrong with a file that no format recognises."""


def _formats_for(path: File) -> list[Format]:
    return [format for format in FORMATS.values() if str(path).lower().endswith(format.suffixes)]


def holds_labels(path: File) -> bool:
    with suppress(UserError):
        return any(format.holds_labels(path) for format in _formats_for(path))
    return False


def _open_file(path: Path, folder: Folder) -> Source:
    if (suffix := path.suffix.lower()) == ".zip":
        raise NoLabelsError(f"{path}: box labels are not read from an archive; unpack it first")
    if not (formats := _formats_for(path)):
        suffixes = dict.fromkeys(end for format in FORMATS.values() for end in format.suffixes)
        raise UserError(f"{path}: an annotation file ends in {', '.join(suffixes)}")
    fallback = FORMATS.get(_WHERE_NONE_FITS.get(suffix, ""), formats[0])
    fitting = (format for format in formats if path.is_file() and format.holds_labels(path))
    return next(fitting, fallback).open_file(path, folder)


def _first_source(folder: Folder, formats: Iterator[Format]) -> Source:
    for format in formats:
        if source := format.recognise(folder):
            return source
    hint = "".join(f"; {path} is our own output, so name its folder" for path in folder.results[:1])
    for table in folder.with_suffix(".csv", ".tsv")[:1]:
        hint += f"; {table}: {csv.NO_HEADER}"
    raise NoLabelsError(f"{folder.root}: found no labels in any of {', '.join(FORMATS)}{hint}")


def _refuse_doubtful_splits(folder: Folder, source: Source) -> None:
    """Refuses a folder such as `test tube`, unless the labels show that it is a class's."""
    if not (doubtful := dict(folder.doubtful)) or "train" not in source.splits:
        return
    classes = {folded(name).replace("_", " ") for name in source.splits["train"]().classes}
    for path, (split, siblings) in doubtful.items():
        names = {folded(name).replace("_", " ") for name in siblings}
        if not classes & {*names, *" ".join(names).split()}:
            raise UserError(
                f"{path}: this folder may be the split {split!r}, or part of the training data; "
                f"call it {split!r}, or take that word out of its name"
            )


def _open_folder(folder: Folder) -> Source:
    formats = iter(FORMATS.values())
    source = _first_source(folder, formats)
    _refuse_doubtful_splits(folder, source)
    for format in formats:
        rival = None
        with suppress(UserError):  # Its files are counted among those that are not read.
            rival = format.recognise(folder)
        if rival and rival.format != source.format:
            refuse_disagreement(source, rival)
    return source


def _read_images(folder: Folder, images: list[str]) -> Dataset:
    ids = (Path(image).relative_to(folder.root).as_posix() for image in images)
    return Dataset([without_objects(Path(p), id) for p, id in zip(images, ids, strict=True)], [])


def _open_images(folder: Folder) -> Source:
    if not folder.images:
        raise UserError(f"{folder.root}: there are no images in this folder")
    splits = folder.by_split(folder.images, names_count=False)
    return Source("images", lazily(partial(_read_images, folder), splits))


def open_source(name: str, need_labels: bool) -> Source:
    if name == "synthetic":
        return synthetic.open_scenes()
    if name.startswith("tfds:"):
        return tfds.open_name(name.removeprefix("tfds:"))
    path = Path(name).expanduser()
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    if path.is_file():
        folder: Folder = Surroundings(path)
        return _open_file(path, folder)._replace(folder=folder)
    folder = Folder(path)
    return (_open_folder if need_labels else _open_images)(folder)._replace(folder=folder)
