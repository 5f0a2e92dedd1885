"""What a judge and its runner say to each other. The judge believes none of the answers."""

from typing import Any, Literal

from pydantic import Field

from sandbox.check.step import Backward
from sandbox.check.weights import Entry
from sandbox.link.mailbox import Slot
from sandbox.problem import Problem
from sandbox.record import Record
from sandbox.settings import Baseline, Mode, Settings
from sandbox.verdict import Diagnostic, KernelTime

Purpose = Literal["plain", "first", "second", "time", "profile", "witness", "counted"]
"""The second call of a trial finds `empty` tensors poisoned, and the first's output alive."""


class Load(Record):
    problem: Problem
    settings: Settings
    code: str | None
    """None runs the reference itself, as a baseline."""


class Mount(Record):
    """The mailbox's descriptor comes with it."""

    box: Literal["in", "out"]
    nbytes: int


class Construct(Record):
    instance: str
    mode: Mode
    baseline: Baseline | None = None
    """The reference at the run's precision, run that way."""
    in_half: bool = False


class SetWeights(Record):
    instance: str
    slots: dict[str, Slot]


class Inspect(Record):
    instance: str


class Forward(Record):
    instance: str
    structure: Any
    slots: tuple[Slot, ...]
    seed: int
    purpose: Purpose
    backward: Backward | None
    default_flags: bool
    is_compiled: bool
    """It is a baseline under `torch.compile`."""


class Rest(Record):
    """Give back the device memory that is not in use."""


class Done(Record):
    pass


class Inventory(Record):
    entries: tuple[Entry, ...]


class Returned(Record):
    structure: Any
    slots: tuple[Slot, ...]
    """In the outbox, if they fit."""
    on_device: bool
    contiguous: bool
    reused_output: bool
    reshaped_input: bool
    time_ms: float = Field(0, ge=0, allow_inf_nan=False)
    kernels: tuple[KernelTime, ...] = ()
    peak_memory_bytes: int | None = None
    own_work: bool | None = None
    """Whether something other than PyTorch wrote to the output. None where it cannot be seen."""
    overrun: str | None = None
    """Where it wrote out of bounds."""


class Failed(Record):
    cause: Literal["problem", "build", "no_model", "clock", "memory", "error"]
    text: str
    diagnostics: tuple[Diagnostic, ...] = ()


class Compiling(Record):
    """`torch.compile` has started or ended, and does not need the device in between."""

    started: bool
