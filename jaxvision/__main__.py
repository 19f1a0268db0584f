"""The `jaxvision` program."""

import atexit
import ctypes
import gc
import platform
import sys

from jaxvision.cli import main

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def _keep_freed_memory() -> None:
    """glibc would hand each step's working memory back, and faulting it in costs up to a fifth."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in {_TRIM_THRESHOLD: 2**30, _MMAP_MAX: 0, _ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(setting, value)


def run() -> None:
    # Importing JAX and reading labels make millions of objects and little garbage. Searching them
    # as often as Python does, and again on the way out, takes a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] == ["train"]:
        _keep_freed_memory()
    main()


if __name__ == "__main__":
    run()
