"""Protecting a run from a second process, from a full disk and from being stopped mid-step."""

import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from jaxvision.data.io.outputs import make_folder
from jaxvision.errors import UserError
from jaxvision.training.distributed import is_first, is_same_everywhere, on_first

_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def _explaining_a_full_disk(run: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise UserError(
            f"{run}: cannot write: {error.strerror}; earlier checkpoints are untouched; "
            "make room, and the same command resumes"
        ) from error


@contextmanager
def _holding_the_lock(run: Path) -> Iterator[None]:
    lock = filelock.FileLock(run.absolute() / _LOCK, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{run}: another process is training in this folder") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """Makes the run folder and keeps other commands from training in it. May be nested."""
    make_folder(run)
    with _explaining_a_full_disk(run), ExitStack() as stack:
        if is_first():
            stack.enter_context(_holding_the_lock(run))
        yield


@contextmanager
def locked_together(run: Path) -> Iterator[None]:
    """Locks a run for all of its processes, which must all call it. If one is refused, all are."""
    with _explaining_a_full_disk(run), ExitStack() as stack:
        on_first(lambda: stack.enter_context(locked(run)))
        make_folder(run)
        if not is_same_everywhere((run / _LOCK).exists()):
            raise UserError(f"{run}: the processes do not share this folder; choose one they do")
        yield


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into an event, so that the caller can save before it stops."""
    requested = threading.Event()

    def request(number: int, frame: object) -> None:
        requested.set()
        if number == signal.SIGINT:
            signal.signal(number, before[signal.SIGINT])
            # Not `say`, which the signal may have come in the middle of.
            os.write(2, b"\nStopping to save. Press Ctrl-C again to quit at once.\n")

    in_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, request) for number in signals}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
