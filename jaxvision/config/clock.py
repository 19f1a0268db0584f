"""The wall time that a command has used."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self) -> None:
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @contextmanager
    def paused(self, when: bool = True) -> Iterator[None]:
        """For a first download, which does not count toward `--seconds`."""
        before = time.monotonic()
        yield
        if when:
            self._started += time.monotonic() - before
