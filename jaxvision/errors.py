"""The one exception for a user's mistake."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake in what the user gave: one line with the file, the place in it and the cause."""


@contextmanager
def concerning(subject: object) -> Iterator[None]:
    """Puts a file's name, or another subject, before the message of any UserError inside."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{subject}: {error}") from None
