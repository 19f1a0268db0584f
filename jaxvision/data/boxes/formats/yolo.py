"""Where YOLO data keeps its class names and splits: Ultralytics' YAML file, or Darknet's files."""

import os
import re
from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from jaxvision.data.boxes import Dataset, Problem
from jaxvision.data.boxes.formats.source import class_name
from jaxvision.data.boxes.formats.yolo_labels import Format, holds_rows, label_files, read_labels
from jaxvision.data.boxes.problems import NO_FOLDER
from jaxvision.data.io.folders import (
    Folder,
    as_prefix,
    files_below,
    folder_of,
    is_image,
    portable,
    split_named_in,
    stem_of,
)
from jaxvision.data.io.text import read_lines, read_start, read_yaml
from jaxvision.data.splits import Source, lazily
from jaxvision.errors import UserError

_NAMES_KEY = re.compile(rb"\bnames[\"']?\s*[:=]")

_NAMES_FILES = ("classes.txt", "names.txt", "labels.txt")

_Places = dict[str, list[Path]]
"""The folders or list files of each split."""


def _find(reference: str, *bases: Path) -> Path | None:
    """A path written for another machine or working directory: the longest end that exists."""
    parts = portable(reference).parts
    # Without its split, `test/images` could turn into the folder of all images.
    shortest = 2 if len(parts) > 1 and split_named_in(parts[-2]) else 1
    ends = [parts[start:] for start in range(max(len(parts) - shortest + 1, 1))]
    return next(filter(os.path.exists, (b.joinpath(*end) for end in ends for b in bases)), None)


def _listed_images(listing: Path, *bases: Path) -> list[str]:
    images = []
    for number, line in read_lines(listing):
        image = _find(line, listing.parent, *bases)
        if image is None or not is_image(image):
            raise UserError(f"{listing}: line {number}: there is no image {line}")
        images.append(str(image))
    return images


def _each_once(images: list[str]) -> list[str]:
    """Lists may reach one folder by a relative and by a full path, or through `..`."""
    in_full, first = cache(os.path.abspath), dict[tuple[str, str], str]()
    for image in images:
        first.setdefault((in_full(folder_of(image)), image.rpartition(os.sep)[2]), image)
    return list(first.values())


def _images_in(places: list[Path], others: list[Path], bases: tuple[Path, ...]) -> list[str]:
    """The images in folders and lists, without those of another split's folder inside them."""
    images = []
    for place in places:
        inner = tuple(as_prefix(other) for other in others if place in other.parents)
        found = files_below(place) if place.is_dir() else _listed_images(place, *bases)
        images += [image for image in found if is_image(image) and not image.startswith(inner)]
    return _each_once(images)


def _splits_at(places: _Places, form: Format, *bases: Path) -> dict[str, Any]:
    def read(own: list[Path]) -> Dataset:
        others = [place for split in places.values() if split is not own for place in split]
        return read_labels(form, _images_in(own, others, bases))

    return lazily(read, places)


def _split_places(settings: dict, path: Path, bases: tuple) -> tuple[_Places, list[Problem]]:
    """Roboflow names a test folder even if it made none."""
    places, problems = {}, []
    for key, entry in settings.items():
        if not (key.isalpha() and (split := split_named_in(key))) or entry in ("", "null", "~", []):
            continue
        parts = entry if isinstance(entry, list) else [entry]
        found = [place for part in parts if (place := _find(str(part), *bases))]
        if len(found) == len(parts):
            places[split] = found
        elif split == "train" or found:
            raise UserError(f"{path}: {key}: there is no folder or list {entry!r:.200}")
        else:
            problems.append(Problem(NO_FOLDER, f"{path}: {key}: {entry}"))
    return places, problems


def _class_names(names: Any, path: Path) -> list[str]:
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise UserError(f"{path}: names: the classes must be numbered 0 to {len(names) - 1}")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n for n in names):
        raise UserError(f"{path}: names: expected a list of class names, or numbers with names")
    names = list(map(class_name, names))
    if len(set(names)) < len(names):
        raise UserError(f"{path}: names: {Counter(names).most_common(1)[0][0]!r} is there twice")
    return names


def _read_names(path: Path) -> list[str]:
    lines = read_lines(path)
    for expected, (number, _) in enumerate(lines, start=1):
        if number != expected:
            raise UserError(
                f"{path}: line {expected} is empty, so the numbers of the classes below it are "
                "unclear; name it or remove it"
            )
    return _class_names([line for _, line in lines], path)


