"""Results on standard output: one JSON document, or tables for a person."""

import json
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from jaxvision.console import printable, say
from jaxvision.errors import UserError

_LONGEST_LIST = 100


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def print_json_list(items: Iterable[Any]) -> None:
    """Prints each item as it comes, so that the frames of a long video do not pile up."""
    opening = "["
    try:
        for item in items:
            print(opening + json.dumps(item, allow_nan=False), end="")
            opening = ", "
    finally:
        if opening != "[":
            print("]")
    if opening == "[":
        print("[]")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if 0 < abs(value) <= 1 else f"{value:g}"
    if isinstance(value, list):
        rest = len(value) - _LONGEST_LIST
        return ", ".join(map(_cell, value[:_LONGEST_LIST])) + f" and {rest:,} more" * (rest > 0)
    return "-" if value is None else str(value)


def _table(name: str, rows: dict[str, dict[str, Any]]) -> Table:
    table, first = Table(box=box.SIMPLE_HEAD, show_edge=False), next(iter(rows.values()))
    table.add_column(name.replace("_", " "), overflow="fold")
    for column, value in first.items():
        table.add_column(
            column, justify="left" if isinstance(value, str) else "right", overflow="fold"
        )
    for label, row in rows.items():
        table.add_row(label, *map(_cell, row.values()))
    return table


def print_report(report: dict[str, Any], *, as_json: bool) -> None:
    """Plain values come first, then a table for each dict of rows."""
    if as_json:
        print_json(report)
        return
    console = Console(markup=False, emoji=False, highlight=False)
    figures = Table.grid(padding=(0, 2))
    for name, value in report.items():
        if not isinstance(value, dict):
            figures.add_row(name, _cell(value))
    console.print(figures)
    for name, rows in report.items():
        if isinstance(rows, dict) and rows:
            console.print()
            console.print(_table(name, rows))


def print_prediction(result: dict[str, Any]) -> None:
    """The image's name, and below it a line for each item that was found."""
    print(printable(result["image"]) + (f", frame {result['frame']}" if "frame" in result else ""))
    for name, value in result.items():
        if isinstance(value, list):
            for item in value or [{name: f"no {name}"}]:
                print("  " + "  ".join(printable(_cell(item[key])) for key in reversed(item)))
        elif name not in ("image", "frame"):
            print(f"  {name}: {_cell(value)}")


def raise_failures(failures: list[UserError]) -> None:
    """Reports the inputs that a command passed over, and so makes it fail."""
    for failure in failures[:-1]:
        say(f"error: {failure}")
    if failures:
        raise failures[-1]
