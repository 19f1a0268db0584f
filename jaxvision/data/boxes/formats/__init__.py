"""Recognising the format of the box labels that a user names. Each format has a module here."""

from functools import partial
from pathlib import Path

from jaxvision.data.boxes import Dataset, Problem
from jaxvision.data.boxes.formats import coco, createml, csv, cvat, synthetic, tfds, voc, yolo
from jaxvision.data.boxes.formats.columns import dataset_of, image_at
from jaxvision.data.boxes.problems import NOT_READ
from jaxvision.data.io.folders import Folder, Surroundings
from jaxvision.data.splits import Source, lazily
from jaxvision.errors import UserError


def _read(folder: Folder, images: list[str]) -> Dataset:
    ids = (Path(image).relative_to(folder.root).as_posix() for image in images)
    return dataset_of([(picture, []) for picture in map(image_at, images, ids)], "xyxy")


def open_folder(folder: Folder) -> Source:
    if not folder.images:
        raise UserError(f"{folder.root}: there are no images in this folder")
    splits = folder.by_split(folder.images, names_count=False)
    return Source("pictures", lazily(partial(_read, folder), splits), declares_classes=True)


_FOLDER_READERS = (
    yolo.recognise_yaml,
    cvat.recognise,
    voc.recognise,
    coco.recognise,
    createml.recognise,
    yolo.recognise_darknet,
    csv.recognise,
)

_FILE_READERS = {
    ".json": coco,
    ".xml": voc,
    **dict.fromkeys([".yaml", ".yml", ".data"], yolo),
    **dict.fromkeys([".csv", ".tsv"], csv),
}

_TOLD_BY_CONTENT = {".json": createml, ".xml": cvat}

_ONE_FILE_A_SPLIT = {
    "coco": [".json"],
    "createml": [".json"],
    "cvat": [".xml"],
    "csv": [".csv", ".tsv"],
}


class NoLabelsError(UserError):
    """There is nothing of the kind that was looked for, as opposed to something faulty."""


def _open_file(path: Path) -> Source:
    if (suffix := path.suffix.lower()) == ".zip":
        raise NoLabelsError(f"{path}: box labels are not read from an archive; unpack it first")
    if suffix not in _FILE_READERS:
        raise UserError(f"{path}: an annotation file ends in {', '.join(_FILE_READERS)}")
    other = _TOLD_BY_CONTENT.get(suffix)
    reader = other if other and other.is_export(path) else _FILE_READERS[suffix]
    return reader.open_file(path, Surroundings(path))


def _unread_files(folder: Folder, source: Source) -> list[Problem]:
    """A `val.csv` without its header, say, would otherwise leave the data without a val."""
    files = folder.with_suffix(*_ONE_FILE_A_SPLIT.get(source.format, ()))
    if source.format == "createml":  # labelImg's `test 1.json` is named after its image.
        files = [path for path in files if not createml.is_export(path)]
    lost = (p for p in files if folder.split_of(p, names_count=True) not in (None, *source.splits))
    return [Problem(NOT_READ, str(path)) for path in lost]


def _open_folder(folder: Folder) -> Source:
    for recognise in _FOLDER_READERS:
        if source := recognise(folder):
            return source._replace(problems=(*source.problems, *_unread_files(folder, source)))
    raise NoLabelsError(
        f"{folder.root}: found no labels in VOC, COCO, YOLO, CVAT, Create ML or CSV format"
    )


def open_source(name: str, need_labels: bool) -> Source:
    if name == "synthetic":
        return synthetic.open_scenes()
    if name.startswith("tfds:"):
        return tfds.open_name(name.removeprefix("tfds:"))
    path = Path(name).expanduser()
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    if path.is_file():
        return _open_file(path)
    return (_open_folder if need_labels else open_folder)(Folder(path))
