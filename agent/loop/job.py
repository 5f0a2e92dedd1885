"""What the runs of one command share."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from agent.answerers.exchange import Answerer
from agent.store.records import Attempt, Run, Transcript
from agent.store.store import Store
from sandbox.pool.pool import Pool
from sandbox.pool.site import Capacity

DEFAULT_JOBS = 8


class Progress(Protocol):
    """Is told what happens, from many threads at once."""

    def note(self, run: Run | None, text: str) -> None: ...

    def doing(self, transcript: Transcript, activity: str) -> None: ...

    def judged(self, transcript: Transcript, attempt: Attempt) -> None: ...

    def ended(self, transcript: Transcript) -> None: ...


class Interrupted(Exception):
    """Ends a thread that outlived Ctrl-C."""


@dataclass
class Job:
    store: Store
    judges: Pool
    answerer_for: Callable[[Run], Answerer]
    progress: Progress
    jobs: int = DEFAULT_JOBS
    """The most model calls at once."""
    capacity: Capacity = field(default_factory=Capacity)
    started: float = field(default_factory=time.monotonic)
    interrupted: threading.Event = field(default_factory=threading.Event)
    failure: Exception | None = None
    """Once the service has failed for good, or a reply could not be stored, no run asks again."""

    def __post_init__(self) -> None:
        self.judging_slots = max(2, self.capacity.cores)
        self.asking = threading.BoundedSemaphore(self.jobs)
        self.judging = threading.BoundedSemaphore(self.judging_slots)

    @property
    def runs_at_once(self) -> int:
        """Enough to keep the model and every device busy. Each holds some of a device's memory."""
        return max(1, self.jobs // 2, self.capacity.devices)
