"""Records the images that a run trains on, and keeps them out of its scores, for every task."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from jaxvision.console import say
from jaxvision.data.hashes import HASH, are_copies, copies_among
from jaxvision.data.io.folders import UNSPLIT, split_named_in
from jaxvision.data.io.ledger import drafted
from jaxvision.data.splits import IN_MEMORY, BaseSplits
from jaxvision.errors import UserError
from jaxvision.run import Run

type OpenSplits = Callable[[Any], BaseSplits]

_FILE, _HELD_OUT = "images.npz", "held_out"

_NONE, _SAMPLE = np.zeros(0, HASH), 16


class Record(NamedTuple):
    """The hashes of a run's images."""

    train: np.ndarray = _NONE
    val: np.ndarray = _NONE
    spare: np.ndarray = _NONE
    """Near-duplicates of training images, which a drawn split gave to neither side."""
    inherited: np.ndarray = _NONE
    """What the runs before this one trained on, through `--init`."""

    @property
    def trained(self) -> np.ndarray:
        return np.concatenate([self.train, self.spare, self.inherited])


def _stored_record(run: Run) -> Record | None:
    with (
        suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),
        np.load(run.folder / _FILE) as stored,
    ):
        if all(stored[field].dtype == HASH for field in Record._fields):
            return Record(*(stored[field] for field in Record._fields))
    return None


def _record_of(splits: BaseSplits, threads: bool = True) -> Record:
    parts = (*splits.for_training(), splits.spare())
    return Record(*(splits.hashes(part, threads=threads) for part in parts))


def predates_records(run: Run) -> bool:
    """Tells whether version 0.1.0 began the run, and so stored neither its split nor its images."""
    return bool(run.data_fingerprint) and _HELD_OUT not in run.extras


def _split_as_in(run: Run, splits: BaseSplits) -> BaseSplits:
    """Makes `for_training` hold out what it did for the run."""
    if predates_records(run):
        return splits.as_released(run.network.get("classes"))
    return splits.holding_out(run.extras[_HELD_OUT])


def _has_recorded_images(run: Run, splits: BaseSplits) -> bool:
    """Compares a sample of the training images, since a fingerprint covers only the labels."""
    if not (record := _stored_record(run)):
        return True
    train, _ = splits.for_training()
    if len(train) != len(record.train):
        return False
    chosen = np.unique(np.linspace(0, len(train) - 1, _SAMPLE).astype(int))
    now, then = splits.hashes(splits.subset(train, chosen)), record.train[chosen]
    return bool((are_copies(now, then) | (now["digest"] == 0) | (then["digest"] == 0)).all())


def _as_own_data(run: Run, splits: BaseSplits) -> BaseSplits | None:
    """Returns the splits as the run had them, if they are its own data, wherever that now lies."""
    with suppress(UserError):  # Then nothing can be trained on it.
        if run.data_fingerprint:
            # A recipe that was built by hand stores no split, and has drawn today's.
            for own in (_split_as_in(run, splits), splits)[: 1 + predates_records(run)]:
                has_labels = run.data_fingerprint.startswith(own.for_training()[0].fingerprint())
                if has_labels and _has_recorded_images(run, own):
                    return own
    return None


def _find_record(run: Run, open_splits: OpenSplits, threads: bool = True) -> Record | None:
    """Reads a run's record. For a run that has none, it is made from the run's own data."""
    if record := _stored_record(run):
        return record
    with suppress(UserError):
        if (source := run.settings["data"]) and (own := _as_own_data(run, open_splits(source))):
            return _record_of(own, threads)
    return None


def settle_split(run: Run, init: Run | None, splits: BaseSplits) -> BaseSplits:
    """Gives a new run's data the split of `init` or a new one, and a resumed run's its own."""
    if run.data_fingerprint:
        if not _has_recorded_images(run, splits := _split_as_in(run, splits)):
            raise UserError(
                f"{splits.name}: the data has changed since {run.folder} began; "
                "choose another --out"
            )
        return splits
    splits = (init and _as_own_data(init, splits)) or splits
    run.extras[_HELD_OUT] = splits.held_out()
    return splits


def recorder(splits: BaseSplits, init: Run | None, open_splits: OpenSplits) -> Callable:
    """Returns the function that writes the record of this data into a run's folder."""

    def write(folder: Path) -> None:
        if not (folder / _FILE).exists():
            earlier = init and _find_record(init, open_splits, threads=False)
            record = _record_of(splits, threads=False)._replace(
                inherited=(earlier or Record()).trained
            )
            # Without the file, an evaluation makes the record again from the run's data.
            with suppress(OSError), drafted(folder / _FILE) as draft:
                np.savez(draft, **record._asdict())

    return write


