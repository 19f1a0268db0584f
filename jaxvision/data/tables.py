"""CSV files as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from jaxvision.data.files import read_text
from jaxvision.errors import UserError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By column name in lower case, with only its letters and digits."""


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.lower())


def _records(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"{path}: line {reader.line_num}: {error}") from None


def _rows(records: Iterator[tuple[int, list[str]]], header: list[str], path: Path) -> Iterator[Row]:
    for line, cells in records:
        if any(cells[len(header) :]):
            raise UserError(f"{path}: line {line}: {len(cells)} values under {len(header)} columns")
        if any(_column_name(cell) != name for cell, name in zip(cells, header, strict=False)):
            yield Row(line, dict(zip(header, cells, strict=False)))


def read_table(
    path: Path, is_header: Callable[[list[str]], bool]
) -> tuple[list[str], Iterator[Row]] | None:
    """The columns and rows below the first line that `is_header` accepts, under any separator.

    Titles above the header, empty rows and repeats of the header are passed over.
    """
    text = read_text(path)
    for separator in _SEPARATORS:
        records = _records(text, separator, path)
        for line, cells in records:
            if is_header(header := list(map(_column_name, cells))):
                repeated = [name for name in header if name and header.count(name) > 1]
                if repeated:
                    raise UserError(f"{path}: line {line}: two columns are called {repeated[0]}")
                return header, _rows(records, header, path)
            if line > _HEADER_WITHIN:
                break
    return None


def with_decimal_point(cell: str, where: str) -> str:
    """Reads `12,5` as 12.5, and refuses `1,250`, which may mean either of two numbers."""
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
        raise UserError(f"{where}: {cell!r} is ambiguous; write it without a comma")
    return cell.replace(",", ".")
