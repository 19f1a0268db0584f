"""Reading text, JSON, XML and YAML files within the limits, with a UserError for what is wrong."""

import codecs
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import msgspec
import yaml

from jaxvision.data.io import limits
from jaxvision.data.io.limits import check_file_size
from jaxvision.errors import UserError

Result = TypeVar("Result")

_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def read_with(path: str | os.PathLike, read: Callable[[int], Result]) -> Result:
    """`read` gets a descriptor, as a file object takes as long to make as a small file to read."""
    try:
        descriptor = os.open(path, _READ_ONLY)
        try:
            return read(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_start(path: str | os.PathLike, size: int = 4096) -> bytes:
    """Enough to tell what a file is."""
    return read_with(path, lambda descriptor: os.read(descriptor, size))


def read_bytes(path: str | os.PathLike) -> bytes:
    """A whole file or pipe, if it is within the limit for its kind."""

    def whole(descriptor: int) -> bytes:
        check_file_size(path, size := os.fstat(descriptor).st_size)
        return b"".join(iter(partial(os.read, descriptor, size or 1 << 16), b""))

    return read_with(path, whole)


File = str | Path


def as_text(data: bytes, file: object) -> str:
    try:
        return data.removeprefix(BOM_UTF8).decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise UserError(f"{file}: byte {error.start}: not UTF-8 text; save it as UTF-8") from None


def read_text(path: File) -> str:
    return as_text(read_bytes(path), path)


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that hold anything, stripped, with their numbers."""
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return [(number, line) for number, line in lines if line]


def read_lines(path: File) -> list[tuple[int, str]]:
    return numbered_lines(read_text(path))


Document = TypeVar("Document")


def read_json(path: Path, kind: type[Document]) -> Document:
    """Decodes just the fields of `kind`, which skips the masks that make COCO files large."""
    data = read_bytes(path)
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    try:
        return msgspec.json.decode(memoryview(data)[start:], type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        as_text(data, path)  # Another encoding is the better explanation, if it is one.
        raise UserError(f"{path}: {error}") from None


def read_xml(path: File) -> ElementTree.Element:
    data = read_bytes(path)
    # Only these declarations make XML expand. In UTF-16 there are zeros between their letters.
    if b"!" in data and re.search(rb"<!(ENTITY|ATTLIST)", data.replace(b"\0", b"")):
        raise UserError(f"{path}: it declares entities or attributes, which label files may not")
    try:
        return ElementTree.fromstring(data)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path}: not valid XML: {error}") from None


def _refuse_expansion(document: Any, path: Path) -> None:
    """Aliases share one object, so a few lines can stand for gigabytes of text."""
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
    """Lists, dicts and text. Every value stays text: a class may be called `no` or `010`."""
    try:
        document = yaml.load(read_text(path), yaml.BaseLoader) or ""
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{path}: not valid YAML: {cause}") from None
    except RecursionError:
        raise UserError(f"{path}: not valid YAML: it is nested too deeply") from None
    _refuse_expansion(document, path)
    return document
