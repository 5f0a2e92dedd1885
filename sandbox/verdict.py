"""What the judge says of a candidate."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import model_validator

from sandbox.brief import Environment
from sandbox.record import Record

Instrument = Literal["counters", "sanitizer"]
"""Nsight Compute, or compute-sanitizer."""
VariationName = Literal["other_batch", "odd_sizes", "other_mode"]
VariationOutcome = Literal["holds", "falls_back", "refuses", "crashes", "wrong", "not_tried"]


class Status(StrEnum):
    OK = "ok"
    NO_KERNEL = "no_kernel"
    MISMATCH = "mismatch"
    VIOLATION = "violation"
    COMPILE_ERROR = "compile_error"
    RUNTIME_ERROR = "runtime_error"
    TIMEOUT = "timeout"
    NO_CODE = "no_code"

    @property
    def is_right(self) -> bool:
        return self in (Status.OK, Status.NO_KERNEL)


class Finding(Record):
    """One measured fact about an attempt."""

    kind: str
    text: str


class Diagnostic(Record):
    """One compiler error."""

    message: str
    line: int | None = None
    """In the candidate's own file."""
    source: str | None = None
    """The text of that line."""


class TrialResult(Record):
    """Errors are relative to the size of the output, from the call nearest its allowance."""

    name: str
    outcome: Literal["passed", "failed", "skipped"]
    max_error: float | None = None
    max_allowed: float | None = None
    l2_error: float | None = None
    l2_allowed: float | None = None
    text: str = ""
    """How it failed, or why it was skipped."""


class KernelTime(Record):
    """One kernel's part in one forward pass."""

    name: str
    time_ms: float
    launches: int
    own: bool


class Variation(Record):
    """How a right candidate behaves at another size, or in the other mode."""

    name: VariationName
    outcome: VariationOutcome
    text: str = ""


class SizeResult(Record):
    """A right candidate at one of several sizes."""

    size: str
    falls_back: bool
    """PyTorch did all the work there."""
    time_ms: float
    speedup: float
    baseline: str


class Verdict(Record):
    status: Status
    summary: str
    """One line."""
    detail: str = ""
    """A traceback, the pattern of a mismatch, or the compiler's output."""
    diagnostics: tuple[Diagnostic, ...] = ()
    trials: tuple[TrialResult, ...] = ()
    kernelbench_pass: bool = False

    time_ms: float | None = None
    time_ci_ms: tuple[float, float] | None = None
    """The 95% confidence interval of the median."""
    speedup: float | None = None
    baseline: str | None = None
    baselines_ms: dict[str, float] = {}
    sizes: tuple[SizeResult, ...] = ()
    """Where there are several, the times and the speedup above are geometric means."""
    peak_memory_bytes: int | None = None
    kernels: tuple[KernelTime, ...] = ()
    findings: tuple[Finding, ...] = ()
    variations: tuple[Variation, ...] = ()

    build: Literal["fast", "stock"] | None = None
    """None where nothing went through `load_inline`."""
    build_s: float | None = None
    """Wall time from source to loaded module."""
    output: str = ""
    """The head and tail of what the candidate printed."""
    isolation: str | None = None
    environment: Environment | None = None

    @model_validator(mode="after")
    def _only_right_answers_are_timed(self) -> Self:
        if self.status.is_right != (self.time_ms is not None and self.speedup is not None):
            raise ValueError("a verdict has a time and a speedup if, and only if, it is right")
        return self


class Rematch(Record):
    """A fresh timing of two right candidates, call by call in turn."""

    champion_ms: float | None
    challenger_ms: float | None
    """None for one that failed this time."""
    gain_ci: tuple[float, float] | None = None
    """The 95% confidence interval of the champion's time over the challenger's."""
    challenger_wins: bool
    text: str
