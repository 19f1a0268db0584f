"""What boxes, identities and keypoints share: opening a source, and choosing among its splits."""

import copy
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jaxvision.data.hashes import HASH, hash_images
from jaxvision.data.holdout import SPARE, TRAIN, VAL, Stratum, draw, draw_plainly
from jaxvision.data.io.folders import UNSPLIT, Folder, Surroundings, folder_of, split_named_in
from jaxvision.data.io.images import ImageSource
from jaxvision.data.io.video import is_video
from jaxvision.errors import UserError

_USUAL_SPLITS = ("train", "val", "test", "trainval", "pairs", "evaluation", UNSPLIT)

IN_MEMORY = "the data in memory"
"""What messages call a source that has no name."""


UNLISTED = "image without a label file or a place in a list (skipped)"
OTHER_FORMAT = "image or video in a format that is not read (skipped)"
OUR_RESULT = "result or run that jaxvision wrote (no part of the data)"
ODD_SUBSET = "subset that is not called train, val or test (not trained on)"
NO_SPLIT = "image in a folder or annotation file of no split (not trained on)"
NEAR_VAL = "near-duplicate of a held-out image (not trained on)"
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


def lazily[Data](
    read: Callable[[Any], Data], parts: Mapping[str, Any]
) -> dict[str, Callable[[], Data]]:
    return {split: cache(partial(read, part)) for split, part in parts.items()}


def already_read(format: str, splits: Mapping[str, Any]) -> Source:
    return Source(format, lazily(lambda data: data, splits))


def in_fixed_order(names: Iterable[str]) -> list[str]:
    """Sorts names into an order that looks random, and that more names do not disturb."""
    return sorted(names, key=lambda name: zlib.crc32(ascii(name).encode()))


def locate_quickly(locate: Callable[[], ImageSource]) -> ImageSource:
    """Calls `locate`, but spares making a `Path`, which takes as long as reading a label file."""
    return locate.args[0] if isinstance(locate, partial) and locate.func is Path else locate()


def file_of(locate: Callable[[], ImageSource]) -> str | None:
    """Returns the full path of an image that has a file. Links are not followed."""
    try:
        source = locate_quickly(locate)
    except UserError:  # A missing image is reported when its pixels are needed.
        return None
    return os.path.abspath(source) if isinstance(source, str | os.PathLike) else None  # noqa: PTH100


