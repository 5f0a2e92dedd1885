"""Runs, for a person to read."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from agent.display.attempts import size_lines, speed
from agent.display.tables import heading, plain
from agent.store.records import Transcript
from agent.text import figure

CLOSING_COLUMNS = ("problem", "<run", "<state", "best", ">ms", "speedup", "spent")


def closing_row(transcript: Transcript) -> tuple[object, ...]:
    run, best = transcript.run, transcript.best
    row = (run.problem.name, run.id, run.state)
    out_of = f"of {sum(each.verdict is not None for each in transcript.attempts)}"
    if best is None or best.verdict is None:
        return (*row, plain(f"none {out_of}", "red"), None, None, spent(*transcript.spent))
    origin = "" if best.origin == "model" else f" ({best.origin})"
    time_ms = figure(best.verdict.time_ms or 0)
    winner = plain(f"#{best.number} {out_of}{origin}", "green")
    return (*row, winner, time_ms, speed(best.verdict), spent(*transcript.spent))


def closing_notes(transcript: Transcript, kernel: Path | None) -> Iterator[str]:
    """The best kernel's path, and what its user should know first."""
    run, best = transcript.run, transcript.best
    if kernel:
        so_far = "" if run.state == "finished" else ", so far"
        yield f"Best kernel for {run.problem.name}{so_far}: {kernel}"
    if best and best.verdict:
        yield from (f"  {line}" for line in size_lines(best.verdict))
    for flaw in run.brief.flaws if run.brief and best else ():
        yield f"  Its speedup means little: {flaw.text}"
    for each in (best.variations if best else None) or ():
        if each.outcome in ("wrong", "crashes"):
            yield f"  Take care: with {each.name} the outcome is '{each.outcome}'. {each.text}"


def spent(tokens: int, dollars: float | None) -> str:
    return f"{tokens:,} tokens{f', ${dollars:.2f}' if dollars else ''}" if tokens else ""


def run_header(transcript: Transcript) -> Iterator[RenderableType]:
    run, settings = transcript.run, transcript.run.settings
    yield plain(f"{run.problem.name}: {run.kind} {run.id}, {run.created_at}", "bold")
    yield f"{run.state}: {run.reason}" if run.reason else run.state
    device = run.brief.environment.device if run.brief else settings.device
    mode = f"{settings.mode} mode{' with gradients' * settings.backward}"
    yield f"{settings.backend}, {settings.precision}, {mode}, on {device}"
    if run.author:
        yield ", ".join(filter(None, [run.author.model, spent(*transcript.spent)]))
    if run.brief:
        times = {**run.brief.baselines_ms, "floor": run.brief.floor_ms}
        yield "; ".join(f"{name} {figure(time)} ms" for name, time in times.items())
        yield from (f"Flawed: {flaw.text}" for flaw in run.brief.flaws)
    devices = {
        each.verdict.environment.device
        for each in transcript.attempts
        if each.verdict and each.verdict.environment
    }
    if len(devices) > 1:
        yield f"Judged on {' and '.join(sorted(devices))}: compare speedups, not times."


def latest_advice(transcript: Transcript) -> Iterator[RenderableType]:
    if advice := [each.advice for each in transcript.reviews if each.advice]:
        yield heading("What a model would try next")
        yield advice[-1]
