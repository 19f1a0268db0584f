"""CSV: a row for each box, with the image's name, the box in pixels and the class."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from jaxvision.data.dataset import Dataset, Example
from jaxvision.data.files import Folder, portable, split_named_in
from jaxvision.data.images import image_size
from jaxvision.data.readers.source import ClassIndex, Source, lazily, parse_numbers, stated_size
from jaxvision.data.tables import Row, read_table, with_decimal_point
from jaxvision.errors import UserError

IMAGE_COLUMNS = (
    "filename",
    "file",
    "image",
    "imagename",
    "imagepath",
    "filepath",
    "path",
    "imageid",
)
_CLASS = ("class", "label", "classname", "labelname", "category", "name", "classid")
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_CORNER_AND_SIZE = (
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("left", "top", "width", "height"),
)
_SIZE = (("imageheight", "imagewidth"), ("height", "width"))


class _Columns(NamedTuple):
    image: str
    label: str
    box: tuple[str, ...]
    size: tuple[str, ...] | None


class _Entry(NamedTuple):
    path: Path
    columns: _Columns
    row: Row

    @property
    def where(self) -> str:
        return f"{self.path}: line {self.row.line}"

    def text(self, column: str) -> str:
        if not (text := self.row.cells.get(column)):
            raise UserError(f"{self.where}: {column} is missing")
        if "\n" in text:
            raise UserError(f"{self.where}: {column} spans several lines; is a quote left open?")
        return text

    def numbers(self, columns: tuple[str, ...]) -> list[float]:
        where, texts = self.where, [self.row.cells.get(column, "") for column in columns]
        if self.row.decimal_commas or "," in "".join(texts):
            texts = [with_decimal_point(text, where, self.row.decimal_commas) for text in texts]
        return parse_numbers(texts, where, columns)

    def has_object(self) -> bool:
        """A row with just an image's name marks it as background."""
        return any(map(self.row.cells.get, (self.columns.label, *self.columns.box)))

    def box(self) -> list[float]:
        a, b, c, d = self.numbers(self.columns.box)
        return [a, b, c, d] if self.columns.box in _CORNERS else [a, b, a + c, b + d]

    def declared_size(self) -> tuple[int, int] | None:
        if not self.columns.size or not all(map(self.row.cells.get, self.columns.size)):
            return None
        height, width = self.numbers(self.columns.size)
        return stated_size(height, width, self.where)


def _find_columns(header: Collection[str]) -> _Columns | None:
    image = next((name for name in IMAGE_COLUMNS if name in header), None)
    label = next((name for name in _CLASS if name in header), None)
    box = next((names for names in _CORNERS + _CORNER_AND_SIZE if set(names) <= set(header)), None)
    if not (image and label and box):
        return None
    size = next((names for names in _SIZE if set(names) <= set(header) - set(box)), None)
    return _Columns(image, label, box, size)


def _open_table(path: Path) -> tuple[Collection[str], Iterator[_Entry]]:
    table = read_table(path, lambda header: _find_columns(header) is not None)
    if table is None or (columns := _find_columns(table[0])) is None:
        raise UserError(
            f"{path}: no header names the image, the class and the box, as in "
            "`filename,class,xmin,ymin,xmax,ymax`"
        )
    return table[0], (_Entry(path, columns, row) for row in table[1])


def _read_example(folder: Folder, name: str, entries: list[_Entry], classes: ClassIndex) -> Example:
    first, objects = entries[0], [entry for entry in entries if entry.has_object()]
    locate = partial(folder.require_image, name, first.path, f": line {first.row.line}")
    return Example.of(
        id=name,
        origin=first.where,
        locate=locate,
        size=first.declared_size() or image_size(locate()),
        boxes=[entry.box() for entry in objects],
        labels=[classes[entry.text(entry.columns.label)] for entry in objects],
        difficult=[e.row.cells.get("difficult", "").lower() in ("1", "true") for e in objects],
    )


def _read(folder: Folder, parts: list[Iterable[_Entry]]) -> Dataset:
    by_image, classes = defaultdict(list), ClassIndex()
    picture_of = cache(lambda path, name: (path.parent, str(portable(name))))
    for entry in chain.from_iterable(parts):
        by_image[picture_of(entry.path, entry.text(entry.columns.image))].append(entry)
    examples = [_read_example(folder, name, rows, classes) for (_, name), rows in by_image.items()]
    return Dataset(examples, classes.names)


def _source(folder: Folder, files: dict[str, list[Path]]) -> Source:
    """A row's own `split` comes before the one that its file's name gives."""
    by_split: dict[str, list[Iterable[_Entry]]] = defaultdict(list)
    for split, paths in files.items():
        for header, entries in map(_open_table, paths):
            if "split" not in header:
                by_split[split].append(entries)
                continue
            for entry in entries:
                by_split[split_named_in(entry.text("split")) or entry.text("split")].append([entry])
    return Source("csv", lazily(partial(_read, folder), by_split), declares_classes=False)


def recognise(folder: Folder) -> Source | None:
    files = folder.with_suffix(".csv", ".tsv")
    # Other tables may lie there too. If none has boxes, reading the first says what it lacks.
    files = [p for p in files if read_table(p, lambda h: bool(_find_columns(h)))] or files[:1]
    return _source(folder, folder.by_split(files, names_count=True)) if files else None


def open_file(path: Path, folder: Folder) -> Source:
    return _source(folder, {split_named_in(path.name) or "train": [path]})
