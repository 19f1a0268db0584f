"""Protecting a run from a second process and from being stopped mid-step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from jaxvision.data.pictures import make_folder
from jaxvision.errors import UserError


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """Makes the run folder and keeps other processes from training in it. May be nested."""
    make_folder(run)
    lock = filelock.FileLock(run.absolute() / ".lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{run}: another process is training in this folder") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into an event, so that the caller can save before it stops."""
    requested = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, lambda *_: requested.set()) for number in signals}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
