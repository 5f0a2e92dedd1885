"""Exit statuses, and the failures that are the agent's own."""

from enum import IntEnum


class Exit(IntEnum):
    VERIFIED = 0
    UNVERIFIED = 1
    BAD_INPUT = 2
    FAILURE = 3
    WAITING = 4
    INTERRUPTED = 130


class InputError(Exception):
    """An option or a file that the user gave cannot be used. The message says what to do."""


def explain(error: Exception) -> tuple[Exit, str]:
    """The exit status of a failure, and its message."""
    # Imported late, so that `agent --help` does not wait for pydantic.
    import sqlite3

    from agent.answerers.exchange import ServiceError
    from sandbox.errors import MachineError, ProblemError

    match error:
        case InputError() | ProblemError():
            return Exit.BAD_INPUT, str(error)
        case MachineError() | ServiceError() | OSError():
            return Exit.FAILURE, str(error)
        case sqlite3.Error():
            return Exit.FAILURE, f"The database failed: {error}. Check its file and its disk."
    return Exit.FAILURE, f"{error!r}. This is a bug in fuseloop; AGENT_DEBUG=1 shows where."
