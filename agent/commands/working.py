"""Sets up what a job needs, and drives its runs."""

import os
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agent.answerers.chat import ChatAnswerer
from agent.answerers.exchange import Answerer
from agent.commands.judge_options import Flags
from agent.commands.model_options import REPLY_TIMEOUT_S
from agent.display.progress import Display
from agent.errors import Exit
from agent.loop.batches import Batches, collect
from agent.loop.drive import drive
from agent.loop.job import DEFAULT_JOBS, Job
from agent.loop.work import Work
from agent.plural import counted
from agent.store.records import Run, Transcript
from agent.store.store import Store
from sandbox.judges import Judges
from sandbox.pool.machine import Machine
from sandbox.pool.pool import Pool
from sandbox.pool.site import Capacity, Site

# A script goes on resuming while it sees 4, so waiting outranks a bad problem.
GRAVEST_FIRST = (
    Exit.INTERRUPTED,
    Exit.FAILURE,
    Exit.WAITING,
    Exit.BAD_INPUT,
    Exit.UNVERIFIED,
    Exit.VERIFIED,
)


@dataclass(frozen=True)
class Outcome:
    store: Store
    run_ids: Sequence[str]
    status: Exit

    @property
    def transcripts(self) -> Iterator[Transcript]:
        return map(self.store.transcript, self.run_ids)


def gravest(statuses: Iterable[Exit]) -> Exit:
    return min(statuses, key=GRAVEST_FIRST.index, default=Exit.VERIFIED)


def local_judges(flags: Flags) -> AbstractContextManager[Judges]:
    from sandbox.local import LocalJudges

    isolate = not flags.get("no_isolation")
    return LocalJudges(isolate=isolate, allow_read=flags.get("allow_read", ()))


@contextmanager
def open_judges(flags: Flags, note: Callable[[str], None] = lambda _: None) -> Iterator[Pool]:
    """On this machine's devices, or with `--ray` on a cluster's."""
    with ExitStack() as stack:
        site: Site
        if flags.get("ray"):
            from sandbox.pool.cluster import Cluster

            isolate, readable = not flags.get("no_isolation"), flags.get("allow_read", ())
            site = stack.enter_context(closing(Cluster(flags["ray"], isolate, readable)))
        else:
            site = Machine(stack.enter_context(local_judges(flags)))
        yield stack.enter_context(closing(Pool(site, note)))


def work_on(store: Store, transcripts: Iterable[Transcript], flags: Flags) -> Outcome:
    """Stores the transcripts, and takes their runs as far as they can go.

    `flags` are the command's own. Those of `sandbox_options` count, and `--results`.
    """
    locked = [each for each in transcripts if store.lock(each.run.id)]
    runs = [each.run for each in locked]
    # In one transaction, so that a kill never leaves half a job.
    store.save(*(part for each in locked for part in each.parts))
    run_ids = [run.id for run in runs]
    with open_job(store, runs, flags) as job:
        try:
            works = (Work(job, store.transcript(run_id)) for run_id in run_ids)
            collect(job, works, flags.get("results", ()))
            status = gravest(drive(job, run_ids))
        except KeyboardInterrupt:
            command = resume_command(store, flags)
            job.progress.note(None, f"Interrupted. `{command}` goes on from here.")
            status = Exit.INTERRUPTED
    return Outcome(store, run_ids, status)


@contextmanager
def open_job(
    store: Store, runs: Sequence[Run], flags: Flags, then: str | None = None
) -> Iterator[Job]:
    """When it ends, the requests that were left for a batch are written."""
    with ExitStack() as stack:
        display = stack.enter_context(Display(runs))
        batches = Batches(store.path)
        chat = ChatAnswerer(
            deadline_s=flags.get("reply_timeout", REPLY_TIMEOUT_S),
            private_url=flags.get("base_url"),
            on_wait=lambda _, why: display.note(None, why),
        )

        def answerer_for(run: Run) -> Answerer:
            return batches.answerer_for(run) if run.batch else chat

        judges = stack.enter_context(open_judges(flags, lambda text: display.note(None, text)))
        stack.enter_context(chat)
        capacity = max(map(judges.capacity, {run.settings for run in runs}), default=Capacity())
        job = Job(store, judges, answerer_for, display, flags.get("jobs", DEFAULT_JOBS), capacity)
        limits = [run.budget.max_time_s for run in runs if run.budget.max_time_s]
        if limits and len(limits) == len(runs):
            timer = threading.Timer(min(max(limits), threading.TIMEOUT_MAX), chat.cancel)
            stack.callback(timer.cancel)
            timer.start()
        yield job
        # Part of a round would be taken for all of it.
        for path, count in [] if job.interrupted.is_set() else batches.write():
            display.note(
                None,
                f"Wrote {counted(count, 'request')} to {path}. Put the results in that"
                f" folder as a .jsonl file, then run `{then or resume_command(store, flags)}`.",
            )


def check_server(runs: Iterable[Run], flags: Flags) -> None:
    """A missing key is found before any problem is prepared."""
    for run in runs:
        if run.kind == "solve" and run.author and not run.batch and run.state != "finished":
            ChatAnswerer(private_url=flags.get("base_url")).check(run.author)


def resume_command(store: Store, flags: Flags) -> str:
    usual = Path(os.environ.get("AGENT_DB") or "runs/runs.db")
    database = ["--db", str(store.path)] if store.path != usual else []
    cluster = ["--ray", flags["ray"]] if flags.get("ray") else []
    return shlex.join(["agent", "resume", *database, *cluster])
