"""Opens a source of boxes as splits, and accounts for its label files."""

import os
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Self

import numpy as np

from jaxvision.console import say
from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.boxes.formats import holds_labels, open_source
from jaxvision.data.boxes.formats.yolo import holds_rows
from jaxvision.data.boxes.problems import (
    ALSO_IN_VAL,
    NO_IMAGE,
    NO_LIST,
    NOT_READ,
    UNUSED_LABELS,
    apply_label_rules,
    one_example_an_image,
)
from jaxvision.data.holdout import HELD_OUT_SHARE, Stratum
from jaxvision.data.io.folders import Folder, Surroundings, stem_of
from jaxvision.data.io.images import ImageSource
from jaxvision.data.splits import (
    NEAR_VAL,
    UNLISTED,
    BaseSplits,
    NoLabelsError,
    Problem,
    Source,
)
from jaxvision.errors import UserError

_OF_A_WHOLE_SPLIT = (".csv", ".json", ".tsv", ".xml")

_LABEL_SUFFIXES = (".txt", *_OF_A_WHOLE_SPLIT)

_ONE_EXAMPLE_AN_IMAGE = ("coco", "yolo", "images")


def _files_in(place: str) -> Iterator[str]:
    """Yields each start of a place such as `a.csv: line 3` that may be its file."""
    return accumulate(place.split(": "), "{}: {}".format)


