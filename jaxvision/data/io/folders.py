"""Listing the files of a data set, and finding the image that a label names."""

# ruff: noqa: PTH112, PTH118

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from typing import TypeVar

from jaxvision.console import say
from jaxvision.data.io.images import IMAGE_SUFFIXES
from jaxvision.data.io.text import File
from jaxvision.errors import UserError


def is_clutter(name: str) -> bool:
    return name[:1] == "." or name == "__MACOSX"


def stem_of(file: str) -> str:
    """Of a file that has a suffix."""
    return file[file.rfind(os.sep) + 1 : file.rfind(".")]


def folder_of(file: str) -> str:
    return file[: file.rfind(os.sep) + 1] or "."


def as_prefix(folder: File) -> str:
    """What the files below a folder start with, when they are spelled as a `Path` spells them."""
    return "" if (name := os.fspath(folder)) == "." else os.path.join(name, "")


def _entries(folder: str) -> dict[str, os.DirEntry]:
    try:
        return {entry.name: entry for entry in os.scandir(folder)}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        say(f"{folder} is passed over: {error.strerror}")
        return {}


def _is_run(names: dict) -> bool:
    """A run may be kept inside its data's folder, and its images are not data."""
    return "config.json" in names and ("checkpoints" in names or ".lock" in names)


def _walk(prefix: str, depth: int, real_folders: tuple[str, ...]) -> list[str]:
    entries, found = _entries(prefix or "."), list[str]()
    if len(real_folders) > 1 and _is_run(entries):
        return found
    for name in sorted(entries):
        if is_clutter(name):
            continue
        path, is_link = prefix + name, entries[name].is_symlink()
        # A link that leads round in a circle makes the entry's own `is_dir` raise.
        if not (os.path.isdir(path) if is_link else entries[name].is_dir()):
            found.append(path)
        elif depth > 0:
            real = os.path.realpath(path) if is_link else real_folders[-1] + os.sep + name
            if real not in real_folders:
                found += _walk(path + os.sep, depth - 1, (*real_folders, real))
    return found


def files_below(folder: File, depth: int = 32) -> list[str]:
    """In a fixed order, through links, without hidden files."""
    return _walk(as_prefix(folder), depth, (os.path.realpath(folder),))


UNSPLIT = "unsplit"

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}

_ANY_SPLIT_WORD = re.compile("|".join(_SPLIT_WORDS))

AnyFile = TypeVar("AnyFile", str, Path)


def split_named_in(*names: str) -> str | None:
    """The split that the last of these file or folder names speaks of, as `val2017` does."""
    if not _ANY_SPLIT_WORD.search((text := " ".join(names)).lower()):
        return None
    words = re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", text).lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)


def portable(reference: str) -> PurePosixPath:
    """A path as a label file gives it, which may come from Windows."""
    return PurePosixPath(reference.strip().replace("\\", "/"))


def is_image(path: str | os.PathLike) -> bool:
    return os.fspath(path).lower().endswith(IMAGE_SUFFIXES)


def walk(folder: Path) -> Iterator[Path]:
    return map(Path, files_below(folder))


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _shared_start(a: Iterable[str], b: Iterable[str]) -> int:
    return len(list(takewhile(bool, map(eq, map(folded, a), map(folded, b)))))


def _ends_of(path: str) -> Iterator[str]:
    """Those that have a folder in them, the longest first."""
    parts = folded(path).replace("\\", "/").split("/")
    return ("/".join(parts[start:]) for start in range(len(parts) - 1))


