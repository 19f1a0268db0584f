"""YOLO text: rows of `class cx cy w h` for each image, with a YAML file or a list of names."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from jaxvision.data.dataset import Dataset, Example, Problem
from jaxvision.data.files import (
    Folder,
    is_image,
    portable,
    read_lines,
    read_text,
    split_named_in,
    walk,
)
from jaxvision.data.images import image_size
from jaxvision.data.readers.source import Source, class_name, lazily, parse_number
from jaxvision.errors import UserError

NO_IMAGE = "label file without a picture (skipped)"
NO_LABELS = "picture without a label file (background)"
_IMAGE_FOLDERS = ("images", "jpegimages")


def _read_row(line: str, where: str, num_classes: int) -> tuple[int, np.ndarray]:
    """The class, and the box as fractions of the picture. A polygon gives the box around it."""
    label, *values = (parse_number(word, where, "a value") for word in line.split())
    if not label.is_integer() or not 0 <= label < num_classes:
        raise UserError(f"{where}: class {label:g} is not one of 0 to {num_classes - 1}")
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise UserError(
            f"{where}: {len(values) + 1} values; a row is `class cx cy w h` or a polygon"
        )
    if (largest := max(values, key=abs)) > 1.5 or largest < -1.5:
        raise UserError(f"{where}: {largest:g} is not a fraction of the picture, from 0 to 1")
    points = np.reshape(values, (-1, 2))
    if len(points) == 2:
        return int(label), np.concatenate([points[0] - points[1] / 2, points[0] + points[1] / 2])
    return int(label), np.concatenate([points.min(axis=0), points.max(axis=0)])


def _label_places(image: Path) -> list[Path]:
    """In a `labels` folder that mirrors `images`, or beside the picture or its folder."""
    beside = image.with_suffix(".txt")
    parts = beside.parts
    mirrored = [
        Path(*parts[:index], name, *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index].lower() in _IMAGE_FOLDERS
        for name in ("labels", "Labels")
    ]
    return [*mirrored, beside, beside.parent / "labels" / beside.name]


def _label_file(image: Path) -> Path | None:
    places = _label_places(image)
    places += [path.with_suffix(".TXT") for path in places]
    return next((path for path in places if path.is_file()), None)


def _read_example(image: Path, labels: Path | None, num_classes: int) -> Example:
    lines = read_lines(labels) if labels else []
    rows = [_read_row(line, f"{labels}: line {number}", num_classes) for number, line in lines]
    height, width = image_size(image)
    fractions = np.reshape([box for _, box in rows], (-1, 4))
    # Rounding leaves edges a hair outside. Larger overhangs stay, to be counted as problems.
    inside = np.clip(fractions, 0, 1)
    fractions = np.where(np.abs(fractions - inside) < 0.005, inside, fractions)
    return Example.of(
        id=image.stem,
        origin=str(labels or image),
        locate=lambda: image,
        size=(height, width),
        boxes=fractions * [width, height, width, height],
        labels=[label for label, _ in rows],
    )


def _orphans(images: list[Path], labels: list[Path | None]) -> list[Path]:
    pairs = {
        (label.parent, image.parent) for image, label in zip(images, labels, strict=True) if label
    }
    orphans = []
    for label_folder, image_folder in sorted(pairs):
        stems = {path.stem for path in walk(image_folder, 0) if is_image(path)}
        texts = [path for path in walk(label_folder, 0) if path.suffix.lower() == ".txt"]
        orphans += [p for p in texts if p.stem not in stems and not _is_names_or_list(p)]
    return orphans


def _read(classes: list[str], images: list[Path]) -> Dataset:
    labels = [_label_file(image) for image in images]
    if images and not any(labels):
        raise UserError(
            f"{_label_places(images[0])[0]}: missing, like every label file of its split"
        )
    pairs = list(zip(images, labels, strict=True))
    problems = [Problem(NO_LABELS, str(image)) for image, label in pairs if label is None]
    problems += [Problem(NO_IMAGE, str(path)) for path in _orphans(images, labels)]
    examples = [_read_example(image, label, len(classes)) for image, label in pairs]
    return Dataset(examples, classes, problems=problems)


def _find(reference: str, *bases: Path) -> Path | None:
    """A path written for another machine or working directory: the longest end that exists."""
    parts = portable(reference).parts
    # Without its split, `test/images` could turn into the folder of all images.
    shortest = 2 if len(parts) > 1 and split_named_in(parts[-2]) else 1
    ends = [parts[start:] for start in range(max(len(parts) - shortest + 1, 1))]
    places = (base.joinpath(*end) for end in ends for base in bases)
    return next((path for path in places if path.exists()), None)


def _listed_images(listing: Path, *bases: Path) -> list[Path]:
    images = []
    for number, line in read_lines(listing):
        image = _find(line, listing.parent, *bases)
        if image is None or not is_image(image):
            raise UserError(f"{listing}: line {number}: there is no picture {line}")
        images.append(image)
    return images


def _images_of_entry(entry: Any, settings: dict, path: Path) -> list[Path]:
    if isinstance(entry, list):
        return [image for part in entry for image in _images_of_entry(part, settings, path)]
    bases = (path.parent / portable(str(settings.get("path") or ".")), path.parent)
    found = _find(str(entry), *bases)
    if found is None:
        raise UserError(f"{path}: there is no folder or list {entry}")
    return (
        [p for p in walk(found) if is_image(p)] if found.is_dir() else _listed_images(found, *bases)
    )


def _class_names(names: Any, path: Path) -> list[str]:
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise UserError(f"{path}: names: the classes must be numbered 0 to {len(names) - 1}")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n for n in names):
        raise UserError(f"{path}: names: expected a list of class names, or numbers with names")
    names = list(map(class_name, names))
    if len(set(names)) < len(names):
        raise UserError(f"{path}: names: {max(names, key=names.count)!r} is there twice")
    return names


def _read_yaml(path: Path) -> dict:
    try:
        # The base loader keeps every value as text: a class may be called `no`, `null` or `010`.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise UserError(f"{path}: expected `names`, `train` and `val`")
    return settings


def open_file(path: Path, folder: Folder) -> Source:
    settings = _read_yaml(path)
    classes = _class_names(settings.get("names"), path)
    entries = {
        split: entry
        for key, entry in settings.items()
        if key.isalpha() and (split := split_named_in(key)) and entry not in ("", "null", "~", [])
    }
    if not entries:
        return _by_layout(folder, classes)

    def read(entry: Any) -> Dataset:
        return _read(classes, _images_of_entry(entry, settings, path))

    return Source("yolo", lazily(read, entries), declares_classes=True)


def _is_names_file(path: Path) -> bool:
    return path.suffix.lower() in (".names", ".labels") or path.name.lower() == "classes.txt"


def _is_names_or_list(path: Path) -> bool:
    return _is_names_file(path) or _is_split_list(path)


def _is_split_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.stem.isalpha() and bool(split_named_in(path.stem))


def _by_layout(folder: Folder, classes: list[str]) -> Source:
    """Without a YAML file the splits are Darknet's lists, such as `train.txt`, or folders."""
    lists = {split_named_in(p.stem) or "": p for p in folder.files if _is_split_list(p)}
    if lists:
        splits = lazily(lambda path: _read(classes, _listed_images(path, folder.root)), lists)
    else:
        splits = lazily(partial(_read, classes), folder.by_split(folder.images, names_count=False))
    return Source("yolo", splits, declares_classes=True)


def recognise_yaml(folder: Folder) -> Source | None:
    files = [p for p in folder.with_suffix(".yaml", ".yml") if b"names" in p.read_bytes()]
    files = [path for path in files if len(path.parts) == min(len(p.parts) for p in files)]
    if len(files) > 1:
        raise UserError(f"{files[0]} and {files[1]} both describe a data set; name the one to use")
    return open_file(files[0], folder) if files else None


def recognise_names(folder: Folder) -> Source | None:
    if not any(map(_label_file, folder.images)):
        return None
    files = list(filter(_is_names_file, folder.files))
    if not files:
        raise UserError(f"{folder.root}: YOLO labels need a YAML file with `names`, or classes.txt")
    first, *others = (_class_names([line for _, line in read_lines(p)], p) for p in files)
    for path, names in zip(files[1:], others, strict=True):
        if names != first:
            raise UserError(f"{files[0]} and {path} list different classes")
    return _by_layout(folder, first)