class BaseSplits[Data](ABC):
    """The splits of a source: a name or path, a data set, or a mapping from splits to data sets."""

    kind: ClassVar[type]
    how_to_make: ClassVar[str]
    """The call that makes this kind of data from arrays."""
    has_near_duplicates: ClassVar[bool] = True
    """False where similar images, such as two drawings of one letter, are still different ones."""

    def __init__(self, source: "str | os.PathLike | Data | Mapping[str, Data]") -> None:
        if isinstance(source, str | os.PathLike):
            self.name = os.fspath(source)
            self._source = self._open(self.name)
        else:
            self.name = IN_MEMORY
            self._source = self._from_memory(self._by_split(source))
        self.format = self._source.format
        self._file_of = cache(file_of)
        self._hashes: dict[Callable, np.void] = {}
        self._choose_sides: Callable[[Data], np.ndarray] | None = None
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
    def _strata(self, whole: Data) -> list[Stratum]:
        """Says what to hold out of data that has no val. Stored runs depend on the order."""

    @abstractmethod
    def subset(self, data: Data, indices: Iterable[int]) -> Data: ...

    def _classes_of(self, whole: Data) -> list[np.ndarray]:
        return [np.zeros(0, int)] * len(self.images_of(whole))

    def with_relatives(self, data: Data, chosen: np.ndarray) -> np.ndarray:
        """Extends a mask of examples to all that training on those gives away."""
        return chosen

    def tally(self, data: Data, chosen: np.ndarray) -> str:
        return f"{chosen.sum():,} of these {len(chosen):,} images"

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
        images = (image for part in parts for image in self.images_of(part))
        used = set(map(self._file_of, images if folder.images else ()))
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
        with suppress(UserError):  # An unreadable split is counted below.
            apart = self.images_of(self._source.splits[UNSPLIT]()) if UNSPLIT in self.names else []
            found += [Problem(NO_SPLIT, self._file_of(image) or self.name) for image in apart]
        if folder := self._source.folder:
            parts, unreadable = self._readable_splits()
            found += unreadable + self._unused_files(folder, parts)
        return found

    def _has_labels(self, name: str) -> bool:
        return True

    def hashes(self, data: Data, *, threads: bool = True) -> np.ndarray:
        """Hashes the image of each example, as `data.hashes` describes."""
        images = self.images_of(data)
        new = [image for image in dict.fromkeys(images) if image not in self._hashes]
        self._hashes.update(zip(new, hash_images(new, threads=threads), strict=True))
        return np.array([self._hashes[image] for image in images], HASH)

    def _given_parts(self) -> tuple[Data, Data | None]:
        train = self.read("val" if self.names == ["val"] else "train")
        has_both = {"train", "val"} <= set(self.names)
        return (has_both and self._apart(train, self.read("val"))) or (train, None)

    def has_val(self) -> bool:
        """Tells whether the source has a val that is more than its train over again."""
        with suppress(UserError):  # The train of a source that is only scored need not be usable.
            return "val" in self.names and self._given_parts()[1] is not None
        return True

    def _draw(self, whole: Data) -> np.ndarray:
        strata = self._strata(whole)
        return draw(strata, self.hashes(whole), self._classes_of(whole), self.has_near_duplicates)

    @cached_property
    def _training_parts(self) -> tuple[Data, Data, np.ndarray, Data]:
        """Train and val, and then each example's side if those were drawn, and the spare ones."""
        whole, val = self._given_parts()
        if val is not None:
            return whole, val, np.zeros(0, int), self.subset(whole, [])
        sides = (self._choose_sides or self._draw)(whole)
        train, val, spare = (
            self.subset(whole, np.flatnonzero(sides == s)) for s in (TRAIN, VAL, SPARE)
        )
        return self._noting(train, whole, spare), val, sides, spare

    def _noting(self, train: Data, whole: Data, spare: Data) -> Data:
        """Hands the problems of the whole on to train, in a kind of data that carries them."""
        return train

    def for_training(self) -> tuple[Data, Data]:
        """Returns the training and validation sets. Without the latter, a tenth is held out.

        That tenth is always the same. Near-duplicates stay on one side of it, and every class
        keeps an object to train on.
        """
        return self._training_parts[:2]

    def spare(self) -> Data:
        """Returns the examples that are too like held-out ones to be trained on."""
        return self._training_parts[3]

    def training_problems(self) -> list[Problem]:
        return [*self.problems, *[Problem(NEAR_VAL, self.name)] * len(self.images_of(self.spare()))]

    def held_out(self) -> str:
        """Writes down the split that `for_training` drew, as a digit for each example."""
        return "".join(map(str, self._training_parts[2].tolist()))

    def _choosing(self, choose_sides: Callable[[Data], np.ndarray]) -> Self:
        twin = copy.copy(self)
        vars(twin).pop("_training_parts", None)
        twin._choose_sides = choose_sides
        return twin

    def holding_out(self, held_out: str) -> Self:
        """Returns these splits, with the drawn one as `held_out` wrote it down."""

        def repeat(whole: Data) -> np.ndarray:
            if len(held_out) != len(self.images_of(whole)):
                raise UserError(
                    f"{self.name}: the data has changed since the run began; choose another --out"
                )
            return np.array(list(map(int, held_out)))

        return self._choosing(repeat)

    def as_released(self, classes: list[str] | None = None) -> Self:
        """Returns these splits as version 0.1.0 drew them, for a run that it began."""
        return self._choosing(lambda w: draw_plainly(self._strata(w), len(self.images_of(w))))

    def fingerprint(self) -> str:
        """Hashes the labels of the training and validation sets."""
        parts: Any = self.for_training()
        return "".join(part.fingerprint() for part in parts)

    def default_split(self) -> str | None:
        """Returns "test" if there is one with labels, beside other splits."""
        has_test = "test" in self.names and len(self.names) > 1
        return "test" if has_test and self._has_labels("test") else None

    def for_evaluation(self, split: str | None, *, trained_on: bool) -> tuple[str, Data]:
        """Returns the named split, else test, else val, with its name.

        With `trained_on`, val is what `for_training` gives, even if the source has none.
        """
        split = split or self.default_split()
        if trained_on and split_named_in(split or "val") == "val":
            return "val", self.for_training()[1]
        name = self._resolve(split or ("val" if "val" in self.names else None))
        if trained_on and name not in (split, split_named_in(split or "")):
            raise UserError(f"{self.name}: no split {split!r}; the run trained on this file")
        return name, self.read(name)