class Folder:
    """The files below a folder, listed once and only when they are needed."""

    def __init__(self, root: Path, depth: int = 32) -> None:
        self.root, self._depth = root, depth
        self._split_of = cache(lambda path: split_named_in(os.path.relpath(path, root)))

    @cached_property
    def files(self) -> Sequence[File]:
        return files_below(self.root, self._depth)

    @cached_property
    def _in_lower_case(self) -> dict[str, str]:
        return {name: name.lower() for name in map(str, self.files)}

    def ending_in(self, *ends: str) -> list[str]:
        """As `with_suffix`, for the kinds of file of which there is one for each image."""
        return [name for name, lower in self._in_lower_case.items() if lower.endswith(ends)]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return list(map(Path, self.ending_in(*suffixes)))

    @cached_property
    def images(self) -> list[str]:
        return self.ending_in(*IMAGE_SUFFIXES)

    @cached_property
    def _images_by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for path in self.images:
            by_stem[folded(stem_of(path))].append(path)
        return by_stem

    @cached_property
    def _namesakes_by_end(self) -> dict[str, list[str]]:
        """Folders of video frames share all their names, too many to weigh against each other."""
        by_end = defaultdict(list)
        for namesakes in self._images_by_stem.values():
            for path in namesakes if len(namesakes) > 1 else ():
                for end in _ends_of(path):
                    by_end[end].append(path)
        return by_end

    def split_of(self, path: File, *, names_count: bool = False) -> str | None:
        """The split that a file's folders name, or, if `names_count`, they or its own name."""
        return self._split_of(path if names_count else folder_of(os.fspath(path)))

    def by_split(self, files: Iterable[AnyFile], *, names_count: bool) -> dict[str, list[AnyFile]]:
        """Groups files by `split_of`.

        Files of no split are training data. But one annotation file beside those of the splits
        may repeat them all, so it stays apart as "unsplit".
        """
        splits = {path: self.split_of(path, names_count=names_count) for path in files}
        rest = UNSPLIT if names_count and any(splits.values()) else "train"
        groups = defaultdict(list)
        for path, split in splits.items():
            groups[split or rest].append(path)
        return dict(groups)

    @cached_property
    def _splits_with_images(self) -> set[str | None]:
        return set(map(self.split_of, self.images))

    def _candidates(self, reference: str, split: str | None) -> list[str]:
        """The images of that name. A split with images of its own borrows none of another."""
        folders, _, name = reference.strip().replace("\\", "/").rpartition("/")
        found = self._images_by_stem.get(folded(stem_of(name) if is_image(name) else name), [])
        closer = len(found) > 1 and map(self._namesakes_by_end.get, _ends_of(reference.strip()))
        for group in (*filter(None, closer or ()), found):
            if split is None or split not in self._splits_with_images:
                return group
            allowed = (None, split, split_named_in(folders))
            if own := [path for path in group if self.split_of(path) in allowed]:
                return own
        return []

    def _likeliest(
        self, found: list[Path], wanted: PurePosixPath, labels: Path, split: str | None
    ) -> Path:
        """The one whose path ends most like `wanted`, then the one in `split`, then the nearest."""

        def likeness(path: Path) -> tuple[int, ...]:
            return (
                _shared_start(reversed(path.parts), reversed(wanted.parts)),
                _shared_start(reversed(path.parent.parts), reversed(wanted.parent.parts)),
                self.split_of(path) == split,
                _shared_start(path.parts, labels.parts),
                -len(path.parts),
                path.name == wanted.name or path.stem == wanted.name,
                path.suffix.lower() in (".jpg", ".jpeg"),  # VOC keeps PNG masks of the same name.
            )

        best, second, *_ = sorted(found, key=likeness, reverse=True)
        if likeness(best) == likeness(second) and best.resolve() != second.resolve():
            raise UserError(f"{labels}: {wanted} could be {best} or {second}; give its folder")
        return best

    def find_image(self, reference: str, labels: File) -> str | None:
        """The image that the label file `labels` means by `reference`, with or without suffix."""
        labels = os.fspath(labels)
        split = self.split_of(labels, names_count=not labels.lower().endswith(".xml"))
        if len(found := self._candidates(reference, split)) < 2:
            return found[0] if found else None
        paths = list(map(Path, found))
        return str(self._likeliest(paths, portable(reference), Path(labels), split))

    def require_file(self, reference: str, labels: File, place: str = "") -> str:
        """As `require_image`, where making a `Path` of each image would slow the reader."""
        if found := self.find_image(reference, labels):
            return found
        written = Path(labels).parent / portable(reference)
        if is_image(written) and os.path.lexists(written):
            return str(written)
        raise UserError(f"{labels}{place}: its image {reference} is not under {self.root}")

    def require_image(self, reference: str, labels: File, place: str = "") -> Path:
        return Path(self.require_file(reference, labels, place))


class Surroundings(Folder):
    """Where the images of one annotation file lie: in its folder, else in one beside that."""

    def __init__(self, annotations: Path) -> None:
        super().__init__(annotations.parent, depth=3)

    @cached_property
    def images(self) -> list[str]:
        own = self.ending_in(*IMAGE_SUFFIXES)
        # COCO's `annotations` may hold masks that are named as the photographs are.
        if own and self.root.name.lower() != "annotations":
            return own
        return Folder(self.root.absolute().parent, depth=2).images
