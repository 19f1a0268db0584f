"""Writes files whole, and keeps the hidden ledger in which a folder lists what we wrote there.

Its entries end in a zero byte, and their parts are joined by "/":

- `NAME/from/INPUT` claims a name for the result of one input.
- `NAME/is/SIZE/DIGEST` describes a file as it was written under a claimed name.
- `NAME/labels` is a part of the data set that `predict --labels` wrote.
- `NAME` alone, as version 0.1.0 wrote it, is a result of any input and content.
"""

import dataclasses
import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

LEDGER = ".jaxvision-results"

_ENOUGH_OF_AN_INPUT = 1 << 20


@dataclasses.dataclass
class Entry:
    input: str | None = None
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    """The size of each version that we wrote, by its digest."""
    is_labels: bool = False
    is_unchecked: bool = False

    def has_size_of(self, path: str | Path) -> bool:
        """Tells a result from a user's file of the same name, without reading it."""
        size = os.path.isfile(path) and str(os.path.getsize(path))  # noqa: PTH113, PTH202
        return self.is_unchecked or size in self.digests.values()

    def may_replace(self, path: Path, input: str) -> bool:
        """Tells whether the file is our own unchanged result for this input."""
        is_same = self.input == input and self.has_size_of(path)
        return self.is_unchecked or (is_same and _digest(path) in self.digests)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_ledger(folder: str | Path) -> dict[str, Entry]:
    path, entries = Path(folder, LEDGER), dict[str, Entry]()
    for line in os.fsdecode(path.read_bytes()).split("\0")[:-1] if path.is_file() else ():
        match line.split("/"):
            case [name]:
                entries[name] = Entry(is_unchecked=True)
            case [name, "labels"]:
                entries[name] = Entry(is_labels=True)
            case [name, "from", input]:
                entries.setdefault(name, Entry()).input = input
            case [name, "is", size, digest] if name in entries:
                entries[name].digests[digest], entries[name].is_unchecked = size, False
    return entries


def _append(folder: Path, lines: Iterable[str]) -> None:
    with (folder / LEDGER).open("ab", buffering=0) as ledger:
        ledger.write(os.fsencode("".join(f"{line}\0" for line in lines)))


def identify_input(path: Path, folder: Path) -> str:
    """Hashes an input's place, as seen from the output folder, and its content."""
    digest = hashlib.sha256(os.fsencode(os.path.relpath(path.resolve(), folder.resolve())))
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            digest.update(b"%d" % path.stat().st_size + file.read(_ENOUGH_OF_AN_INPUT))
    return digest.hexdigest()[:16]


def claim(folder: Path, inputs: dict[str, str], entries: dict[str, Entry] | None = None) -> None:
    """Notes which input each name will hold the result of. `entries` spare reading the ledger."""
    entries = read_ledger(folder) if entries is None else entries
    new = ((name, id) for name, id in inputs.items() if entries.get(name, Entry()).input != id)
    _append(folder, (f"{name}/from/{id}" for name, id in new))


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yields a file to write in place of `path`, which it replaces if the block ends well.

    So an interruption spoils no earlier file. The folder's ledger, if it has one, is told.
    """
    draft = path.with_name(f".draft-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield draft
        if (path.parent / LEDGER).is_file():
            _append(path.parent, [f"{path.name}/is/{draft.stat().st_size}/{_digest(draft)}"])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def note_labels(folder: Path, names: Iterable[str]) -> None:
    """Keeps these files and folders out of any data set that lies around `folder`."""
    _append(folder, (f"{name}/labels" for name in names))
