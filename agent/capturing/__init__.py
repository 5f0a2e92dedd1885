"""A live module in, a problem file out. Unlike the rest of `agent`, this runs the user's code."""

from agent.errors import InputError


class CaptureError(InputError, ValueError):
    """The module or a call cannot be written as a problem. The message says what to do."""

    def __init__(self, message: str, source: str | None = None) -> None:
        super().__init__(message)
        self.source = source
        """The problem file that failed its check, if it got so far."""
