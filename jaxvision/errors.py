"""The one exception for a user's mistake."""


class UserError(ValueError):
    """A mistake in what the user gave: one line with the file, the place in it and the cause."""
