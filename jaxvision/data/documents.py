"""JSON, XML and YAML files, within the limits, and with a UserError for whatever is wrong."""

import codecs
import re
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import msgspec
import yaml

from jaxvision.data import limits
from jaxvision.data.contents import read_bytes
from jaxvision.data.files import as_text, read_text
from jaxvision.data.listing import File
from jaxvision.errors import UserError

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
