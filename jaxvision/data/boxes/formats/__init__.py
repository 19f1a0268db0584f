"""Recognises the format of the box labels that a user names. Each format has a module here."""

from collections.abc import Callable, Iterable, Iterator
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
from jaxvision.data.io.folders import (
    UNSPLIT,
    Folder,
    Surroundings,
    doubtful_split,
    folded,
    folder_of,
)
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


def _names_a_class(names: Iterable[str], dataset: Dataset) -> bool:
    """Tells whether one of the folders' names, or a word in one, is among the classes."""
    spaced = {folded(name).replace("_", " ") for name in names}
    classes = {folded(name).replace("_", " ") for name in dataset.classes}
    return bool(classes & {*spaced, *" ".join(spaced).split()})


def _train_is_no_split(folder: Folder, source: Source) -> bool:
    """Tells whether a folder called `train` has no labels, or is one of several classes."""
    try:
        train, rest = source.splits["train"](), source.splits[UNSPLIT]
    except UserError as error:
        return isinstance(error, NoLabelsError)
    with suppress(UserError):
        folders = {folder_of(image) for image in folder.images if not folder.split_of(image)}
        names = (name for path in folders for name in Path(path).relative_to(folder.root).parts)
        return _names_a_class(["train"], train) and _names_a_class(names, rest())
    return False


def _refuse_doubtful_splits(folder: Folder, source: Source) -> None:
    """Refuses a folder such as `test tube`, unless the labels show that it is a class's."""
    if not (doubtful := dict(folder.doubtful)) or "train" not in source.splits:
        return
    for path, (split, siblings) in doubtful.items():
        if not _names_a_class(siblings, source.splits["train"]()):
            raise doubtful_split(path, split)


def _open_folder(folder: Folder, *, trusts_train: bool = True) -> Source:
    formats, folder.trusts_train = iter(FORMATS.values()), trusts_train
    source = _first_source(folder, formats)
    has_rest = trusts_train and {"train", UNSPLIT} <= source.splits.keys()
    if has_rest and _train_is_no_split(folder, source):
        return _open_folder(folder, trusts_train=False)
    is_described = yolo.has_own_settings(folder)
    _refuse_doubtful_splits(folder, source)
    for format in formats:
        rival = None
        with suppress(UserError):  # Its files are counted among those that are not read.
            rival = format.recognise(folder)
        if rival and not (is_described and rival.format == source.format):
            refuse_disagreement(source, rival, may_be_smaller=is_described)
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
