"""From what a user names to subjects with landmarks, for training, validation and testing."""

import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from jaxvision.data import cartoons
from jaxvision.data.boxes.formats.source import without_collection
from jaxvision.data.boxes.splits import HELD_OUT_SHARE
from jaxvision.data.identities import in_fixed_order
from jaxvision.data.io.archives import Member, list_files
from jaxvision.data.io.folders import Folder, Surroundings, as_prefix, split_named_in
from jaxvision.data.io.text import read_bytes
from jaxvision.data.keypoints import Subjects
from jaxvision.data.keypoints import formats as point_tables
from jaxvision.data.keypoints.formats import Locate
from jaxvision.data.keypoints.formats import coco as coco_keypoints
from jaxvision.errors import UserError

Readers = dict[str, Callable[[], Subjects]]

_TABLES = (".csv", ".tsv")


class _Store(Folder):
    """A folder or zip archive of images, in which members are found as files are."""

    @cached_property
    def stored(self) -> dict[str, object]:
        prefix, files = as_prefix(self.root), list_files(self.root)
        return {prefix + place.replace("/", os.sep): file for place, file in files.items()}

    @cached_property
    def files(self) -> list[str]:
        return list(self.stored)


class _Images:
    """Finds images, all those of a label file in the first of `folders` that has its first."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self._folders, self._chosen = folders, dict[Path, Folder]()
        self._readers: dict[str, Callable] = {}

    def locate(self, name: str, labels: Path, place: str) -> Callable:
        """What reads the image. It is one and the same function wherever that is named."""
        if labels not in self._chosen:
            having = (folder for folder in self._folders if folder.find_image(name, labels))
            self._chosen[labels] = next(having, self._folders[0])
        folder = self._chosen[labels]
        try:
            path = folder.require_file(name, labels, place)
        except UserError as error:
            hint = "" if isinstance(folder, _Store) else "; --images names another folder or a zip"
            raise UserError(f"{error}{hint}") from None
        file = folder.stored.get(path) if isinstance(folder, _Store) else None
        read = file.read_bytes if isinstance(file, Member) else lambda: path
        return self._readers.setdefault(path, read)


def _label_files(folder: Folder) -> list[Path]:
    tables = [path for path in folder.with_suffix(*_TABLES) if point_tables.has_points(path)]
    documents = folder.with_suffix(".json")
    # The official download has instances and captions for the same images.
    named = [path for path in documents if "keypoints" in path.name.lower()]
    keypoints = named or [path for path in documents if b'"keypoints"' in read_bytes(path)]
    if found := tables or keypoints or folder.with_suffix(*_TABLES)[:1]:
        return found
    raise UserError(f"{folder.root}: found no landmarks in a CSV or in COCO keypoints")


def _open_file(path: Path, split: str, locate: Locate) -> Readers:
    if path.suffix.lower() == ".json":
        return {split: partial(coco_keypoints.read_keypoints, path, locate)}
    if path.suffix.lower() not in _TABLES:
        raise UserError(f"{path}: a file of landmarks ends in .csv, .tsv or .json")
    return point_tables.open_table(path, split, locate)


def _open(path: Path, images: Path | None, spare: Path | None) -> Readers:
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    beside = Folder(path) if path.is_dir() else Surroundings(path)
    folders = [_Store(images)] if images else [beside, *([_Store(spare)] if spare else [])]
    files = beside.by_split(_label_files(beside) if path.is_dir() else [path], names_count=True)
    readers: Readers = {}
    pictures = _Images(folders)
    for split, (file, *others) in files.items():
        if others:
            raise UserError(f"{file} and {others[0]} both label one split; name the file to use")
        readers |= _open_file(file, split, pictures.locate)
    return readers


def _refuse_nonsense(subjects: Subjects) -> None:
    reach = np.nanmax(np.abs(subjects.points()), axis=(1, 2))
    if (far := reach > 10 * subjects.sizes().max(axis=1) + 1000).any():
        origin = subjects[far.argmax()].example.origin
        raise UserError(f"{origin}: {reach[far.argmax()]:g} lies far outside the image")
    if reach.max() <= 2 and subjects.sizes().min() > 16:
        raise UserError(
            f"{subjects[0].example.origin}: every point lies in the image's corner; "
            "points are given in pixels, not in fractions of the image"
        )


class SubjectSplits:
    """The splits of a CSV, of COCO keypoints, of a folder of either, or of "synthetic".

    Images lie in the folder or zip `images`, else beside the labels, else in `spare`.
    """

    def __init__(
        self, source: str | os.PathLike, images: Path | None = None, *, spare: Path | None = None
    ) -> None:
        self.name = os.fspath(source)
        path = Path(source).expanduser()
        found = cartoons.open_points() if self.name == "synthetic" else _open(path, images, spare)
        if not found:
            raise UserError(f"{self.name}: there are no rows below the header")
        self._readers = {split: cache(read) for split, read in found.items()}
        self.names = list(found)

    @without_collection()
    def read(self, split: str) -> Subjects:
        name = split if split in self.names else split_named_in(split)
        if name not in self._readers:
            raise UserError(f"{self.name}: no split {split!r}; it has {', '.join(self.names)}")
        if not (subjects := self._readers[name]()):
            raise UserError(f"{self.name}: the split {name!r} has no labelled point")
        _refuse_nonsense(subjects)
        return subjects

    def for_training(self) -> tuple[Subjects, Subjects]:
        """Training and validation subjects. Without the latter, a fixed tenth of the images."""
        whole = self.read("val" if self.names == ["val"] else "train")
        if {"train", "val"} <= set(self.names):
            val = self.read("val").with_names(whole.names, self.name)
            in_val = {subject.example.locate for subject in val}
            if rest := [subject for subject in whole if subject.example.locate not in in_val]:
                return whole.subset(rest), val
        pictures = in_fixed_order({str(subject.example.id) for subject in whole})
        if len(pictures) < 2:
            raise UserError(f"{self.name}: training with validation needs two images or more")
        held = set(pictures[: max(1, round(HELD_OUT_SHARE * len(pictures)))])
        train = whole.subset(subject for subject in whole if subject.example.id not in held)
        return train, whole.subset(subject for subject in whole if subject.example.id in held)

    def fingerprint(self) -> str:
        return "".join(subjects.fingerprint() for subjects in self.for_training())

    def for_evaluation(self, split: str | None, *, trained_on: bool) -> tuple[str, Subjects]:
        """The named split, else test, else val, which for a run's own data is what it held out."""
        present = [name for name in ("test", "val") if name in self.names]
        split = split or next(iter(present), "val" if trained_on else self.names[0])
        if trained_on and split_named_in(split) in ("train", "val"):
            return split, self.for_training()[split_named_in(split) == "val"]
        return split, self.read(split)
