"""Where a pool finds its devices."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from sandbox.problem import Problem
from sandbox.settings import Settings


class Capacity(NamedTuple):
    devices: int = 1
    cores: int = 1


class Station(Protocol):
    """One device, with judges for it."""

    @property
    def name(self) -> str: ...

    def call(
        self, method: str, problem: Problem, settings: Settings, *args: object, **options: object
    ) -> Any:
        """Calls that method of `Judges`. A station that is lost raises `MachineError`."""


class Site(Protocol):
    def stations(self, settings: Settings) -> Sequence[Station]:
        """Those that can take a new problem now. With none, it raises `MachineError`."""

    def capacity(self, settings: Settings) -> Capacity:
        """The most that there may be. Asking takes none of it."""
