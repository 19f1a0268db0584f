"""Reading text, JSON, XML and YAML files within the limits, with a UserError for what is wrong."""

import locale
import math
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
import yaml

from jaxvision.data.io import limits
from jaxvision.data.io.limits import check_file_size
from jaxvision.errors import UserError

type File = str | Path

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")

_NO_WESTERN_WORD = re.compile(rb"[\x80-\xff]{3}")


def read_bytes(path: File, size: int = -1) -> bytes:
    """Reads `size` bytes, or else a whole file or pipe that is within the limit for its kind."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slow to make)
            if size < 0:
                check_file_size(path, os.fstat(file.fileno()).st_size)
            return file.read(size)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_start(path: File, size: int = 4096) -> bytes:
    """Reads enough to tell what a text file is. Its ASCII comes out the same in any encoding."""
    return read_bytes(path, size).lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"")


def _decoded(data: bytes, file: object, declared: Sequence[str] = ()) -> str:
    """Tries a byte-order mark, UTF-8, the system's encoding and Windows-1252, in that order."""
    from bs4 import UnicodeDammit  # Slow to import, and most label files are ASCII.

    order = ["utf-8", locale.getencoding(), "windows-1252"]
    text = UnicodeDammit(data, list(declared), user_encodings=order)
    # Nearly all bytes are valid Windows-1252, so another script would pass as nonsense.
    odd = _NO_WESTERN_WORD.search(data) if text.original_encoding == order[-1] else None
    if odd or text.original_encoding not in [*order, *declared, text.detector.sniffed_encoding]:
        raise UserError(f"{file}: its encoding is unclear; save it as UTF-8")
    return text.unicode_markup or ""


def as_text(data: bytes, file: object) -> str:
    text = data.decode() if data.isascii() else _decoded(data, file)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: File) -> str:
    return as_text(read_bytes(path), path)


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """Returns the lines that hold anything, stripped, with their numbers."""
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return [(number, line) for number, line in lines if line]


def read_lines(path: File) -> list[tuple[int, str]]:
    return numbered_lines(read_text(path))


def read_json[Document](path: File, kind: type[Document]) -> Document:
    """Decodes just the fields of `kind`, which skips the masks that make COCO files large."""
    data = read_bytes(path)
    text = data if data.isascii() else _decoded(data, path)
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except RecursionError:
        raise UserError(f"{path}: it is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise UserError(f"{path}: {error}") from None


def read_xml(path: File) -> ElementTree.Element:
    data = read_bytes(path)
    # Only these declarations make XML expand. In UTF-16 there are zeros between their letters.
    if b"!" in data and re.search(rb"<!(ENTITY|ATTLIST)", data.replace(b"\0", b"")):
        raise UserError(f"{path}: it declares entities or attributes, which label files may not")
    declared = re.findall(r"^<\?xml[^>]*encoding=.([\w-]+)", data[:200].decode("latin-1").lower())
    text = data.decode() if data.isascii() else _decoded(data, path, declared)
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"{path}: not valid XML: {error}") from None


def _refuse_expansion(document: Any, path: Path) -> None:
    """Refuses a document whose aliases, written out, would pass the limit."""
    waiting, room = [document], limits.MAX_YAML_CHARACTERS
    while waiting and room >= 0:
        item = waiting.pop()
        room -= len(item)
        if not isinstance(item, str):
            waiting += [*item, *item.values()] if isinstance(item, dict) else item
    if room < 0:
        limit = f"{limits.MAX_YAML_CHARACTERS:,} characters"
        raise UserError(f"{path}: its aliases expand beyond the limit of {limit}")


def read_yaml(path: Path) -> Any:
    """Reads lists, dicts and text. Values stay text, as a class may be called `no` or `010`."""
    try:
        document = yaml.load(read_text(path), yaml.BaseLoader) or ""
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{path}: not valid YAML: {cause}") from None
    except RecursionError:
        raise UserError(f"{path}: not valid YAML: it is nested too deeply") from None
    _refuse_expansion(document, path)
    return document


def class_name(written: str) -> str:
    """Gives names that look the same one spelling, without control characters."""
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
