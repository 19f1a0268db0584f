"""Messages and progress bars, on standard error."""

import re
from collections.abc import Iterable
from contextvars import ContextVar

from rich import progress
from rich.console import Console

# File and class names pass through here, so nothing is read as markup.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)
quiet = ContextVar("quiet", default=False)
"""Set while a process trains beside another that does the printing."""


def printable(name: str) -> str:
    """Escapes control characters, and the bytes of a file name that are no UTF-8."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda c: ascii(c[0])[1:-1], name)


def say(message: str) -> None:
    if not quiet.get():
        stderr.print("\n".join(map(printable, message.split("\n"))), soft_wrap=True)


def progress_bar() -> progress.Progress:
    """Makes a bar that shows on a terminal only. Its tasks need a `status` field."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
        progress.TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=quiet.get() or not stderr.is_terminal,
    )


def track[Item](items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    with progress_bar() as bar:
        yield from bar.track(
            items, total, task_id=bar.add_task(description, total=total, status="")
        )
