"""CSV files as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import ne
from pathlib import Path
from typing import NamedTuple

from jaxvision.data.files import read_text
from jaxvision.errors import UserError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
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


@lru_cache(64)  # Each row's first cell is held against the header, and most repeat.
def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.lower())


def _records(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}: line {reader.line_num}: {error}") from None


def _rows(
    records: Iterator[tuple[int, list[str]]], header: list[str], path: Path, commas: bool
) -> Iterator[Row]:
    for line, cells in records:
        if any(cells[len(header) :]):
            raise UserError(f"{path}: line {line}: {len(cells)} values under {len(header)} columns")
        if any(map(ne, map(_column_name, cells), header)):
            yield Row(line, dict(zip(header, cells, strict=False)), commas)


def read_table(
    path: Path, is_header: Callable[[list[str]], bool]
) -> tuple[dict[str, str], Iterator[Row]] | None:
    """The columns and rows below the first line that `is_header` accepts, under any separator.

    The columns go from their names in `Row.cells` to their titles as written. Titles above the
    header, empty rows and repeats of the header are passed over.
    """
    text = read_text(path)
    for separator in _SEPARATORS:
        records = _records(text, separator, path)
        for line, cells in records:
            if is_header(header := list(map(_column_name, cells))):
                repeated = [name for name in header if name and header.count(name) > 1]
                if repeated:
                    raise UserError(f"{path}: line {line}: two columns are called {repeated[0]}")
                rows = _rows(records, header, path, bool(_PLAIN_DECIMAL_COMMA.search(text)))
                return dict(zip(header, cells, strict=True)), rows
            if line > _HEADER_WITHIN:
                break
    return None


def with_decimal_point(cell: str, where: str, decimal_commas: bool = False) -> str:
    """Reads `12,5` as 12.5. Refuses `1,250`, or among decimal commas `1.250`, as ambiguous."""
    if _THOUSANDS["." if decimal_commas else ","].fullmatch(cell):
        raise UserError(f"{where}: {cell!r} is ambiguous; write it without a thousands separator")
    if grouped := _BOTH_MARKS.fullmatch(cell := cell.replace("\N{MINUS SIGN}", "-")):
        cell = cell.replace(grouped[1], "")
    return cell if "." in cell else cell.replace(",", ".")
