"""What boxes, identities and keypoints share: opening a source, and choosing among its splits."""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from jaxvision.data.io.folders import UNSPLIT, Folder, Surroundings, folder_of, split_named_in
from jaxvision.data.io.images import ImageSource
from jaxvision.data.io.video import is_video
from jaxvision.errors import UserError

Data = TypeVar("Data")

HELD_OUT_SHARE = 0.1

_USUAL_SPLITS = ("train", "val", "test", "trainval", "pairs", "evaluation", UNSPLIT)

IN_MEMORY = "the data in memory"
"""What messages call a source that has no name."""


UNLISTED = "image without a label file or a place in a list (skipped)"
OTHER_FORMAT = "image or video in a format that is not read (skipped)"
OUR_RESULT = "result or run that jaxvision wrote (no part of the data)"
ODD_SUBSET = "subset that is not called train, val or test (not trained on)"
BAD_SPLIT = "split without labels, or whose labels cannot be read (not trained on)"

_OTHER_FORMATS = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
    *(".dcm", ".exr", ".jp2", ".jxl", ".pbm", ".psd", ".svg", ".tga"),
)


class Problem(NamedTuple):
    """Something odd in the data that has a rule, and so is counted and not refused."""

    kind: str
    where: str


class NoLabelsError(UserError):
    """There is nothing of the kind that was looked for, as opposed to something faulty."""


class Source(NamedTuple):
    """What a format's reader found: a function for each split, which reads it when called."""

    format: str
    splits: Mapping[str, Callable[[], Any]]
    declares_classes: bool = True
    """False where the classes are just the names that turn up in the labels."""
    problems: tuple[Problem, ...] = ()
    """Those of the whole source, and not of one split."""
    folder: Folder | None = None
    """Where its files lie, each of which is either used or counted."""


def lazily(read: Callable[[Any], Data], parts: Mapping[str, Any]) -> dict[str, Callable[[], Data]]:
    return {split: cache(partial(read, part)) for split, part in parts.items()}


def already_read(format: str, splits: Mapping[str, Any]) -> Source:
    return Source(format, lazily(lambda data: data, splits))


def in_fixed_order(names: Iterable[str]) -> list[str]:
    """Sorts names into an order that looks random, and that more names do not disturb."""
    return sorted(names, key=lambda name: zlib.crc32(ascii(name).encode()))


def file_of(locate: Callable[[], ImageSource]) -> str | None:
    """Returns the full path of an image that has a file. Links are not followed."""
    with suppress(UserError):  # A missing image is reported when its pixels are needed.
        if isinstance(source := locate(), str | os.PathLike):
            return os.path.abspath(source)  # noqa: PTH100
    return None


