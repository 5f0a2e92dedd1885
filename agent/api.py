"""The judge and the loop as a library. docs/api.md is its manual."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from agent.answerers.endpoint import public_url
from agent.answerers.exchange import ModelOptions
from agent.commands.judge_options import settings_from
from agent.commands.repeating import earlier_job, new_job
from agent.commands.working import check_server, open_judges, work_on
from agent.errors import Exit, InputError
from agent.extract import extract
from agent.loop.job import DEFAULT_JOBS
from agent.loop.threads import gather
from agent.problems.captured import suited
from agent.problems.load import load_problem, load_problems
from agent.prompts import Prompts
from agent.store.records import Attempt, Budget, Run, Search, Transcript
from agent.store.store import Store
from sandbox.brief import Brief
from sandbox.errors import MachineError, ProblemError
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.verdict import Status, Verdict

__all__ = [
    "Attempt",
    "Brief",
    "Budget",
    "InputError",
    "Judge",
    "MachineError",
    "ModelOptions",
    "Problem",
    "ProblemError",
    "Search",
    "Settings",
    "Status",
    "Transcript",
    "Verdict",
    "load_problem",
    "load_problems",
    "solve",
]


class Judge:
    """Judges candidates, and stores nothing. Threads may share it.

    A candidate's failure is a verdict. `ProblemError` and `MachineError` are not its fault.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        ray: str | None = None,
        allow_read: Sequence[str] = (),
        isolate: bool = True,
    ) -> None:
        """What `settings` leaves unset is as on the command line: every free GPU, or the CPU."""
        self.settings = _completed(settings, ray)
        self._stack = ExitStack()
        flags = {"ray": ray, "allow_read": allow_read, "no_isolation": not isolate}
        self._pool = self._stack.enter_context(open_judges(flags))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every process that it started."""
        self._stack.close()

    def brief(self, problem: Problem) -> Brief:
        """The problem's shapes, profile, baselines and flaws."""
        return self._pool.brief(problem, suited(self.settings, problem))

    def prompt(self, problem: Problem) -> str:
        """What `agent solve` first asks a model."""
        settings = suited(self.settings, problem)
        run = Run(kind="solve", problem=problem, settings=settings, brief=self.brief(problem))
        [message] = Prompts(run).request(Transcript(run=run), 1, None)
        return message.content

    def judge(self, problem: Problem, candidate: str) -> Verdict:
        """`candidate` is Python that defines `ModelNew`, or a model's reply that holds it."""
        found = extract(candidate, None)
        if found.code is None:
            return Verdict(status=Status.NO_CODE, summary=found.reason or "")
        return self._pool.judge(problem, suited(self.settings, problem), found.code)

    def judge_many(self, pairs: Iterable[tuple[Problem, str]]) -> list[Verdict]:
        """Side by side. The verdicts are in the order of the pairs."""
        at_once = max(2, self._pool.capacity(self.settings).cores)
        return gather(lambda pair: self.judge(*pair), list(pairs), at_once)

    def release(self, problem: Problem) -> None:
        """Frees the device memory that is kept for the problem."""
        self._pool.release(problem, suited(self.settings, problem))


def solve(
    problems: Sequence[Problem],
    model: ModelOptions | None = None,
    *,
    settings: Settings | None = None,
    search: Search | None = None,
    budget: Budget | None = None,
    reviewer: ModelOptions | None = None,
    db: str | os.PathLike[str] = "runs/runs.db",
    jobs: int = DEFAULT_JOBS,
    ray: str | None = None,
) -> list[Transcript]:
    """Runs the loop of `agent solve`. A run that did not finish has a `state` and a `reason`."""
    if jobs < 1:
        raise InputError("jobs must be 1 or more.")
    if not problems:
        return []
    settings, search = _completed(settings, ray), search or Search()
    if "draft" not in search.model_fields_set:
        search = search.but(draft=settings.protocol != "kernelbench")
    run = Run(
        kind="solve",
        problem=problems[0],
        settings=settings,
        search=search,
        author=_storable(model),
        reviewer=_storable(reviewer),
        budget=budget or Budget(),
    )
    flags = {"jobs": jobs, "ray": ray, "base_url": model and model.base_url}
    check_server([run], flags)
    job = new_job(run, problems)
    with Store(Path(db), create=True) as store:
        outcome = work_on(store, earlier_job(store, job[0].run) or job, flags)
        if outcome.status is Exit.INTERRUPTED:
            raise KeyboardInterrupt
        return list(outcome.transcripts)


def _completed(settings: Settings | None, ray: str | None) -> Settings:
    given = settings.model_dump(exclude_unset=True) if settings else {}
    return settings_from({**given, "ray": ray})


def _storable(options: ModelOptions | None) -> ModelOptions | None:
    if options is None or options.base_url is None:
        return options
    return options.model_copy(update={"base_url": public_url(options.base_url)})