class Splits(BaseSplits[Dataset]):
    """The splits of a source of boxes, each read when it is first asked for.

    The source is a folder, an annotation file, "tfds:NAME", "synthetic", a `Dataset`, or a mapping
    from splits to those. Without `need_labels` a folder is read as plain images.
    """

    kind, how_to_make = Dataset, "from_arrays(images, boxes, labels)"

    def __init__(
        self,
        source: str | os.PathLike | Dataset | Mapping[str, Dataset],
        *,
        need_labels: bool = True,
    ) -> None:
        self._need_labels, self._released_classes = need_labels, list[str]()
        super().__init__(source)

    def _open(self, name: str) -> Source:
        return open_source(name, self._need_labels)

    def images_of(self, data: Dataset) -> list[Callable[[], ImageSource]]:
        return [example.locate for example in data]

    def _unused_labels(self, folder: Folder, parts: list[Dataset]) -> Iterator[Problem]:
        places = {example.origin for part in parts for example in part}
        places |= {problem.where for problem in self._source.problems}
        others = [p for p in folder.ending_in(*_LABEL_SUFFIXES) if p not in places]
        files = {file for place in places for file in _files_in(place)} if others else ()
        used = {os.path.abspath(file) for file in files if file.lower().endswith(_LABEL_SUFFIXES)}  # noqa: PTH100

        def names_a_lost_split(path: str) -> bool:  # As a `val.csv` without its header does.
            return folder.split_of(path, names_count=True) not in (None, *self.names)

        for path in others:
            if os.path.abspath(path) in used:  # noqa: PTH100
                continue
            if holds_labels(path):
                is_orphan = path.lower().endswith(".txt") and holds_rows(path)
                is_orphan = is_orphan and not folder.has_image(stem_of(path))
                yield Problem(NO_IMAGE if is_orphan else UNUSED_LABELS, path)
            elif path.lower().endswith(_OF_A_WHOLE_SPLIT) and names_a_lost_split(path):
                yield Problem(NOT_READ, path)

    def _unused_files(self, folder: Folder, parts: list[Dataset]) -> list[Problem]:
        found = super()._unused_files(folder, parts)
        # An image whose label file is counted needs no count of its own.
        counted = {stem_of(where) for kind, where in self._source.problems if kind == NO_LIST}
        found = [p for p in found if p.kind != UNLISTED or stem_of(p.where) not in counted]
        if self._need_labels and not isinstance(folder, Surroundings):
            found += self._unused_labels(folder, parts)
        return found

    def _has_labels(self, name: str) -> bool:
        with suppress(NoLabelsError):
            if not self._need_labels or len(self.read(name).column("labels")):
                return True
        say(f"{self.name}: the split {name!r} has no labels, so it is passed over")
        return False

    def _classes_for(self, dataset: Dataset) -> list[str]:
        """Sorts the names in train and val first, so that labels agree and test shapes nothing."""
        seen = [self._source.splits[name]() for name in ("train", "val") if name in self.names]
        known = {name for split in seen for name in split.classes}
        return sorted(known) + sorted(set(dataset.classes) - known)

    def _read(self, name: str) -> Dataset:
        if not (dataset := super()._read(name)):
            raise UserError(f"{self.name}: the split {name!r} has no images")
        if not self._source.declares_classes:
            dataset = dataset.with_classes(self._classes_for(dataset))
        if self.format == "coco" and set(dataset.classes) < set(self._released_classes):
            dataset = dataset.with_classes(self._released_classes)  # It kept parent categories.
        folder = self._source.folder
        if folder and folder.images and self.format not in _ONE_EXAMPLE_AN_IMAGE:
            dataset = one_example_an_image(dataset, list(map(self.identify, dataset)))
        dataset = apply_label_rules(dataset)
        return dataset.with_problems(self.problems) if name == self.names[0] else dataset

    def identify(self, example: Example) -> Hashable:
        """Returns what two examples share if they are one image: its file, if it has one."""
        has_files = self.format not in ("synthetic", "tfds")
        return (has_files and self._file_of(example.locate)) or example.locate

    def _apart(self, train: Dataset, val: Dataset) -> tuple[Dataset, Dataset] | None:
        classes = train.classes + [name for name in val.classes if name not in train.classes]
        train, val = train.with_classes(classes), val.with_classes(classes)
        in_val = set(map(self.identify, val))
        shared = {e: Problem(ALSO_IN_VAL, e.origin) for e in train if self.identify(e) in in_val}
        if len(shared) == len(train):
            return None if len(train) > 1 else (train, val)
        rest = train.subset(example for example in train if example not in shared)
        return rest.with_problems([*train.problems, *shared.values()]), val

    def _strata(self, whole: Dataset) -> list[Stratum]:
        """Goes by a hash of the ids, with objects on both sides wherever two images have any."""
        if len(whole) < 2:
            raise UserError(
                f"{self.name}: one image is too few to train on one and validate on another"
            )
        ranked = sorted(range(len(whole)), key=lambda i: zlib.crc32(str(whole[i].id).encode()))
        sorts = (
            [[i] for i in ranked if bool(len(whole[i].labels)) == has] for has in (True, False)
        )
        first, second = (
            Stratum(own, max(round(HELD_OUT_SHARE * len(own)), len(own) > 1)) for own in sorts
        )
        return [first, second if first.quota or second.quota else second._replace(quota=1)]

    def _classes_of(self, whole: Dataset) -> list[np.ndarray]:
        return [example.labels[~example.crowd] for example in whole]

    def subset(self, data: Dataset, indices: Iterable[int]) -> Dataset:
        return data.subset(data[index] for index in indices)

    def _noting(self, train: Dataset, whole: Dataset, spare: Dataset) -> Dataset:
        return train.with_problems([*whole.problems, *(Problem(NEAR_VAL, e.origin) for e in spare)])

    def training_problems(self) -> list[Problem]:
        return [problem for part in self.for_training() for problem in part.problems]

    def as_released(self, classes: list[str] | None = None) -> Self:
        twin = super().as_released()
        twin._released_classes = classes or []
        return twin


def load(source: str | os.PathLike, split: str | None = None) -> Dataset:
    """Reads one split of a folder, an annotation file, "tfds:NAME" or "synthetic".

    The format is recognised from what is there. The split defaults to the only one, or "train".
    """
    return Splits(source).read(split)
