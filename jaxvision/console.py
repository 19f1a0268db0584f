"""Messages and progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")

# File and class names pass through here, so nothing is read as markup.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    stderr.print(message, soft_wrap=True)


def progress_bar() -> progress.Progress:
    """A bar that shows on a terminal only. Its tasks need a `status` field."""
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
        disable=not stderr.is_terminal,
    )


def track(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    with progress_bar() as bar:
        yield from bar.track(
            items, total, task_id=bar.add_task(description, total=total, status="")
        )
