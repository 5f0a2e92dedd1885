"""Drives many runs at once. One that fails does not stop the rest."""

import os
from collections.abc import Sequence

from agent.errors import Exit, explain
from agent.loop.job import Job
from agent.loop.rounds import advance
from agent.loop.threads import gather
from agent.loop.work import Ending, Work
from agent.ranking import standing
from sandbox.errors import ProblemError


def drive(job: Job, run_ids: Sequence[str]) -> list[Exit]:
    """The caller holds the runs' locks. Gives each run's exit status."""
    try:
        return gather(lambda run_id: _drive_one(job, run_id), run_ids, job.runs_at_once)
    except KeyboardInterrupt:
        job.interrupted.set()
        job.store.stop(run_ids, "interrupted")
        raise


def status_of(work: Work) -> Exit:
    if work.run.state == "waiting":
        return Exit.WAITING
    return Exit.UNVERIFIED if work.run.best is None else Exit.VERIFIED


def _drive_one(job: Job, run_id: str) -> Exit:
    work = Work(job, job.store.transcript(run_id))
    failure = None
    if work.run.state != "finished":
        work.save(work.run.but(state="running", reason=""))
        try:
            ending = advance(work)
        except Exception as error:
            if job.interrupted.is_set() or os.environ.get("AGENT_DEBUG"):
                raise
            failure, message = explain(error)
            ending = Ending("failed" if isinstance(error, ProblemError) else "stopped", message)
        finally:
            work.release()
        champion = standing(work.transcript).champion
        best = champion.number if champion else None
        work.save(work.run.but(state=ending.state, reason=ending.reason, best=best))
    job.progress.ended(work.transcript)
    return failure or status_of(work)
