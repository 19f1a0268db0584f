"""What the readers share."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from jaxvision.data.dataset import Dataset
from jaxvision.errors import UserError


class Source(NamedTuple):
    format: str
    splits: dict[str, Callable[[], Dataset]]
    """Each split is read only when it is asked for."""
    declares_classes: bool
    """False where the classes are just the names that turn up in the labels."""


def lazily(
    read: Callable[[Any], Dataset], parts: dict[str, Any]
) -> dict[str, Callable[[], Dataset]]:
    return {split: cache(partial(read, part)) for split, part in parts.items()}


class ClassIndex(dict[str, int]):
    """Numbers class names as they turn up."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


def parse_number(text: str | None, where: str, what: str) -> float:
    if text is None or not text.strip():
        raise UserError(f"{where}: {what} is missing")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{where}: {what} is {text.strip()[:40]!r}, which is not a number")
    return value
