"""One line of the doctor's report."""

from collections.abc import Callable
from typing import Literal

from agent.answerers.exchange import ServiceError
from agent.errors import InputError
from sandbox.errors import MachineError
from sandbox.record import Record

State = Literal["ok", "note", "failed"]
"""`note` is for what is missing or doubtful, but does not stop `agent solve`."""


class Check(Record):
    name: str
    state: State
    text: str
    """What was found, and for anything but `ok` what to do about it."""


class Caveat(Exception):
    """Something that the user should know, and can work without."""


def attempt(name: str, look: Callable[[], str], *, needed: bool = True) -> Check:
    """`look` says what it found, or raises the same error that a run would meet."""
    try:
        return Check(name=name, state="ok", text=look())
    except Caveat as caveat:
        return Check(name=name, state="note", text=str(caveat))
    except (InputError, MachineError, ServiceError, OSError) as error:
        return Check(name=name, state="failed" if needed else "note", text=str(error))
