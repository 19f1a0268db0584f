"""The one exception for a user's mistake, and the other failures that a user can mend."""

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


OUT_OF_MEMORY = (
    "the device ran out of memory; use smaller images or a smaller --batch-size, or end other "
    "programs that use it"
)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, ValueError | RuntimeError) and "RESOURCE_EXHAUSTED" in str(error)
