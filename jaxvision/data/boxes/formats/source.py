"""What the readers share."""

import math
import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Any

from jaxvision.data.io.folders import split_named_in
from jaxvision.errors import UserError

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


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
