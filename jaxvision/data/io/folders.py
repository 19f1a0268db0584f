"""Lists the files of a data set, tells their splits, and finds the image that a label names."""

# ruff: noqa: PTH112, PTH118

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, filterfalse, takewhile
from operator import eq
from pathlib import Path, PurePosixPath

from jaxvision.console import say
from jaxvision.data.io.images import IMAGE_SUFFIXES
from jaxvision.data.io.ledger import LEDGER, read_ledger
from jaxvision.data.io.text import File
from jaxvision.errors import UserError


def is_clutter(name: str) -> bool:
    return name[:1] == "." or name == "__MACOSX"


def stem_of(file: str) -> str:
    """Returns the name of a file without its folder and its suffix, which it must have."""
    return file[file.rfind(os.sep) + 1 : file.rfind(".")]


def folder_of(file: str) -> str:
    return file[: file.rfind(os.sep) + 1] or "."


def as_prefix(folder: File) -> str:
    """Returns what the paths of a folder's files start with, as a `Path` spells them."""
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
    return "config.json" in names and ("checkpoints" in names or ".lock" in names)


def _walk(prefix: str, depth: int, real_folders: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Yields each file, and whether we wrote it. A run counts as one file of ours."""
    entries, is_root = _entries(prefix or "."), len(real_folders) == 1
    if not is_root and _is_run(entries):
        yield prefix + "config.json", True
        return
    ledger = read_ledger(prefix) if LEDGER in entries else {}
    for name in filterfalse(is_clutter, sorted(entries)):
        path, is_link, entry = prefix + name, entries[name].is_symlink(), ledger.get(name)
        is_ours = bool(entry and (not is_root if entry.is_labels else entry.has_size_of(path)))
        # A link that leads round in a circle makes the entry's own `is_dir` raise.
        if not (os.path.isdir(path) if is_link else entries[name].is_dir()):
            yield path, is_ours
        elif depth > 0:
            real = os.path.realpath(path) if is_link else real_folders[-1] + os.sep + name
            if real not in real_folders:
                below = _walk(path + os.sep, depth - 1, (*real_folders, real))
                yield from ((file, True) for file, _ in below) if is_ours else below


def list_folder(folder: File, depth: int = 32) -> tuple[list[str], list[str]]:
    """Lists the user's files and, apart from them, our own results.

    Both are in a fixed order, through links and without hidden files. Whoever names a folder with
    no images but our results means those, so they then count as the user's.
    """
    found = list(_walk(as_prefix(folder), depth, (os.path.realpath(folder),)))
    files, results = ([path for path, ours in found if ours == kind] for kind in (False, True))
    if results and not any(map(is_image, files)):
        return [path for path, _ in found], []
    return files, results


def files_below(folder: File, depth: int = 32) -> list[str]:
    return list_folder(folder, depth)[0]


UNSPLIT = "unsplit"

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}

_FILLER = re.compile(
    r"(image|img|photo|picture|pic|frame|file|label|annotation|ann|xml|json|data|dataset|set"
    r"|split|obj|dev|my|final|new|v)s?|jpegimages"
)
"""Words that leave no doubt about the split in a name such as `test_images`."""

_SAMPLE = 20


def _words(name: str) -> list[str]:
    spaced = re.sub("([a-z])([A-Z])", r"\1 \2", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+", spaced.lower())


def _other_words(name: str) -> list[str]:
    return [w for w in _words(name) if w not in _SPLIT_WORDS and not _FILLER.fullmatch(w)]


@lru_cache(1024)
def split_named_in(name: str) -> str | None:
    """Returns the last split that a name speaks of, as `val2017` does. A bare `dev` is val."""
    words = re.findall("[a-z]+", " ".join(_words(name)))
    if split := next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), ""):
        return split
    is_dev = "dev" in words and set(_other_words(name)) <= {"csv", "tsv", "txt"}
    return "val" if is_dev else None


def is_plainly_a_split(name: str, siblings: Collection[str]) -> bool:
    """Tells `cars_test` beside `cars` or `train` from `test tube` beside `flask`."""
    rest, others = _other_words(name), [other for other in siblings if other != name]
    return (
        not (rest and others)
        or any(_other_words(other) == rest for other in others)
        or any(split_named_in(other) and not _other_words(other) for other in others)
    )


def doubtful_split(folder: object, split: str) -> UserError:
    return UserError(
        f"{folder}: this folder may be the split {split!r}, or part of the training data; "
        f"call it {split!r}, or take that word out of its name"
    )


def portable(reference: str) -> PurePosixPath:
    """Parses a path from a label file, which may come from Windows."""
    return PurePosixPath(reference.strip().replace("\\", "/"))


def is_image(path: str | os.PathLike) -> bool:
    return os.fspath(path).lower().endswith(IMAGE_SUFFIXES)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _shared_start(a: Iterable[str], b: Iterable[str]) -> int:
    return len(list(takewhile(bool, map(eq, map(folded, a), map(folded, b)))))


def _ends_of(path: str) -> Iterator[str]:
    """Yields the path's suffixes that include a directory, longest first."""
    parts = folded(path).replace("\\", "/").split("/")
    return ("/".join(parts[start:]) for start in range(len(parts) - 1))


def _spread(files: list[str]) -> list[str]:
    return files[:: max(1, len(files) // _SAMPLE)] + files[-1:]


class Folder:
    """The files below a folder, listed once and only when they are needed."""

    def __init__(self, root: Path, depth: int = 32) -> None:
        self.root, self._depth = root, depth
        self._split_of = cache(self._split_at)
        self._split_of_folder = cache(self._split_of_parts)
        self.doubtful: dict[Path, tuple[str, Collection[str]]] = {}
        """Folders that were taken for no split, with the one in their name and their siblings."""
        self.trusts_train = False
        """Whether a folder called `train`, if there is one, holds all of the training data."""
        self._split_of_labels = lru_cache(16)(self._split_of_label_file)

    @cached_property
    def _listing(self) -> tuple[list[str], list[str]]:
        return list_folder(self.root, self._depth)

    @cached_property
    def files(self) -> Sequence[File]:
        return self._listing[0]

    @cached_property
    def results(self) -> list[str]:
        """What we wrote into the folder, which is no part of its data."""
        return self._listing[1]

    @cached_property
    def _in_lower_case(self) -> dict[str, str]:
        return {name: name.lower() for name in map(str, self.files)}

    def ending_in(self, *ends: str) -> list[str]:
        """Lists files as `with_suffix` does, but as strings, which are quicker to make."""
        return [name for name, lower in self._in_lower_case.items() if lower.endswith(ends)]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return list(map(Path, self.ending_in(*suffixes)))

    def likely(self, holds_labels: Callable[[str], bool], suffix: str) -> list[str]:
        """Lists the files of a suffix in those folders where a sample of them holds labels."""
        by_folder = defaultdict(list)
        for path in self.ending_in(suffix):
            by_folder[folder_of(path)].append(path)
        groups = (own for own in by_folder.values() if any(map(holds_labels, _spread(own))))
        return list(chain.from_iterable(groups))

    def has_image(self, stem: str) -> bool:
        return folded(stem) in self._images_by_stem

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
        """Indexes images that share a name by their paths' suffixes, as video frames need."""
        by_end = defaultdict(list)
        for namesakes in self._images_by_stem.values():
            for path in namesakes if len(namesakes) > 1 else ():
                for end in _ends_of(path):
                    by_end[end].append(path)
        return by_end

    def _parts(self, path: File) -> tuple[str, ...]:
        return Path(os.path.relpath(path, self.root)).parts

    @cached_property
    def _subfolders(self) -> tuple[dict, dict]:
        """The names in each folder: of subfolders that have images, and of all subfolders."""
        trees: tuple[dict, dict] = defaultdict(set), defaultdict(set)
        for tree, files in zip(trees, (self.images, map(str, self.files)), strict=True):
            for parts in map(self._parts, set(map(folder_of, files))):
                for depth, name in enumerate(parts):
                    tree[parts[:depth]].add(name)
        return trees

    def _split_of_parts(self, parts: tuple[str, ...]) -> str | None:
        outer = self._split_of_folder(parts[:-1]) if len(parts) > 1 else None
        if not parts or not (split := split_named_in(parts[-1])):
            return outer
        with_images, every = (tree[parts[:-1]] for tree in self._subfolders)
        siblings = with_images if parts[-1] in with_images else every - with_images
        is_plain = is_plainly_a_split(parts[-1], siblings)
        if outer:  # `test/train` beside `test/bus` is a class.
            has_classes = any(_other_words(n) and not split_named_in(n) for n in siblings)
            is_alone = len(siblings) == 1 and _other_words(parts[-1])
            return split if is_plain and not (has_classes or is_alone) else outer
        if not is_plain and split != "train":
            self.doubtful[self.root.joinpath(*parts)] = split, siblings
        return split if is_plain else None

    def _split_at(self, path: File) -> str | None:
        folder, name = os.path.split(path)
        return split_named_in(name) or self._split_of_folder(self._parts(folder or "."))

    def split_of(self, path: File, *, names_count: bool = False) -> str | None:
        """Returns the split that a file's folders name, or with `names_count` its own name."""
        return self._split_of(path if names_count else folder_of(os.fspath(path)))

    def by_split[AnyFile: (str, Path)](
        self, files: Iterable[AnyFile], *, names_count: bool
    ) -> dict[str, list[AnyFile]]:
        """Groups files by `split_of`.

        Files of no split are training data. But beside the splits' annotation files, or beside a
        `train` folder, they may repeat the test's images, so they stay apart as "unsplit".
        """
        splits = {path: self.split_of(path, names_count=names_count) for path in files}
        has_train = self.trusts_train and "train" in splits.values()
        rest = UNSPLIT if has_train or (names_count and any(splits.values())) else "train"
        groups = defaultdict(list)
        for path, split in splits.items():
            groups[split or rest].append(path)
        return dict(groups)

    @cached_property
    def _splits_with_images(self) -> set[str | None]:
        return set(map(self.split_of, self.images))

    def _candidates(self, reference: str, split: str | None) -> list[str]:
        """Lists the images of that name. A split that has images borrows none of another."""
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
        """Picks the path that ends most like `wanted`, then one in `split`, then the nearest."""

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

    @cached_property
    def _ours(self) -> set[str]:
        return set(filter(is_image, self.results))

    def _split_of_label_file(self, labels: str) -> str | None:
        is_for_one_image = labels.lower().endswith(".xml") or self.has_image(stem_of(labels))
        return self.split_of(labels, names_count=not is_for_one_image)

    def find_image(self, reference: str, labels: File) -> str | None:
        """Finds the image that the label file `labels` means by a name, with or without suffix."""
        labels = os.fspath(labels)
        if self.results and (named := str(Path(labels).parent / portable(reference))) in self._ours:
            return named
        split = self._split_of_labels(labels)
        if len(found := self._candidates(reference, split)) < 2:
            return found[0] if found else None
        paths = list(map(Path, found))
        return str(self._likeliest(paths, portable(reference), Path(labels), split))

    def require_file(self, reference: str, labels: File, place: str = "") -> str:
        """Does as `find_image`, but raises a UserError if there is none."""
        if found := self.find_image(reference, labels):
            return found
        written = Path(labels).parent / portable(reference)
        if is_image(written) and os.path.lexists(written):
            return str(written)
        raise UserError(f"{labels}{place}: its image {reference} is not under {self.root}")

    def require_image(self, reference: str, labels: File, place: str = "") -> Path:
        return Path(self.require_file(reference, labels, place))

    def image_for(self, labels: str, written_name: str) -> Path:
        """Finds the image of a label file that is for one image, and names it `written_name`."""
        # Files get renamed in pairs, and the name inside is left as it was, so the outer one leads.
        suffix = written_name[written_name.rfind(".") :] if is_image(written_name) else ""
        namesake = self.find_image(labels.rpartition(".")[0] + suffix, labels)
        return Path(namesake or self.require_file(written_name or stem_of(labels), labels))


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
        return Folder(self.root.absolute().parent, depth=3).images
