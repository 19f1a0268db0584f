"""CSV files as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat, zip_longest
from operator import ne
from pathlib import Path
from typing import NamedTuple

from jaxvision.data.io.folders import split_named_in
from jaxvision.data.io.text import File, read_start, read_text
from jaxvision.errors import UserError

_SEPARATORS = ",;\t|"

_HEADER_WITHIN = 30

_SUBSETS = ("subset", "set", "partition", "splitname", "datasplit")

_PLAIN_DECIMAL_COMMA = re.compile(r'[;\t|"] *-?(\d+,(\d\d?|\d{4,})|(0|\d{4,}),\d{3})[;\t|"\n]')
"""A cell whose comma cannot be one between thousands."""

_THOUSANDS = {mark: re.compile(rf"-?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ",."}

_BOTH_MARKS = re.compile(r"-?\d{1,3}([,.])\d{3}(?!\1)[,.]\d+")
"""As in `1,250.5` and `1.250,5`, where the first can only be between thousands."""


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By column name in lower case, with only its letters and digits."""
    decimal_commas: bool
    """Whether any number in the whole file shows that its comma is a decimal one."""


class Columns(NamedTuple):
    """A table's rows, column by column. The fields are as in `Row`."""

    path: Path
    lines: Sequence[int]
    cells: dict[str, list[str]]
    decimal_commas: bool

    def where(self, row: int) -> str:
        return f"{self.path}: line {self.lines[row]}"

    def only(self, rows: list[int]) -> "Columns":
        """Keeps these rows, which are in rising order."""
        if len(rows) == len(self.lines):
            return self
        cells = {name: [column[row] for row in rows] for name, column in self.cells.items()}
        return self._replace(lines=[self.lines[row] for row in rows], cells=cells)


type _Records = Iterator[tuple[int, list[str]]]

type _Body = tuple[Sequence[int], list[list[str]]]
"""The line of each row, and the columns."""


@lru_cache(64)  # Each row's first cell is held against the header, and most repeat.
def _column_name(cell: str) -> str:
    return "".join(filter(str.isalnum, cell.lower()))


def _has_decimal_commas(text: str) -> bool:
    could_have = any(mark in text for mark in ';\t|"')  # Far sooner told than by the pattern.
    return could_have and bool(_PLAIN_DECIMAL_COMMA.search(text))


def _records(text: str, separator: str, path: Path) -> _Records:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}: line {reader.line_num}: {error}") from None


class Table(NamedTuple):
    """What lies below a header. Its body can be read once, as rows or as columns."""

    path: Path
    text: str
    separator: str
    header_line: int
    titles: list[str]
    records: _Records

    @property
    def header(self) -> list[str]:
        return list(map(_column_name, self.titles))

    def _body(self) -> _Records:
        header, width = self.header, len(self.titles)
        for record in self.records:
            line, cells = record
            if len(cells) > width and any(map(str.strip, cells[width:])):
                raise UserError(
                    f"{self.path}: line {line}: {len(cells)} values under {width} columns"
                )
            if _column_name(cells[0]) != header[0] or any(
                map(ne, map(_column_name, cells), header)
            ):
                yield record

    def rows(self) -> Iterator[Row]:
        header, commas = self.header, _has_decimal_commas(self.text)
        for line, cells in self._body():
            yield Row(line, dict(zip(header, map(str.strip, cells), strict=False)), commas)

    def _parsed_body(self) -> _Body:
        body = list(self._body())
        columns = zip_longest(self.titles, *(cells for _, cells in body), fillvalue="")
        return [line for line, _ in body], [list(map(str.strip, own[1:])) for own in columns]

    def _plain_body(self) -> _Body | None:
        """Splits the body faster than `_parsed_body`, if each line is a full row without quotes."""
        width, lines = len(self.titles), self.text.rstrip("\n").split("\n")[self.header_line :]
        if '"' in self.text or set(map(str.count, lines, repeat(self.separator))) != {width - 1}:
            return None
        body, first = self.separator.join(lines), self.header_line + 1
        cells = body.split(self.separator)
        if body.split(maxsplit=1) != [body]:  # It has spaces.
            cells = list(map(str.strip, cells))
        if {"", self.header[0]} & set(map(_column_name, set(cells[::width]))):
            return None  # A row may be empty, or repeat the header.
        return range(first, first + len(lines)), [cells[column::width] for column in range(width)]

    def columns(self) -> Columns:
        lines, columns = self._plain_body() or self._parsed_body()
        cells = dict(zip(self.header, columns, strict=False))
        return Columns(self.path, lines, cells, _has_decimal_commas(self.text))


def _header_in(text: str, path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    for separator in _SEPARATORS:
        records = _records(text, separator, path)
        for line, cells in records:
            if is_header(list(map(_column_name, cells))):
                return Table(path, text, separator, line, list(map(str.strip, cells)), records)
            if line > _HEADER_WITHIN:
                break
    return None


def has_header(path: File, is_header: Callable[[list[str]], bool]) -> bool:
    """Tells from a file's start, whatever its encoding, whether `find_table` would find one."""
    start = read_start(path, 1 << 16).decode("ascii", "ignore").replace("\r", "\n")
    return _header_in(start.replace("\n\n", "\n"), Path(path), is_header) is not None


def find_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Finds the table below the first line that `is_header` accepts, under any separator.

    Titles above the header, empty rows and repeats of the header are passed over.
    """
    if table := _header_in(read_text(path), path, is_header):
        for name in (name for name in table.header if name and table.header.count(name) > 1):
            raise UserError(f"{path}: line {table.header_line}: two columns are called {name}")
    return table


def split_column(columns: Iterable[str], values_of: Callable[[str], Iterable[str]]) -> str | None:
    """Finds the column that gives each row's split.

    That is `split`, or a `subset` that names any split, or else one that names nothing but splits.
    """
    for column in sorted(columns, key=lambda name: (name != "split", name != "subset")):
        splits = map(split_named_in, values_of(column))
        bare = (value.isalpha() and split_named_in(value) for value in values_of(column))
        if column == "split" or ((column in _SUBSETS or all(bare)) and any(splits)):
            return column
    return None


def read_table(
    path: Path, is_header: Callable[[list[str]], bool]
) -> tuple[dict[str, str], Iterator[Row]] | None:
    """Returns the titles as written, by their names in `Row.cells`, and the rows."""
    table = find_table(path, is_header)
    return (dict(zip(table.header, table.titles, strict=True)), table.rows()) if table else None


def with_decimal_point(cell: str, where: str, decimal_commas: bool = False) -> str:
    """Reads `12,5` as 12.5. Refuses `1,250`, or among decimal commas `1.250`, as ambiguous."""
    if _THOUSANDS["." if decimal_commas else ","].fullmatch(cell):
        raise UserError(f"{where}: {cell!r} is ambiguous; write it without a thousands separator")
    if grouped := _BOTH_MARKS.fullmatch(cell := cell.replace("\N{MINUS SIGN}", "-")):
        cell = cell.replace(grouped[1], "")
    return cell if "." in cell else cell.replace(",", ".")
