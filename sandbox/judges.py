"""The seam between the loop and wherever candidates are judged."""

from typing import Protocol

from sandbox.brief import Brief
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.verdict import Finding, Instrument, Rematch, Variation, Verdict


class Judges(Protocol):
    """Every method blocks, and may be called from many threads at once.

    They raise `ProblemError` or `MachineError`. A candidate's failure is never an exception.
    """

    def brief(self, problem: Problem, settings: Settings) -> Brief:
        """Vets and measures the problem, and checks that this machine can build for it."""

    def judge(
        self, problem: Problem, settings: Settings, code: str, *, stock_build: bool = False
    ) -> Verdict:
        """Builds, checks and times the `ModelNew` in `code`."""

    def rematch(
        self, problem: Problem, settings: Settings, champion: str, challenger: str
    ) -> Rematch:
        """Times two right candidates afresh, interleaved."""

    def vary(self, problem: Problem, settings: Settings, code: str) -> tuple[Variation, ...]:
        """Tries a right candidate at other sizes and in the other mode."""

    def examine(
        self, problem: Problem, settings: Settings, code: str, instrument: Instrument
    ) -> tuple[Finding, ...]:
        """Runs a candidate under one of NVIDIA's tools. Empty where that tool cannot work."""

    def release(self, problem: Problem, settings: Settings) -> None:
        """Frees what is kept for the problem. A later call prepares it again."""
