"""The bytes of a file, with a UserError if it cannot be read."""

import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from jaxvision.data.limits import check_file_size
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
