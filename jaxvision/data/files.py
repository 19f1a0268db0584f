"""Finding and reading the files of a data set."""

import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath

from jaxvision.data.images import IMAGE_SUFFIXES
from jaxvision.data.limits import check_file_size
from jaxvision.errors import UserError

UNSPLIT = "unsplit"
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_start(path: Path, size: int = 4096) -> bytes:
    """Enough to tell what a file is."""
    with opened(path) as file:
        return file.read(size)


def read_bytes(path: Path) -> bytes:
    """A whole label file, if it is within the limit for its kind."""
    with opened(path) as file:
        check_file_size(path, os.fstat(file.fileno()).st_size)
        return file.read()


def as_text(data: bytes, file: object) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise UserError(f"{file}: byte {error.start}: not UTF-8 text; save it as UTF-8") from None


def read_text(path: Path) -> str:
    return as_text(read_bytes(path), path)


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that hold anything, stripped, with their numbers."""
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return [(number, line) for number, line in lines if line]


def read_lines(path: Path) -> list[tuple[int, str]]:
    return numbered_lines(read_text(path))


def split_named_in(*names: str) -> str | None:
    """The split that the last of these file or folder names speaks of, as `val2017` does."""
    words = re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", " ".join(names)).lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)


def portable(reference: str) -> PurePosixPath:
    """A path as a label file gives it, which may come from Windows."""
    return PurePosixPath(reference.strip().replace("\\", "/"))


def is_image(path: str | os.PathLike) -> bool:
    return os.fspath(path).lower().endswith(IMAGE_SUFFIXES)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _is_run(folder: Path) -> bool:
    """A run may be kept inside its data's folder, and its pictures are not data."""
    marks = (folder / name for name in ("checkpoints", ".lock"))
    return os.access(folder / "config.json", os.F_OK) and any(path.exists() for path in marks)


def walk(folder: Path, depth: int = 32, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files below a folder in a fixed order, through links, without hidden ones."""
    if not (os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()):
        return
    if (real := folder.resolve()) in _above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_clutter(entry.name):
            continue
        # A link that leads round in a circle makes `entry.is_dir` raise.
        if not (Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()):
            yield folder / entry.name
        elif depth > 0 and not _is_run(folder / entry.name):
            yield from walk(folder / entry.name, depth - 1, (*_above, real))


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names with `-2`, `-3` and so on after repeats, even those that differ only in case."""
    copies: dict[str, int] = {}
    distinct = []
    for wanted in names:
        name = wanted
        while folded(name) in copies:
            copies[folded(wanted)] += 1
            name = f"{wanted}-{copies[folded(wanted)]}"
        copies[folded(name)] = 1
        distinct.append(name)
    return distinct


def _shared_start(a: Iterable[str], b: Iterable[str]) -> int:
    return len(list(takewhile(bool, map(eq, map(folded, a), map(folded, b)))))


class Folder:
    """The files below a folder, listed once and only when they are needed."""

    def __init__(self, root: Path, depth: int = 32) -> None:
        self.root, self._depth = root, depth
        self._split_of = cache(
            lambda path: split_named_in(*Path(os.path.relpath(path, root)).parts)
        )

    @cached_property
    def files(self) -> list[Path]:
        return list(walk(self.root, self._depth))

    @cached_property
    def _names(self) -> list[tuple[Path, str]]:
        return [(path, path.name.lower()) for path in self.files]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path, name in self._names if name.endswith(suffixes)]

    @cached_property
    def images(self) -> list[Path]:
        return self.with_suffix(*IMAGE_SUFFIXES)

    @cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in self.images:
            by_stem[folded(path.stem)].append(path)
        return by_stem

    def split_of(self, path: Path) -> str | None:
        """The split that a file or folder in here belongs to, going by its path."""
        return self._split_of(path)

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
    def _splits_with_pictures(self) -> set[str | None]:
        return set(map(self.split_of, {path.parent for path in self.images}))

    def _candidates(self, wanted: PurePosixPath, split: str | None) -> list[Path]:
        """The pictures of that name. A split with pictures of its own borrows none of another."""
        found = self._images_by_stem.get(folded(wanted.stem if is_image(wanted) else wanted.name))
        if not found or split is None or split not in self._splits_with_pictures:
            return found or []
        allowed = (None, split, split_named_in(*wanted.parts[:-1]))
        return [path for path in found if self.split_of(path.parent) in allowed]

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
                self.split_of(path.parent) == split,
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
        if is_image(written := labels.parent / portable(reference)) and os.access(written, os.F_OK):
            return written
        raise UserError(f"{labels}{place}: its picture {reference} is not under {self.root}")


class Surroundings(Folder):
    """Where the pictures of one annotation file lie: in its folder, else in one beside that."""

    def __init__(self, annotations: Path) -> None:
        super().__init__(annotations.parent, depth=3)

    @cached_property
    def images(self) -> list[Path]:
        own = self.with_suffix(*IMAGE_SUFFIXES)
        # COCO's `annotations` may hold masks that are named as the photographs are.
        if own and self.root.name.lower() != "annotations":
            return own
        return Folder(self.root.absolute().parent, depth=2).images
