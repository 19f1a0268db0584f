"""The `jaxvision` program."""

import atexit
import gc
import sys

from jaxvision.cli import main


def _set_up_for_training() -> None:
    """Changes settings of the whole process, which the program may and the library may not."""
    from absl import logging as absl_logging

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
