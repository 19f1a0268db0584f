"""Results on standard output: one JSON document, or tables for a person."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from jaxvision.console import printable, say
from jaxvision.errors import UserError

_LONGEST_LIST = 100
_WIDEST_MATRIX, _LABEL_ERRORS_SHOWN = 14, 5
_COMPARED = ("ap", "ap50", "ap75", "precision", "recall")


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
    if value and isinstance(value, list) and isinstance(value[0], list):
        return " ".join(f"({_cell(point)})" for point in value)
    if isinstance(value, list):
        rest = len(value) - _LONGEST_LIST
        return ", ".join(map(_cell, value[:_LONGEST_LIST])) + f" and {rest:,} more" * (rest > 0)
    return "-" if value is None else str(value)


def _table(name: str, rows: dict[str, dict[str, Any]]) -> Table:
    table, first = Table(box=box.SIMPLE_HEAD, show_edge=False), next(iter(rows.values()))
    table.add_column(name.replace("_", " "), overflow="fold")
    for column, value in first.items():
        table.add_column(
            column, justify="left" if value and isinstance(value, str) else "right", overflow="fold"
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


def _confusion_rows(classes: list[str], matrix: list[list[int]]) -> dict[str, dict[str, Any]]:
    """Heads the columns with the rows' numbers, since names would not fit."""
    numbers = [*map(str, range(1, len(matrix))), "-"]
    return {
        f"{number} {printable(name)}": {
            n: count or "" for n, count in zip(numbers, row, strict=True)
        }
        for number, name, row in zip(numbers, [*classes, "background"], matrix, strict=True)
    }


def _describe_label_error(error: dict[str, Any]) -> str:
    problem = (
        f"labelled {error['label']}" if error["problem"] == "another class" else error["problem"]
    )
    where = ", ".join(f"{x:.0f}" for x in error["box"])
    return f"{error['image']}: {error['predicted']} {error['score']:.2f} at {where}: {problem}"


def print_evaluation(report: dict[str, Any], *, as_json: bool) -> None:
    """Works as `print_report`, and lays out a detector's confusion matrix and labelling errors."""
    if as_json or "confusion" not in report:
        print_report(report, as_json=as_json)
        return
    report = dict(report)
    classes, matrix, errors = map(report.pop, ("classes", "confusion", "label_errors"))
    if len(matrix) <= _WIDEST_MATRIX:
        report["true \\ predicted"] = _confusion_rows(classes, matrix)
    print_report(report, as_json=False)
    if errors:
        print("\nLikely labelling errors, the most confident first:")
    for error in errors[:_LABEL_ERRORS_SHOWN]:
        print(f"  {printable(_describe_label_error(error))}")


def _verdict(row: dict[str, Any], best: str) -> str:
    gap = row["ap_behind_interval"]
    span = f" (95% interval {gap[0]:.3f} to {gap[1]:.3f})" if gap else ""
    noise = "within noise" if row["within_noise"] else "more than noise"
    return f"{row['run']} is {row['ap_behind']:.3f} mAP behind {best}{span}, which is {noise}."


def print_comparison(rows: list[dict[str, Any]]) -> None:
    """Prints a row and a verdict for each detector, or else a column for each run."""
    if "within_noise" not in rows[0]:
        names = [key for key, value in rows[0].items() if isinstance(value, int | float)]
        table = {name: {printable(row["run"]): row.get(name) for row in rows} for name in names}
        print_report({"metric": table}, as_json=False)
        return
    table = {printable(row["run"]): {name: row[name] for name in _COMPARED} for row in rows}
    print_report(
        {"split": rows[0]["split"], "images": rows[0]["images"], "run": table}, as_json=False
    )
    best = next(row for row in rows if row["within_noise"] is None)
    print("", *(printable(_verdict(row, best["run"])) for row in rows if row is not best), sep="\n")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def with_counts(results: Iterable[dict[str, Any]], show: Callable[[str], None]) -> Iterator[dict]:
    """Passes the results on, and after a detector's last shows how many objects each class has."""
    classes, inputs = Counter[str](), Counter[str]()
    for result in results:
        if "detections" in result:
            classes.update(found["label"] for found in result["detections"])
            inputs["frame" if "frame" in result else "image"] += 1
        yield result
    if inputs:
        where = " and ".join(_count(number, noun) for noun, number in inputs.items())
        each = ", ".join(f"{number:,} {name}" for name, number in classes.most_common())
        show(printable(f"{_count(classes.total(), 'object')} in {where}{': ' * bool(each)}{each}"))


def print_predictions(results: Iterable[dict[str, Any]]) -> None:
    """Prints each result, but not a detector's for every frame of a video."""
    for result in results:
        if not {"frame", "detections"} <= result.keys():
            print_prediction(result)


def print_prediction(result: dict[str, Any]) -> None:
    """The image's name, and below it a line for each item that was found."""
    print(printable(result["image"]) + (f", frame {result['frame']}" if "frame" in result else ""))
    for name, value in result.items():
        if isinstance(value, list):
            for item in value or [{name: f"no {name}"}]:
                print("  " + "  ".join(printable(_cell(item[key])) for key in reversed(item)))
        elif name not in ("image", "frame"):
            print(f"  {name}: {_cell(value)}")


def without_failures(results: Iterable[Any], failures: list[UserError]) -> Iterator[Any]:
    """Passes the results on, and puts the errors among them into `failures`."""
    for result in results:
        if isinstance(result, UserError):
            failures.append(result)
        else:
            yield result


def raise_failures(failures: list[UserError]) -> None:
    """Reports the inputs that a command passed over, and so makes it fail."""
    for failure in failures[:-1]:
        say(f"error: {failure}")
    if failures:
        raise failures[-1]
