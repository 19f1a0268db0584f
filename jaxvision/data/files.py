"""Finding and reading the files of a data set."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath

from jaxvision.data.images import IMAGE_SUFFIXES
from jaxvision.errors import UserError

UNSPLIT = "unsplit"
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: byte {error.start}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold anything, stripped, with their numbers."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def split_named_in(*names: str) -> str | None:
    """The split that the last of these file or folder names speaks of, as `val2017` does."""
    words = re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", " ".join(names)).lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)


def portable(reference: str) -> PurePosixPath:
    """A path as a label file gives it, which may come from Windows."""
    return PurePosixPath(reference.strip().replace("\\", "/"))


def is_image(path: str | os.PathLike) -> bool:
    return PurePosixPath(path).suffix.lower() in IMAGE_SUFFIXES


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _is_run(folder: Path) -> bool:
    """A run may be kept inside its data's folder, and its pictures are not data."""
    marks = (folder / name for name in ("checkpoints", ".lock"))
    return os.access(folder / "config.json", os.F_OK) and any(path.exists() for path in marks)


def walk(folder: Path, depth: int = 32, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files below a folder in a fixed order, through links, without hidden ones."""
    real = folder.resolve()
    if real in _above or not os.access(folder, os.R_OK | os.X_OK):
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_clutter(entry.name):
            continue
        if not entry.is_dir():
            yield folder / entry.name
        elif depth > 0 and not _is_run(folder / entry.name):
            yield from walk(folder / entry.name, depth - 1, (*_above, real))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names with `-2`, `-3` and so on after repeats, even those that differ only in case."""
    copies: dict[str, int] = {}
    distinct = []
    for wanted in names:
        name = wanted
        while _folded(name) in copies:
            copies[_folded(wanted)] += 1
            name = f"{wanted}-{copies[_folded(wanted)]}"
        copies[_folded(name)] = 1
        distinct.append(name)
    return distinct


def _shared_start(a: Iterable[str], b: Iterable[str]) -> int:
    return len(list(takewhile(bool, map(eq, map(_folded, a), map(_folded, b)))))


class Folder:
    """The files below a folder, listed once and only when they are needed."""

    def __init__(self, root: Path, depth: int = 32) -> None:
        self.root, self._depth = root, depth

    @cached_property
    def files(self) -> list[Path]:
        return list(walk(self.root, self._depth))

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    @cached_property
    def images(self) -> list[Path]:
        return self.with_suffix(*IMAGE_SUFFIXES)

    @cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in self.images:
            by_stem[_folded(path.stem)].append(path)
        return by_stem

    def split_of(self, path: Path) -> str | None:
        """The split that a file or folder in here belongs to, going by its path."""
        return split_named_in(*Path(os.path.relpath(path, self.root)).parts)

    def by_split(self, files: Iterable[Path], *, names_count: bool) -> dict[str, list[Path]]:
        """Groups files by the split that their folders name, or, if `names_count`, their names.

        Files of no split are training data. But one annotation file beside those of the splits
        may repeat them all, so it stays apart as "unsplit".
        """
        splits = {path: self.split_of(path if names_count else path.parent) for path in files}
        rest = UNSPLIT if names_count and any(splits.values()) else "train"
        groups = defaultdict(list)
        for path, split in splits.items():
            groups[split or rest].append(path)
        return dict(groups)

    @cached_property
    def _split_of_folder(self) -> dict[Path, str | None]:
        return {folder: self.split_of(folder) for folder in {path.parent for path in self.images}}

    def _candidates(self, wanted: PurePosixPath, split: str | None) -> list[Path]:
        """The pictures of that name. A split with pictures of its own borrows none of another."""
        stem = _folded(wanted.stem if is_image(wanted) else wanted.name)
        found, splits = self._images_by_stem.get(stem, []), self._split_of_folder
        if split is None or split not in splits.values():
            return found
        allowed = (None, split, split_named_in(*wanted.parent.parts))
        return [path for path in found if splits[path.parent] in allowed]

    def find_image(self, reference: str, labels: Path) -> Path | None:
        """The picture that the label file `labels` means by `reference`, with or without suffix.

        Of several with that name it is the one whose path ends most like the reference, then the
        one in the label file's split, then the one nearest to the label file.
        """
        wanted = portable(reference)
        split = self.split_of(labels.parent if labels.suffix.lower() == ".xml" else labels)
        found = self._candidates(wanted, split)
        if len(found) < 2:
            return found[0] if found else None

        def likeness(path: Path) -> tuple[int, ...]:
            return (
                _shared_start(reversed(path.parts), reversed(wanted.parts)),
                _shared_start(reversed(path.parent.parts), reversed(wanted.parent.parts)),
                self._split_of_folder[path.parent] == split,
                _shared_start(path.parts, labels.parts),
                -len(path.parts),
                path.name == wanted.name or path.stem == wanted.name,
                path.suffix.lower() in (".jpg", ".jpeg"),  # VOC keeps PNG masks of the same name.
            )

        best, second, *_ = sorted(found, key=likeness, reverse=True)
        if likeness(best) == likeness(second) and best.resolve() != second.resolve():
            raise UserError(f"{labels}: {reference} could be {best} or {second}; give its folder")
        return best

    def require_image(self, reference: str, labels: Path, place: str = "") -> Path:
        if found := self.find_image(reference, labels):
            return found
        if (written := labels.parent / portable(reference)).is_file() and is_image(written):
            return written
        raise UserError(f"{labels}{place}: its picture {reference} is not under {self.root}")


class Surroundings(Folder):
    """Where the pictures of one annotation file lie: in its folder, else in one beside that."""

    def __init__(self, annotations: Path) -> None:
        super().__init__(annotations.parent, depth=3)

    @cached_property
    def images(self) -> list[Path]:
        own = self.with_suffix(*IMAGE_SUFFIXES)
        return own or Folder(self.root.absolute().parent, depth=2).images
