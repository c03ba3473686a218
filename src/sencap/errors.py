"""The error that users can fix."""


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names it and the cause."""
