"""What the agent's process and a judge say to each other. Neither end needs torch to read it."""

from typing import Literal

from sandbox.confine.policy import Policy
from sandbox.problem import Problem
from sandbox.record import Record
from sandbox.settings import Settings
from sandbox.verdict import Finding, Instrument, Variation


class Appointment(Record):
    """A judge's first message, which it answers with a brief."""

    problem: Problem
    settings: Settings
    policy: Policy
    cache: str
    locks: str
    avoid: tuple[str, ...] = ()


class Connect(Record):
    """Carries a socket, on which one request follows."""


class JudgeRequest(Record):
    code: str
    stock_build: bool


class RematchRequest(Record):
    champion: str
    challenger: str


class VaryRequest(Record):
    code: str


class ExamineRequest(Record):
    code: str
    instrument: Instrument


class Findings(Record):
    findings: tuple[Finding, ...]


class Variations(Record):
    variations: tuple[Variation, ...]


class Trouble(Record):
    cause: Literal["problem", "machine", "spoiled"]
    text: str
    """For `spoiled`, what the next judge should avoid."""
