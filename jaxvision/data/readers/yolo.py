"""YOLO text: rows of `class cx cy w h` for each image, with a YAML file or a list of names."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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
from jaxvision.data.problems import NO_FOLDER, NO_IMAGE, NO_LABELS
from jaxvision.data.readers.source import Source, class_name, lazily, parse_number
from jaxvision.errors import UserError

_NAMES_KEY = re.compile(rb"\bnames[\"']?\s*:")
_IMAGE_FOLDERS = ("images", "jpegimages")


class _Format(NamedTuple):
    classes: list[str]
    has_keypoints: bool = False
    """Whether the values after the box are a pose. If not, a long row is a polygon."""


def _read_row(line: str, where: str, form: _Format) -> tuple[int, np.ndarray]:
    """The class, and the box as fractions of the picture. A polygon gives the box around it."""
    label, *values = (parse_number(word, where, "a value") for word in line.split())
    values, num_classes = values[:4] if form.has_keypoints else values, len(form.classes)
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


def _read_example(image: Path, labels: Path | None, form: _Format) -> Example:
    lines = read_lines(labels) if labels else []
    rows = [_read_row(line, f"{labels}: line {number}", form) for number, line in lines]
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


def _read(form: _Format, images: list[Path]) -> Dataset:
    labels = [_label_file(image) for image in images]
    if images and not any(labels):
        raise UserError(
            f"{_label_places(images[0])[0]}: missing, like every label file of its split"
        )
    pairs = list(zip(images, labels, strict=True))
    problems = [Problem(NO_LABELS, str(image)) for image, label in pairs if label is None]
    problems += [Problem(NO_IMAGE, str(path)) for path in _orphans(images, labels)]
    examples = [_read_example(image, label, form) for image, label in pairs]
    return Dataset(examples, form.classes, problems=problems)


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


def _images_in(places: list[Path], others: list[Path], bases: tuple[Path, ...]) -> list[Path]:
    """The pictures in folders and lists, without those of another split's folder inside them."""
    images = []
    for place in places:
        inner = [other for other in others if place in other.parents]
        found = filter(is_image, walk(place)) if place.is_dir() else _listed_images(place, *bases)
        images += [image for image in found if not any(map(image.is_relative_to, inner))]
    return images


def _split_places(settings: dict, path: Path, bases: tuple) -> tuple[dict, list[Problem]]:
    """The folders or lists of each split. Roboflow names a test folder even if it made none."""
    places, problems = {}, []
    for key, entry in settings.items():
        if not (key.isalpha() and (split := split_named_in(key))) or entry in ("", "null", "~", []):
            continue
        found = [
            _find(str(part), *bases) for part in (entry if isinstance(entry, list) else [entry])
        ]
        if all(found):
            places[split] = found
        elif split == "train" or any(found):
            raise UserError(f"{path}: {key}: there is no folder or list {entry}")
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
    form = _Format(_class_names(settings.get("names"), path), "kpt_shape" in settings)
    bases = (path.parent / portable(str(settings.get("path") or ".")), path.parent)
    places, problems = _split_places(settings, path, bases)
    if not places:
        return _by_layout(folder, form)

    def read(own: list[Path]) -> Dataset:
        others = [place for split in places.values() if split is not own for place in split]
        return _read(form, _images_in(own, others, bases))

    return Source("yolo", lazily(read, places), True, tuple(problems))


def _is_names_file(path: Path) -> bool:
    return path.suffix.lower() in (".names", ".labels") or path.name.lower() == "classes.txt"


def _is_names_or_list(path: Path) -> bool:
    return _is_names_file(path) or _is_split_list(path)


def _is_split_list(path: Path) -> bool:
    """`train.txt` is one, unless it is the labels of a picture of a train."""
    if path.suffix.lower() != ".txt" or not (path.stem.isalpha() and split_named_in(path.stem)):
        return False
    return any(is_image(portable(line)) for _, line in read_lines(path)[:1])


def _by_layout(folder: Folder, form: _Format) -> Source:
    """Without a YAML file the splits are Darknet's lists, such as `train.txt`, or folders."""
    lists = {split_named_in(p.stem) or "": p for p in folder.files if _is_split_list(p)}
    if lists:
        splits = lazily(lambda path: _read(form, _listed_images(path, folder.root)), lists)
    else:
        splits = lazily(partial(_read, form), folder.by_split(folder.images, names_count=False))
    return Source("yolo", splits, declares_classes=True)


def recognise_yaml(folder: Folder) -> Source | None:
    files = [p for p in folder.with_suffix(".yaml", ".yml") if _NAMES_KEY.search(p.read_bytes())]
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
    return _by_layout(folder, _Format(first))
