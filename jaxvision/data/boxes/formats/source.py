"""What the readers share."""

import gc
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from jaxvision.data.boxes import Dataset, Problem
from jaxvision.data.io.folders import split_named_in
from jaxvision.errors import UserError

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Source(NamedTuple):
    format: str
    splits: dict[str, Callable[[], Dataset]]
    """Each split is read only when it is asked for."""
    declares_classes: bool
    """False where the classes are just the names that turn up in the labels."""
    problems: tuple[Problem, ...] = ()
    """Those of the whole source, and not of one split."""


@contextmanager
def without_collection() -> Iterator[None]:
    """Labels are many objects and no garbage, which the collector would search again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def lazily(
    read: Callable[[Any], Dataset], parts: dict[str, Any]
) -> dict[str, Callable[[], Dataset]]:
    return {split: cache(partial(read, part)) for split, part in parts.items()}


def as_one_split(path: Path) -> dict[str, list[Path]]:
    """An annotation file that is named by itself."""
    return {split_named_in(path.name) or "train": [path]}


def class_name(written: str) -> str:
    """One spelling for names that look the same, with no control character left in it."""
    return " ".join(_CONTROL_CHARACTER.sub(" ", unicodedata.normalize("NFC", written)).split())


def parse_number(text: Any, where: str, what: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    if text is None or not (text := str(text).strip()):
        raise UserError(f"{where}: {what} is missing")
    raise UserError(f"{where}: {what} is {text[:40]!r}, which is not a number")


@lru_cache(4096)  # Most images share their size with many.
def _size(*sides: Any) -> tuple[int, int] | None:
    height, width = (
        round(parse_number(side, "", f"the {name}")) if side and str(side).strip() else 0
        for side, name in zip(sides, ("height", "width"), strict=True)
    )
    if max(height, width) > 1e9:
        raise UserError(f": no image measures {width:g} x {height:g}")
    return (height, width) if height > 0 and width > 0 else None


def stated_size(height: Any, width: Any, where: str) -> tuple[int, int] | None:
    """The image's size as its labels give it, in numbers or text. None if it is 0 or left out."""
    try:
        return _size(height, width)
    except UserError as error:
        raise UserError(f"{where}{error}") from None
