"""From what a user names to data sets: choosing the splits, and keeping them apart."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jaxvision.data.boxes import Dataset, Example, Problem
from jaxvision.data.boxes.formats import open_source
from jaxvision.data.boxes.formats.source import without_collection
from jaxvision.data.boxes.problems import ALSO_IN_VAL, NO_SPLIT, apply_label_rules
from jaxvision.data.io.folders import UNSPLIT, split_named_in
from jaxvision.errors import UserError

HELD_OUT_SHARE = 0.1


class Splits:
    """The splits of a source, each read when it is first asked for.

    Without `need_labels` a folder is read as plain images, whatever else lies in it.
    """

    def __init__(self, source: str | os.PathLike, *, need_labels: bool = True) -> None:
        self.name = os.fspath(source)
        self._source = open_source(self.name, need_labels)
        self.format = self._source.format
        order = {"train": 0, "val": 1, "test": 2}
        self.names = sorted(self._source.splits, key=lambda name: (order.get(name, 3), name))

    @property
    def _problems(self) -> list[Problem]:
        unused = [Problem(NO_SPLIT, self.name)] if UNSPLIT in self.names else []
        return [*self._source.problems, *unused]

    def _resolve(self, split: str | None) -> str:
        # An annotation file is one split, whatever it is called.
        if len(self.names) == 1 and (split is None or Path(self.name).is_file()):
            return self.names[0]
        for name in (split or "train", split_named_in(split or "")):
            if name in self.names:
                return name
        raise UserError(
            f"{self.name}: no split {split or 'train'!r}; it has {', '.join(self.names)}"
        )

    def _classes_for(self, dataset: Dataset) -> list[str]:
        """The sorted names in train and val, so that labels agree and test shapes nothing."""
        seen = [self._source.splits[name]() for name in ("train", "val") if name in self.names]
        known = {name for split in seen for name in split.classes}
        return sorted(known) + sorted(set(dataset.classes) - known)

    @without_collection()
    def read(self, split: str | None = None) -> Dataset:
        name = self._resolve(split)
        dataset = self._source.splits[name]()
        if not dataset:
            raise UserError(f"{self.name}: the split {name!r} has no images")
        if not self._source.declares_classes:
            dataset = dataset.with_classes(self._classes_for(dataset))
        return apply_label_rules(dataset).with_problems(
            self._problems if name == self.names[0] else ()
        )

    def identify(self, example: Example) -> str:
        """What two examples share if they are one image: its file, wherever it has one."""
        if self.format not in ("synthetic", "tfds"):
            with suppress(UserError):  # A missing image is reported when its pixels are needed.
                return os.path.abspath(str(example.locate()))  # noqa: PTH100 (links stay)
        return example.origin

    def for_training(self) -> tuple[Dataset, Dataset]:
        """The training and validation sets. Without the latter, a fixed tenth is held out."""
        if "train" in self.names and "val" in self.names:
            train, val = self.read("train"), self.read("val")
            classes = train.classes + [name for name in val.classes if name not in train.classes]
            train, val = train.with_classes(classes), val.with_classes(classes)
            return _keep_apart(train, val, self.identify)
        whole = self.read("val" if self.names == ["val"] else "train")
        if len(whole) < 2:
            raise UserError(
                f"{self.name}: one image is too few to train on one and validate on another"
            )
        return _hold_out(whole)

    def for_evaluation(self, split: str | None, *, trained_on: bool) -> tuple[str, Dataset]:
        """The named split, else test, else val, which for a run's own data is what it held out."""
        if split is None and "test" in self.names and len(self.names) > 1:
            split = "test"
        if trained_on and split_named_in(split or "val") == "val":
            return "val", self.for_training()[1]
        name = self._resolve(split or ("val" if "val" in self.names else None))
        if trained_on and name not in (split, split_named_in(split or "")):
            raise UserError(f"{self.name}: no split {split!r}; the run trained on this file")
        return name, self.read(name)


def _keep_apart(
    train: Dataset, val: Dataset, identify: Callable[[Example], str]
) -> tuple[Dataset, Dataset]:
    """Takes val's images out of train. If the two are the same, there is really no val."""
    in_val = set(map(identify, val))
    shared = {
        example: Problem(ALSO_IN_VAL, example.origin)
        for example in train
        if identify(example) in in_val
    }
    if len(shared) == len(train):
        return _hold_out(train) if len(train) > 1 else (train, val)
    rest = train.subset(example for example in train if example not in shared)
    return rest.with_problems([*train.problems, *shared.values()]), val


def _hold_out(whole: Dataset) -> tuple[Dataset, Dataset]:
    """Splits by a hash of the ids, with objects on both sides wherever two images have any."""
    ranked = sorted(whole, key=lambda example: zlib.crc32(str(example.id).encode()))
    held: set = set()
    for has_objects in (True, False):
        group = [example for example in ranked if bool(len(example.labels)) == has_objects]
        held.update(group[: max(round(HELD_OUT_SHARE * len(group)), len(group) > 1)])
    held = held or {min(whole, key=lambda example: len(example.labels))}
    train = [example for example in whole if example not in held]
    val = whole.subset(example for example in whole if example in held)
    return whole.subset(train).with_problems(whole.problems), val


@without_collection()
def load(source: str | os.PathLike, split: str | None = None) -> Dataset:
    """One split of a folder, an annotation file, "tfds:NAME" or "synthetic".

    The format is recognised from what is there. The split defaults to the only one, or "train".
    """
    return Splits(source).read(split)
