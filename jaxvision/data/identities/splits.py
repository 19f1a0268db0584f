"""Opens a source of identities as splits, with nobody in two of them."""

from collections.abc import Callable, Iterable
from itertools import compress
from pathlib import Path

import numpy as np

from jaxvision.data import cartoons
from jaxvision.data.holdout import HELD_OUT_SHARE, VAL, Stratum, draw_plainly
from jaxvision.data.identities import People, formats
from jaxvision.data.io.folders import Folder, split_named_in
from jaxvision.data.io.images import ImageSource
from jaxvision.data.splits import BaseSplits, Source, already_read, in_fixed_order
from jaxvision.errors import UserError

_MIN_HELD_OUT = 2


def _read(source: str) -> dict[str, People]:
    if source == "synthetic":
        return cartoons.open_cartoons()
    if source.startswith("tfds:"):
        return formats.read_tfds(source.removeprefix("tfds:"))
    return formats.read_files(Path(source).expanduser())


def _strata(people: People) -> list[Stratum]:
    """Holds out a tenth of the people with several images, and a tenth of those with one."""
    groups = [people.groups[name] for name in in_fixed_order(people.groups)]
    several, single = ([g for g in groups if (len(g) > 1) == many] for many in (True, False))
    return [
        Stratum(several, max(round(HELD_OUT_SHARE * len(several)), _MIN_HELD_OUT)),
        Stratum(single, round(HELD_OUT_SHARE * len(single))),
    ]


def _fixed_share(people: People) -> People:
    return People(list(compress(people.faces, draw_plainly(_strata(people), len(people)) == VAL)))


def _kept_apart(splits: dict[str, People]) -> dict[str, People]:
    """Takes the people of test out of val and train, and then those of val out of train.

    A source that splits by image has the same people everywhere, which would leave nobody to
    train on. Its test and val shrink to a fixed share of their people first.
    """
    splits = dict(splits)
    for held, others in (("test", ("val", "train")), ("val", ("train",))):
        if held in splits and "train" in splits:
            trained = splits["train"].groups.keys()
            if len(trained & splits[held].groups.keys()) > len(trained) / 2:
                splits[held] = _fixed_share(splits[held])
            for other in splits.keys() & others:
                splits[other] = splits[other].without(splits[held].groups)
    return {name: people for name, people in splits.items() if people}


class PeopleSplits(BaseSplits[People]):
    """The splits of a source of identities, with nobody in two of train, val and test.

    The source is a folder, a zip archive, "tfds:NAME", "synthetic", `People`, or a mapping from
    splits to those.
    """

    kind, how_to_make = People, "from_arrays(images, labels=who)"
    has_near_duplicates = False

    def _open(self, name: str) -> Source:
        path = Path(name).expanduser()
        folder = Folder(path) if path.is_dir() and name != "synthetic" else None
        return self._from_memory(_read(name))._replace(folder=folder)

    def images_of(self, data: People) -> list[Callable[[], ImageSource]]:
        return [face.locate for face in data.faces]

    def _from_memory(self, splits: dict[str, People]) -> Source:
        return already_read("people", _kept_apart(splits))

    def all_but_test(self) -> People:
        parts = (self.read(name) for name in ("train", "val") if name in self.names)
        return People([face for part in parts for face in part.faces])

    def _apart(self, train: People, val: People) -> tuple[People, People]:
        train.require(2, self.name, "training")
        val.require(_MIN_HELD_OUT, self.name, "validation")
        return train, val

    def _strata(self, whole: People) -> list[Stratum]:
        whole.require(2 + _MIN_HELD_OUT, self.name, "training with validation")
        return _strata(whole)

    def subset(self, data: People, indices: Iterable[int]) -> People:
        return People([data.faces[index] for index in indices])

    def with_relatives(self, data: People, chosen: np.ndarray) -> np.ndarray:
        return np.isin(data.labels, data.labels[chosen])

    def tally(self, data: People, chosen: np.ndarray) -> str:
        return f"{len(set(data.labels[chosen])):,} of these {len(data.groups):,} people"

    def for_evaluation(self, split: str | None, *, trained_on: bool) -> tuple[str, People]:
        if trained_on and split and split_named_in(split) == "train":
            return split, self.for_training()[0]
        split, people = super().for_evaluation(split, trained_on=trained_on)
        if trained_on and (seen := people.groups.keys() & self.for_training()[0].groups.keys()):
            raise UserError(
                f"{self.name}: the run trained on {len(seen):,} of the {len(people.groups):,} "
                f"people in the split {split!r}, so a score on it would mislead"
            )
        return split, people
