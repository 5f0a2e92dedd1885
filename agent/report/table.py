"""Scores as the cells of a table, for the terminal and for the page."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import RenderableType

from agent.display.runs import spent
from agent.display.tables import heading, table
from agent.plural import counted
from agent.report.scores import Measure, Rates, Score
from agent.text import figure

COLUMNS = ("correct", "fast_1", "fast_2", "geomean", "geomean_all", "median")
LEGEND = (
    "fast_p: right, and over p times as fast as the baseline.",
    "geomean: of the right ones. median: of all, with a failure as 0.",
    "geomean_all: of all, keeping the baseline where a kernel is wrong or slower.",
)


def terminal_tables(scores: Sequence[Score]) -> Iterator[RenderableType]:
    """One for each score, since a single table of them all would not fit a terminal."""
    for conditions, alike in groupby(scores, lambda score: score.conditions):
        yield heading(str(conditions))
        for score in alike:
            facts = [counted(score.problems, "problem"), spent(score.tokens, score.cost_usd)]
            yield f"\n{score.suite}, {score.model}: {', '.join(filter(None, facts))}"
            rows = [(name, *cells) for name, cells in measures(score).items()]
            yield table(("", *(f">{name}" for name in COLUMNS)), rows)
    if scores:
        yield from ("", *LEGEND)


def measures(score: Score) -> dict[str, Sequence[str]]:
    """With one sample a problem, pass@1 would only repeat the first sample."""
    rows: dict[str, Rates] = {"best of run": score.best_of_run}
    if score.first_sample:
        rows["first sample"] = score.first_sample
    if len(score.pass_at_k) > 1:
        rows |= {f"pass@{k}": rates for k, rates in score.pass_at_k.items()}
    return {
        name: (*map(_percent, (each.correct, each.fast_p["1"], each.fast_p["2"])), *_averages(each))
        for name, each in rows.items()
    }


def _percent(share: float) -> str:
    """Never rounded to all or to none."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.01 else f"{share:.0%}"


def _averages(rates: Rates) -> Sequence[str]:
    if not isinstance(rates, Measure):
        return ("", "", "")
    averages = (rates.geomean, rates.geomean_all, rates.median)
    return ["" if each is None else f"{figure(each)}x" for each in averages]
