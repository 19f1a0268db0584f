"""The `jaxvision` program."""

import atexit
import ctypes
import gc
import platform
import sys

from jaxvision.cli import main

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def _keep_freed_memory() -> None:
    """Tells glibc to keep each step's working memory. Faulting it in costs up to a fifth."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in {_TRIM_THRESHOLD: 2**30, _MMAP_MAX: 0, _ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(setting, value)


def _set_up_for_training() -> None:
    """Changes settings of the whole process, which the program may and the library may not."""
    from absl import logging as absl_logging

    _keep_freed_memory()
    # tensorboardX would load an installed PyTorch for one annotation: 1.5 s and 0.5 GB.
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    # Orbax logs a failed save from each of its threads, and then raises the error anyway.
    absl_logging.get_absl_logger().addFilter(lambda record: not record.exc_info)


def run() -> None:
    # Importing JAX and reading labels make millions of objects and little garbage. Searching them
    # as often as Python does, and again on the way out, takes a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main(before_training=_set_up_for_training)


if __name__ == "__main__":
    run()
