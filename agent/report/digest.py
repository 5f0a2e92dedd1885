"""The few figures that a report keeps of each run, so that it never holds the runs themselves."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from agent.ranking import contenders
from agent.store.records import Attempt, State, Transcript
from sandbox.verdict import Status

DRAFTER, FILES = "drafter", "files"
OPPONENTS = {
    "eager": "eager",
    "compile": "the faster of eager and torch.compile",
    "max-autotune": "the fastest of eager, torch.compile and max-autotune",
}


class Conditions(NamedTuple):
    """Speedups compare only where all of these agree."""

    hardware: str
    backend: str
    precision: str
    mode: str
    backward: bool
    protocol: str
    baseline: str

    def __str__(self) -> str:
        rules = ", by KernelBench's rules" * (self.protocol == "kernelbench")
        mode = ", eval mode" * (self.mode == "eval") + ", with gradients" * self.backward
        setting = f"{self.hardware}, {self.backend}, {self.precision}{mode}"
        return f"{setting}, against {OPPONENTS[self.baseline]}{rules}"


class Showing(NamedTuple):
    """What one author made of a problem, as speedups. A failure is 0."""

    author: str
    best: float
    samples: tuple[float, ...] | None = None
    """A model's answers that had no feedback, in order."""
    tokens: int = 0
    cost_usd: float = 0


@dataclass(frozen=True)
class Digest:
    run: str
    job: str
    state: State
    created_at: str
    problem: str
    problem_hash: str
    suite: str
    flawed: bool
    conditions: Conditions
    showings: tuple[Showing, ...]
    author: str
    """Of the best attempt, or else of the run."""
    speedup: float
    time_ms: float | None
    marks: dict[str, float]
    """The baselines and the floor, as speedups."""
    by_round: tuple[float, ...]
    """The best so far, from round 0."""
    statuses: Counter[Status]
    failed_trials: Counter[str]

    @property
    def counts(self) -> bool:
        """KernelBench counts every problem, and we leave out the flawed."""
        return not self.flawed or self.conditions.protocol == "kernelbench"


def digests(transcripts: Iterable[Transcript]) -> list[Digest]:
    """Oldest first."""
    found = sorted(map(digest, transcripts), key=lambda each: each.created_at)
    # A run that failed before it measured anything belongs with the others of its job.
    known = {each.job: each.conditions.hardware for each in found if each.marks}
    return [
        each if each.marks else _on(each, known.get(each.job, each.conditions.hardware))
        for each in found
    ]


def digest(transcript: Transcript) -> Digest:
    run, best = transcript.run, transcript.best
    settings, brief = run.settings, run.brief
    verdicts = [each.verdict for each in transcript.attempts if each.verdict]
    times = {**brief.baselines_ms, "floor": brief.floor_ms} if brief else {}
    showings = tuple(_showings(transcript))
    return Digest(
        run=run.id,
        job=run.job,
        state=run.state,
        created_at=run.created_at,
        problem=run.problem.name,
        problem_hash=run.problem.digest,
        suite=run.problem.suite or "other",
        flawed=bool(brief and brief.flaws),
        conditions=Conditions(
            hardware=brief.environment.device if brief else settings.device,
            backend=settings.backend,
            precision=settings.precision,
            mode=settings.mode,
            backward=settings.backward,
            protocol=settings.protocol,
            baseline="eager" if settings.protocol == "kernelbench" else settings.baseline,
        ),
        showings=showings,
        author=_author(transcript, best.origin if best else _main_origin(transcript)),
        speedup=best.speedup if best else 0,
        time_ms=best.verdict.time_ms if best and best.verdict else None,
        marks={name: brief.baseline_ms / ms for name, ms in times.items() if brief and ms > 0},
        by_round=best_so_far(transcript),
        statuses=Counter(verdict.status for verdict in verdicts),
        failed_trials=Counter(
            next((trial.name for trial in verdict.trials if trial.outcome == "failed"), "")
            for verdict in verdicts
            if verdict.status is Status.MISMATCH
        ),
    )


def best_so_far(transcript: Transcript) -> tuple[float, ...]:
    """Never above the winner: what measured faster lost its rematch."""
    ceiling = transcript.best.speedup if transcript.best else float("inf")
    tops: dict[int, float] = {}
    for attempt in contenders(transcript):
        tops.setdefault(attempt.round, min(attempt.speedup, ceiling))
    last = max((each.round for each in transcript.attempts if each.verdict), default=0)
    return tuple(accumulate((tops.get(round_, 0.0) for round_ in range(last + 1)), max))


def _on(digest: Digest, hardware: str) -> Digest:
    return replace(digest, conditions=digest.conditions._replace(hardware=hardware))


def _showings(transcript: Transcript) -> Iterator[Showing]:
    """A model is not credited with a draft, nor with a file that it was given."""
    run = transcript.run
    by_origin: dict[str, list[Attempt]] = {}
    if run.state in ("finished", "failed"):
        by_origin = {_main_origin(transcript): []} | ({"draft": []} if run.search.draft else {})
    for attempt in transcript.attempts:
        if attempt.verdict:
            by_origin.setdefault(attempt.origin.replace("import", "model"), []).append(attempt)
    if run.settings.protocol == "kernelbench":
        by_origin.pop("draft", None)
    earned = _earned(transcript)
    for origin, attempts in by_origin.items():
        speedups = {each.number: earned[each.number] for each in attempts}
        best = speedups.get(run.best or 0) or max(speedups.values(), default=0)
        if origin == "model":
            unaided = [each for each in attempts if each.round == 1 or run.search.independent]
            samples = tuple(speedups[each.number] for each in unaided)
            yield Showing(_author(transcript, origin), best, samples, *transcript.spent)
        else:
            yield Showing(_author(transcript, origin), best)


def _earned(transcript: Transcript) -> dict[int, float]:
    """A duplicate earns what its original did. KernelBench takes any right answer."""
    run = transcript.run
    if run.settings.protocol == "kernelbench":
        transcript = transcript.but(run=run.but(search=run.search.but(allow_no_kernel=True)))
    sound = {each.number: each.speedup for each in contenders(transcript)}
    return {a.number: sound.get(a.duplicate_of or a.number, 0.0) for a in transcript.attempts}


def _main_origin(transcript: Transcript) -> str:
    run = transcript.run
    has_files = any(each.origin == "file" for each in transcript.attempts)
    return "model" if run.author else "file" if has_files else "draft"


def _author(transcript: Transcript, origin: str) -> str:
    run = transcript.run
    model = run.author.model if run.author else "unknown"
    name = {"draft": DRAFTER, "file": FILES}.get(origin, model)
    return f"{name} ({run.kind})" if run.kind in ("replay", "import") else name
