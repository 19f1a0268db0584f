"""The bytes of a file, with a UserError if it cannot be read."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager

from jaxvision.data.limits import check_file_size
from jaxvision.errors import UserError

_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_SMALL = 16_384


@contextmanager
def opened(path: str | os.PathLike) -> Iterator[io.FileIO]:
    try:
        with io.FileIO(path) as file:
            yield file
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_start(path: str | os.PathLike, size: int = 4096) -> bytes:
    """Enough to tell what a file is. A file object would take as long again to make."""
    try:
        descriptor, start = os.open(path, _READ_ONLY), b""
        try:
            while len(start) < size and (more := os.read(descriptor, size - len(start))):
                start += more
            return start
        finally:
            os.close(descriptor)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_bytes(path: str | os.PathLike) -> bytes:
    """A whole file, if it is within the limit for its kind."""
    if len(start := read_start(path, _SMALL)) < _SMALL:
        return start
    with opened(path) as file:
        check_file_size(path, os.fstat(file.fileno()).st_size)
        return file.read()
