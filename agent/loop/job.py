"""What the runs of one command share."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from agent.answerers.exchange import Answerer, ServiceError
from agent.store.records import Attempt, Run, Transcript
from agent.store.store import Store
from sandbox.judges import Judges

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
    judges: Judges
    answerer_for: Callable[[Run], Answerer]
    progress: Progress
    jobs: int = DEFAULT_JOBS
    """The most model calls at once."""
    started: float = field(default_factory=time.monotonic)
    interrupted: threading.Event = field(default_factory=threading.Event)
    service_failure: ServiceError | None = None
    """Once the service has failed for good, no run asks it again."""

    def __post_init__(self) -> None:
        self.judging_slots = max(2, os.cpu_count() or 1)
        self.asking = threading.BoundedSemaphore(self.jobs)
        self.judging = threading.BoundedSemaphore(self.judging_slots)

    @property
    def runs_at_once(self) -> int:
        """Enough to keep the model busy. Each holds its reference in the device's memory."""
        return max(1, self.jobs // 2)
