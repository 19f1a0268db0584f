"""From what a user names to data sets: choosing the splits, and keeping them apart."""

import os
import zlib
from collections.abc import Hashable, Mapping
from contextlib import suppress

from jaxvision.data.boxes import Dataset, Example, Problem
from jaxvision.data.boxes.formats import open_source
from jaxvision.data.boxes.problems import ALSO_IN_VAL, NO_SPLIT, apply_label_rules
from jaxvision.data.io.folders import UNSPLIT
from jaxvision.data.splits import HELD_OUT_SHARE, BaseSplits, Source
from jaxvision.errors import UserError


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
        self._need_labels = need_labels
        super().__init__(source)

    def _open(self, name: str) -> Source:
        return open_source(name, self._need_labels)

    @property
    def _problems(self) -> list[Problem]:
        unused = [Problem(NO_SPLIT, self.name)] if UNSPLIT in self.names else []
        return [*self._source.problems, *unused]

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
        return apply_label_rules(dataset).with_problems(
            self._problems if name == self.names[0] else ()
        )

    def identify(self, example: Example) -> Hashable:
        """Returns what two examples share if they are one image: its file, if it has one."""
        if self.format not in ("synthetic", "tfds"):
            with suppress(UserError):  # A missing image is reported when its pixels are needed.
                if isinstance(source := example.locate(), str | os.PathLike):
                    return os.path.abspath(source)  # noqa: PTH100 (links stay)
        return example.locate

    def _apart(self, train: Dataset, val: Dataset) -> tuple[Dataset, Dataset] | None:
        classes = train.classes + [name for name in val.classes if name not in train.classes]
        train, val = train.with_classes(classes), val.with_classes(classes)
        in_val = set(map(self.identify, val))
        shared = {e: Problem(ALSO_IN_VAL, e.origin) for e in train if self.identify(e) in in_val}
        if len(shared) == len(train):
            return self._hold_out(train) if len(train) > 1 else (train, val)
        rest = train.subset(example for example in train if example not in shared)
        return rest.with_problems([*train.problems, *shared.values()]), val

    def _hold_out(self, whole: Dataset) -> tuple[Dataset, Dataset]:
        if len(whole) < 2:
            raise UserError(
                f"{self.name}: one image is too few to train on one and validate on another"
            )
        return _hold_out(whole)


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


def load(source: str | os.PathLike, split: str | None = None) -> Dataset:
    """One split of a folder, an annotation file, "tfds:NAME" or "synthetic".

    The format is recognised from what is there. The split defaults to the only one, or "train".
    """
    return Splits(source).read(split)