@contextmanager
def recording(write: Callable[[Path], None] | None, folder: Path) -> Iterator[None]:
    """Writes the record while the block trains, so that the first step does not wait for it."""
    thread = threading.Thread(target=write, args=[folder], daemon=True)
    thread.start()
    yield
    thread.join()


class Leakage:
    """Holds a source against the images that a run trained on.

    Args:
        run: The run that is to be scored.
        open_splits: Opens a source as the task's kind of splits.
        source: The data, which may be open already. None means the run's own.
        recognise: Tells which examples the run knows in some other way, given the data and
            whether only those of earlier runs count.
    """

    def __init__(
        self,
        run: Run,
        open_splits: OpenSplits,
        source: Any,
        recognise: Callable[[Any, bool], Any] = lambda data, only_inherited: False,
    ) -> None:
        self._run, self._open_splits, self._recognise = run, open_splits, recognise
        is_open = isinstance(source, BaseSplits)
        self.splits: Any = source if is_open else open_splits(run.source(source))

    @cached_property
    def own(self) -> BaseSplits | None:
        """The splits as the run had them, if this is its own data."""
        return _as_own_data(self._run, self.splits)

    @cached_property
    def _record(self) -> Record | None:
        if not (stored := _stored_record(self._run)) and self.own:
            return _record_of(self.own)
        return stored or _find_record(self._run, self._open_splits)

    def trained(self, data: Any, only_inherited: bool = False) -> np.ndarray:
        """Tells for each example whether the run, or a run before it, trained on it."""
        record = (_stored_record(self._run) if only_inherited else self._record) or Record()
        known, others = (
            (record.inherited, _NONE) if only_inherited else (record.trained, record.val)
        )
        found = np.zeros(len(data), bool) | self._recognise(data, only_inherited)
        if len(known):
            found |= copies_among(self.splits.hashes(data), known, others)
        return self.splits.with_relatives(data, found)

    def without_trained(self, data: Any, only_inherited: bool = False) -> Any:
        """Leaves out what the run trained on, says how much that is, and refuses if it is all."""
        if not (trained := self.trained(data, only_inherited)).any():
            return data
        count = f"{self.splits.name}: the run trained on {self.splits.tally(data, trained)}"
        if trained.all():
            raise UserError(f"{count}, so figures from them would mislead")
        say(f"{count}; they are left out")
        return self.splits.subset(data, np.flatnonzero(~trained))

    def _has_no_val(self) -> bool:
        """Tells whether validation data has to be found among the training data."""
        names = self.splits.names
        if names == ["val"]:  # A file may be called val, and yet be the run's own data.
            was_drawn = self._run.extras.get(_HELD_OUT)
            return bool(self.own or (was_drawn and self.trained(self.splits.read()).mean() > 0.5))
        if "val" in names and not self._run.data_fingerprint:
            return False  # There is nothing to leave out, so train need not be read.
        return "train" in names and not self.splits.has_val()

    def _unseen(self, split: str | None) -> tuple[str, Any, dict[str, int]]:
        if self.own:
            name, whole = "val", self.own.for_training()[1]
        elif not self._record and self._run.is_own_data(self.splits.name):
            raise UserError(
                f"{self.splits.name}: the data has changed since {self._run.folder} began, and "
                "that run has no record of its images; give other --data, or --split train for all"
            )
        else:
            name, whole = self.splits.names[0], self.splits.read(self.splits.names[0])
            if self.splits.name == IN_MEMORY:  # A lone data set is "train" only for training.
                name = UNSPLIT
        rest = self.without_trained(whole, only_inherited=bool(self.own))
        if len(rest) < len(whole):
            return "val", rest, {"left_out": len(whole) - len(rest)}
        if split and not self.own:
            name, rest = self.splits.for_evaluation(split, trained_on=False)
        return name, rest, {}

    def for_evaluation(self, split: str | None) -> tuple[str, Any, dict[str, int]]:
        """Returns the name and the data of the split to score, and counts for the report.

        A split that the source or the user names is whole, and `trained_on` counts its overlap.
        Data without one loses what the run trained on, which `left_out` counts.
        """
        chosen = split or self.splits.default_split()
        if (not chosen or split_named_in(chosen) == "val") and self._has_no_val():
            return self._unseen(split)
        names = self.splits.names
        chosen = chosen or ("val" if "val" in names else names[0])
        name, data = self.splits.for_evaluation(chosen, trained_on=False)
        if not (trained := self.trained(data)).any():
            return name, data, {}
        tally = self.splits.tally(data, trained)
        say(f"{self.splits.name}: the run trained on {tally}, which flatters the scores of {name}")
        return name, data, {"trained_on": int(trained.sum())}
