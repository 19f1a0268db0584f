"""The `jaxvision` program."""

import atexit
import gc

from jaxvision.cli import main


def run() -> None:
    # Importing JAX and reading labels make millions of objects and little garbage. Searching them
    # as often as Python does, and again on the way out, takes a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
