"""Scores for each suite and author. Every problem that was tried is in the denominator."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import comb
from statistics import fmean, geometric_mean, median

from agent.plural import counted
from agent.report.digest import Conditions, Digest, Showing
from sandbox.record import Record

THRESHOLDS = (0.5, 0.8, 1, 1.5, 2, 5, 10)
USUAL_K = (1, 5, 10)


class Rates(Record):
    """Shares of the problems."""

    correct: float
    fast_p: dict[str, float]
    """Right, and more than p times as fast as the baseline."""


class Measure(Rates):
    geomean: float | None
    """Of the right ones alone, as KernelBench has it."""
    geomean_all: float
    """Of all, with the baseline kept wherever the kernel is wrong or slower."""
    median: float
    """Of all, with a failure as 0."""


class Score(Record):
    suite: str
    model: str
    conditions: Conditions
    problems: int
    first_sample: Measure | None
    pass_at_k: dict[int, Rates]
    best_of_run: Measure
    tokens: int
    cost_usd: float | None


def scores(digests: Sequence[Digest]) -> list[Score]:
    """The latest run of a problem is scored, so that no retry picks the best. All are paid for."""
    groups = defaultdict(list)
    for digest in digests:
        for showing in digest.showings:
            groups[digest.conditions, digest.suite, showing.author].append((digest, showing))
    return [
        _score(*key, latest, [showing for _, showing in entries])
        for key, entries in sorted(groups.items())
        if (
            latest := list({d.problem_hash: showing for d, showing in entries if d.counts}.values())
        )
    ]


def caveats(digests: Sequence[Digest]) -> Iterator[str]:
    if flawed := {each.problem_hash for each in digests if not each.counts}:
        yield (
            f"Left out: {counted(len(flawed), 'problem')} whose reference is constant,"
            " random or not finite."
        )
    if unjudged := sum(not each.showings for each in digests):
        yield f"Left out: {counted(unjudged, 'unfinished run')} with no verdict yet."
    if partial := sum(bool(d.showings) and d.state not in ("finished", "failed") for d in digests):
        yield f"Scored as far as it got: {counted(partial, 'unfinished run')}."
    keys = [(d.conditions, d.problem_hash, each.author) for d in digests for each in d.showings]
    if len(set(keys)) < len(keys):
        yield "Where a problem was run again, its latest run is scored, and all are in the cost."


def pass_at(k: int, samples: Sequence[float], threshold: float) -> float:
    """The chance that k of the samples, drawn at random, hold one above the threshold."""
    misses = sum(each <= threshold for each in samples)
    return 1 - comb(misses, k) / comb(len(samples), k) if samples else 0


def _score(
    conditions: Conditions, suite: str, model: str, latest: list[Showing], paid: list[Showing]
) -> Score:
    sampled = [each.samples for each in latest if each.samples is not None]
    most = min(map(len, filter(None, sampled)), default=0)
    return Score(
        suite=suite,
        model=model,
        conditions=conditions,
        problems=len(latest),
        first_sample=_measure([each[0] if each else 0 for each in sampled]) if sampled else None,
        pass_at_k={k: _rates(k, sampled) for k in sorted({*USUAL_K, most}) if 0 < k <= most},
        best_of_run=_measure([each.best for each in latest]),
        tokens=sum(each.tokens for each in paid),
        cost_usd=sum(each.cost_usd for each in paid) or None,
    )


def _rates(k: int, problems: Sequence[Sequence[float]]) -> Rates:
    def rate(threshold: float) -> float:
        return fmean(pass_at(k, samples, threshold) for samples in problems)

    return Rates(correct=rate(0), fast_p={str(p): rate(p) for p in THRESHOLDS})


def _measure(speedups: Sequence[float]) -> Measure:
    right = [each for each in speedups if each]
    return Measure(
        **dict(_rates(1, [[each] for each in speedups])),
        geomean=geometric_mean(right) if right else None,
        geomean_all=geometric_mean(max(each, 1) for each in speedups),
        median=median(speedups),
    )