class BaseSplits(ABC, Generic[Data]):
    """The splits of a source: a name or path, a data set, or a mapping from splits to data sets."""

    kind: ClassVar[type]
    how_to_make: ClassVar[str]
    """The call that makes this kind of data from arrays."""

    def __init__(self, source: "str | os.PathLike | Data | Mapping[str, Data]") -> None:
        if isinstance(source, str | os.PathLike):
            self.name = os.fspath(source)
            self._source = self._open(self.name)
        else:
            self.name = IN_MEMORY
            self._source = self._from_memory(self._by_split(source))
        self.format = self._source.format
        order = {"train": 0, "val": 1, "test": 2}
        self.names = sorted(self._source.splits, key=lambda name: (order.get(name, 3), name))

    @abstractmethod
    def _open(self, name: str) -> Source: ...

    @abstractmethod
    def images_of(self, data: Data) -> list[Callable[[], ImageSource]]:
        """Returns what locates the image of each example."""

    @abstractmethod
    def _apart(self, train: Data, val: Data) -> tuple[Data, Data] | None:
        """Takes val's examples out of train. None means that val only repeats train."""

    @abstractmethod
    def _hold_out(self, whole: Data) -> tuple[Data, Data]:
        """Splits off a fixed tenth for validation. Resumed runs depend on which."""

    def _from_memory(self, splits: dict[str, Data]) -> Source:
        return already_read("memory", splits)

    def _by_split(self, source: Any) -> dict[str, Data]:
        given = source if isinstance(source, Mapping) else {"train": source}
        for data in given.values() or [None]:
            if not isinstance(data, self.kind):
                raise UserError(
                    f"this task takes data.{self.kind.__name__}, as {self.how_to_make} gives, "
                    f"and not {type(data).__name__}"
                )
        splits = {split_named_in(str(name)) or str(name): data for name, data in given.items()}
        if len(splits) < len(given):
            raise UserError(f"{self.name}: two of {', '.join(given)} name the same split")
        return splits

    def _resolve(self, split: str | None) -> str:
        # An annotation file is one split, whatever it is called.
        is_one = split is None or (self.format != "people" and Path(self.name).is_file())
        if len(self.names) == 1 and is_one:
            return self.names[0]
        for name in (split or "train", split_named_in(split or "")):
            if name in self.names:
                return name
        raise UserError(
            f"{self.name}: no split {split or 'train'!r}; it has {', '.join(self.names)}"
        )

    def _read(self, name: str) -> Data:
        return self._source.splits[name]()

    def read(self, split: str | None = None) -> Data:
        """Reads one split. The default is the only one, or "train"."""
        return self._read(self._resolve(split))

    def _readable_splits(self) -> tuple[list[Data], list[Problem]]:
        parts, problems = [], []
        for name in self.names:
            try:
                parts.append(self._source.splits[name]())
            except UserError as error:
                problems.append(Problem(BAD_SPLIT, str(error)))
        return parts, problems

    def _unused_files(self, folder: Folder, parts: list[Data]) -> list[Problem]:
        """Counts the images under the source that no split has."""
        used = {file_of(i) for part in parts for i in self.images_of(part)} if folder.images else ()
        unused = [path for path in folder.images if os.path.abspath(path) not in used]  # noqa: PTH100
        if isinstance(folder, Surroundings):  # Other data may lie around an annotation file.
            homes = {folder_of(path) for path in used if path}
            return [Problem(UNLISTED, p) for p in unused if folder_of(os.path.abspath(p)) in homes]  # noqa: PTH100
        others = [*folder.ending_in(*_OTHER_FORMATS), *filter(is_video, map(str, folder.files))]
        groups = {UNLISTED: unused, OTHER_FORMAT: others, OUR_RESULT: folder.results}
        return [Problem(kind, path) for kind, paths in groups.items() for path in paths]

    @cached_property
    def problems(self) -> list[Problem]:
        """What is odd about the source as a whole, with every file of it that is not used."""
        odd = [name for name in self.names if name not in _USUAL_SPLITS]
        found = [*self._source.problems, *(Problem(ODD_SUBSET, f"{self.name}: {n}") for n in odd)]
        if folder := self._source.folder:
            parts, unreadable = self._readable_splits()
            found += unreadable + self._unused_files(folder, parts)
        return found

    def _has_labels(self, name: str) -> bool:
        return True

    def for_training(self) -> tuple[Data, Data]:
        """Returns the training and validation sets. Without the latter, a tenth is held out."""
        train = self.read("val" if self.names == ["val"] else "train")
        has_both = {"train", "val"} <= set(self.names)
        return (has_both and self._apart(train, self.read("val"))) or self._hold_out(train)

    def fingerprint(self) -> str:
        """Hashes the labels of the training and validation sets."""
        parts: Any = self.for_training()
        return "".join(part.fingerprint() for part in parts)

    def for_evaluation(self, split: str | None, *, trained_on: bool) -> tuple[str, Data]:
        """Returns the named split, else test, else val, with its name.

        With `trained_on`, this is a run's own data, and val is what `for_training` holds out.
        """
        if split is None and "test" in self.names and len(self.names) > 1:
            split = "test" if self._has_labels("test") else None
        if trained_on and split_named_in(split or "val") == "val":
            return "val", self.for_training()[1]
        name = self._resolve(split or ("val" if "val" in self.names else None))
        if trained_on and name not in (split, split_named_in(split or "")):
            raise UserError(f"{self.name}: no split {split!r}; the run trained on this file")
        return name, self.read(name)