def _declared_classes(settings: dict, path: Path, bases: tuple) -> list[str]:
    names = settings.get("names")
    if not isinstance(names, str):
        classes = _class_names(names, path)
    elif (file := _find(names, *bases)) and file.is_file():
        classes = _read_names(file)
    else:
        raise UserError(f"{path}: names: {names!r:.200} is neither a list of names nor a file")
    if (count := settings.get("nc", "")) not in ("", str(len(classes))):
        raise UserError(f"{path}: nc is {count!r:.40}, but there are {len(classes)} names")
    return classes


def _read_settings(path: Path) -> dict:
    """A YAML file, or Darknet's `.data` file, which says the same as `key = value`."""
    if path.suffix.lower() == ".data":
        pairs = (re.sub(r"(^|\s)#.*", "", line).partition("=") for _, line in read_lines(path))
        return {key.strip(): value.strip() for key, _, value in pairs}
    if not isinstance(settings := read_yaml(path), dict):
        raise UserError(f"{path}: expected `names`, `train` and `val`")
    return settings


def _is_split_list(path: str) -> bool:
    """`train.txt` or `2007_val.txt` is one, unless it is the labels of an image of a train."""
    if not split_named_in(stem_of(path)):
        return False
    first_line = b"".join(read_start(path).strip().splitlines()[:1])
    return is_image(portable(first_line.decode(errors="replace")))


def _lists_in(folder: Folder) -> _Places:
    lists = defaultdict(list)
    for path in map(Path, filter(_is_split_list, folder.ending_in(".txt"))):
        lists[split_named_in(path.stem) or ""].append(path)
    return lists


def _by_layout(folder: Folder, form: Format) -> Source:
    """Where no file names the splits they are lists, such as `train.txt`, or folders."""
    if lists := _lists_in(folder):
        return Source("yolo", _splits_at(lists, form, folder.root), declares_classes=True)
    folders = folder.by_split(folder.images, names_count=False)
    return Source("yolo", lazily(partial(read_labels, form), folders), declares_classes=True)


def open_file(path: Path, folder: Folder) -> Source:
    settings = _read_settings(path)
    bases = (path.parent / portable(str(settings.get("path") or ".")), path.parent, folder.root)
    form = Format(_declared_classes(settings, path, bases), "kpt_shape" in settings)
    places, problems = _split_places(settings, path, bases)
    if not places:
        return _by_layout(folder, form)
    if path.suffix.lower() == ".data":  # It has no key for a test list.
        named = [place for split in places.values() for place in split]
        places = {s: p for s, p in _lists_in(folder).items() if p[0] not in named} | places
    return Source("yolo", _splits_at(places, form, *bases), True, tuple(problems))


def _recognise_settings(folder: Folder, *suffixes: str) -> Source | None:
    files = [p for p in folder.with_suffix(*suffixes) if _NAMES_KEY.search(read_start(p, 1 << 20))]
    files = [path for path in files if len(path.parts) == min(len(p.parts) for p in files)]
    if len(files) > 1:
        raise UserError(f"{files[0]} and {files[1]} both describe a data set; name the one to use")
    return open_file(files[0], folder) if files else None


def recognise_yaml(folder: Folder) -> Source | None:
    return _recognise_settings(folder, ".yaml", ".yml")


def _names_files(folder: Folder) -> list[Path]:
    texts = [
        path for path in folder.with_suffix(*_NAMES_FILES) if path.name.lower() in _NAMES_FILES
    ]
    return folder.with_suffix(".names", ".labels") + [p for p in texts if not holds_rows(p)]


def _shared_label_folder(folder: Folder, names_files: list[Path]) -> Path | None:
    """labelImg saves `classes.txt` with the labels, and people keep a copy further up."""
    deepest = max((path.parent for path in names_files), key=lambda p: len(p.parts), default=None)
    stems = set(map(stem_of, folder.images))
    return deepest if len(stems) == len(folder.images) else None  # Else two would share labels.


def recognise_darknet(folder: Folder) -> Source | None:
    if source := _recognise_settings(folder, ".data"):
        return source
    files = _names_files(folder)
    label_folder = _shared_label_folder(folder, files)
    if not any(label_files(folder.images, label_folder)):
        return None
    if not files:
        raise UserError(f"{folder.root}: YOLO labels need a YAML file with `names`, or classes.txt")
    first, *others = map(_read_names, files)
    for path, names in zip(files[1:], others, strict=True):
        if names != first:
            raise UserError(f"{files[0]} and {path} list different classes")
    return _by_layout(folder, Format(first, label_folder=label_folder))
