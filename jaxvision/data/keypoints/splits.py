"""Opens a source of keypoints as splits."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from operator import call
from pathlib import Path

from jaxvision.data import cartoons
from jaxvision.data.holdout import HELD_OUT_SHARE, Stratum
from jaxvision.data.io.archives import Member, list_files
from jaxvision.data.io.folders import Folder, Surroundings, as_prefix
from jaxvision.data.io.images import ImageSource
from jaxvision.data.io.text import read_bytes
from jaxvision.data.keypoints import Subjects, formats, refuse_nonsense
from jaxvision.data.keypoints.formats import Locate
from jaxvision.data.splits import BaseSplits, Source, in_fixed_order, lazily
from jaxvision.errors import UserError

type Readers = dict[str, Callable[[], Subjects]]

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
    """Finds the images of each label file, all in the first of `folders` that has its first one."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self._folders, self._chosen = folders, dict[Path, Folder]()
        self._readers: dict[str, Callable] = {}

    def locate(self, name: str, labels: Path, place: str) -> Callable:
        """Returns what reads the image: the same function wherever that image is named."""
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
    tables = [path for path in folder.with_suffix(*_TABLES) if formats.has_points(path)]
    documents = folder.with_suffix(".json")
    # The official download has instances and captions for the same images.
    named = [path for path in documents if "keypoints" in path.name.lower()]
    keypoints = named or [path for path in documents if b'"keypoints"' in read_bytes(path)]
    if found := tables or keypoints or folder.with_suffix(*_TABLES)[:1]:
        return found
    raise UserError(f"{folder.root}: found no landmarks in a CSV or in COCO keypoints")


def _open_file(path: Path, split: str, locate: Locate) -> Readers:
    if path.suffix.lower() == ".json":
        return {split: partial(formats.read_keypoints, path, locate)}
    if path.suffix.lower() not in _TABLES:
        raise UserError(f"{path}: a file of landmarks ends in .csv, .tsv or .json")
    return formats.open_table(path, split, locate)


def _open(path: Path, images: Path | None, spare: Path | None) -> tuple[Readers, Folder]:
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    beside = Folder(path) if path.is_dir() else Surroundings(path)
    folders = [_Store(images)] if images else [beside, *([_Store(spare)] if spare else [])]
    files = beside.by_split(_label_files(beside) if path.is_dir() else [path], names_count=True)
    readers: Readers = {}
    finder = _Images(folders)
    for split, (file, *others) in files.items():
        if others:
            raise UserError(f"{file} and {others[0]} both label one split; name the file to use")
        readers |= _open_file(file, split, finder.locate)
    return readers, folders[0] if images and images.is_dir() else beside


class SubjectSplits(BaseSplits[Subjects]):
    """The splits of a source of keypoints.

    The source is a CSV, COCO keypoints, a folder of either, "synthetic", `Subjects`, or a mapping
    from splits to those. Images lie in the folder or zip `images`, else beside the labels, else in
    `spare`.
    """

    kind, how_to_make = Subjects, "from_arrays(images, points=points)"

    def __init__(
        self,
        source: str | os.PathLike | Subjects | Mapping[str, Subjects],
        images: Path | None = None,
        *,
        spare: Path | None = None,
    ) -> None:
        self._images, self._spare = images, spare
        super().__init__(source)

    def _open(self, name: str) -> Source:
        if name == "synthetic":
            return Source("keypoints", lazily(call, cartoons.open_points()))
        readers, folder = _open(Path(name).expanduser(), self._images, self._spare)
        if not readers:
            raise UserError(f"{name}: there are no rows below the header")
        return Source("keypoints", lazily(call, readers), folder=folder)

    def images_of(self, data: Subjects) -> list[Callable[[], ImageSource]]:
        return [subject.example.locate for subject in data]

    def _read(self, name: str) -> Subjects:
        if not (subjects := super()._read(name)):
            raise UserError(f"{self.name}: the split {name!r} has no labelled point")
        refuse_nonsense(subjects)
        return subjects

    def _apart(self, train: Subjects, val: Subjects) -> tuple[Subjects, Subjects] | None:
        val = val.with_names(train.names, self.name)
        in_val = {subject.example.locate for subject in val}
        rest = [subject for subject in train if subject.example.locate not in in_val]
        return (train.subset(rest), val) if rest else None

    def _strata(self, whole: Subjects) -> list[Stratum]:
        by_image = defaultdict(list)
        for index, subject in enumerate(whole):
            by_image[str(subject.example.id)].append(index)
        if len(by_image) < 2:
            raise UserError(f"{self.name}: training with validation needs two images or more")
        quota = max(1, round(HELD_OUT_SHARE * len(by_image)))
        return [Stratum([by_image[id] for id in in_fixed_order(by_image)], quota)]

    def subset(self, data: Subjects, indices: Iterable[int]) -> Subjects:
        return data.subset(data[index] for index in indices)
