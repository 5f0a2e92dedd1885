"""One run while it is worked on."""

import threading
from typing import NamedTuple

from agent.loop.job import Interrupted, Job
from agent.prompts import Prompts
from agent.store.records import Asked, Attempt, Run, State, Transcript
from sandbox.brief import Brief
from sandbox.judges import Judges


class Ending(NamedTuple):
    state: State
    reason: str


class Work:
    """Keeps the run's transcript in step with the store. Threads may share it."""

    def __init__(self, job: Job, transcript: Transcript) -> None:
        self.job = job
        self.transcript = transcript
        self.prompts = Prompts(transcript.run)
        self._saving = threading.Lock()
        self._preparing = threading.Lock()
        self._uses_judges = False
        self._brief: Brief | None = None

    @property
    def run(self) -> Run:
        return self.transcript.run

    def save(self, *parts: Run | Asked) -> None:
        with self._saving:
            self.job.store.save(*parts)
            for part in parts:
                self.transcript = self.transcript.holding(part)

    def save_measured(self, *attempts: Attempt) -> None:
        """What was measured while everything was being killed says nothing of the candidate."""
        if self.job.interrupted.is_set():
            raise Interrupted
        self.save(*attempts)

    def note(self, text: str) -> None:
        self.job.progress.note(self.run, text)

    def doing(self, activity: str) -> None:
        if self.job.interrupted.is_set():
            raise Interrupted
        self.job.progress.doing(self.transcript, activity)

    @property
    def judges(self) -> Judges:
        self.prepare()
        return self.job.judges

    @property
    def is_prepared(self) -> bool:
        return self._brief is not None

    def prepare(self) -> Brief:
        """Vets and measures the problem on this machine, once."""
        with self._preparing:
            if self._brief is None:
                self.doing("measuring the reference")
                self._uses_judges = True
                self._brief = self.job.judges.brief(self.run.problem, self.run.settings)
                self._announce(self._brief)
                self.save(self.run.but(brief=self._brief))
            return self._brief

    def release(self) -> None:
        if self._uses_judges:
            self.job.judges.release(self.run.problem, self.run.settings)

    def _announce(self, brief: Brief) -> None:
        for flaw in brief.flaws:
            self.note(f"warning: {flaw.text.rstrip('.')}. Its speedups stay out of all scores.")
        here = brief.environment.device
        if self.run.brief and (before := self.run.brief.environment.device) != here:
            self.note(
                f"this run was on {before} and is now on {here}:"
                " times are not comparable, and attempts rank by speedup"
            )
