"""Attempts, for a person to read."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from agent.display.tables import heading, plain, table
from agent.ranking import failed_in_rematch
from agent.store.records import Attempt, Transcript
from agent.text import figure, one_line, size
from sandbox.verdict import Status, Verdict

COLOURS = {Status.OK: "green", Status.NO_KERNEL: "yellow"}


def outcome(attempt: Attempt) -> str:
    """One line."""
    verdict = attempt.verdict
    if verdict is None:
        return _pending(attempt)
    copy = f" (a duplicate of {attempt.duplicate_of})" if attempt.duplicate_of else ""
    if verdict.time_ms is None:
        return f"{verdict.status}{copy}: {one_line(verdict.summary)}"
    return f"{verdict.status}{copy}: {figure(verdict.time_ms)} ms, {speed(verdict)}"


def speed(verdict: Verdict) -> str:
    speedup = verdict.speedup or 0
    against = verdict.baseline or "the baseline"
    return f"{figure(speedup)}x{', slower than' if speedup < 1 else ' over'} {against}"


def name_of(attempt: Attempt) -> str:
    """Where it came from."""
    if attempt.origin == "model":
        return attempt.strategy or "sample"
    label = attempt.label or ""
    return label if attempt.origin == "file" else f"{attempt.origin} {label}".strip()


def attempts_table(transcript: Transcript, attempts: Iterable[Attempt]) -> Table:
    rows = [
        (
            f"{'* ' * (each.number == transcript.run.best)}{each.number}",
            each.round or None,
            each.parent,
            name_of(each),
            status_cell(each),
            each.verdict and each.verdict.time_ms and figure(each.verdict.time_ms),
            f"{figure(each.speedup)}x" if each.speedup else None,
            _remark(each),
        )
        for each in attempts
    ]
    return table((">#", ">round", ">from", "what", "<status", ">ms", ">speedup", "remark"), rows)


def status_cell(attempt: Attempt) -> Text:
    if attempt.verdict is None:
        return plain("pending", "dim")
    return plain(attempt.verdict.status, COLOURS.get(attempt.verdict.status, "red"))


def evidence(attempt: Attempt) -> Iterator[RenderableType]:
    """All that was measured, and then what a model made of it."""
    if attempt.verdict is None:
        yield _pending(attempt)
        return
    yield from verdict_lines(attempt.verdict)
    if attempt.rematch:
        yield f"Rematch with attempt {attempt.rival}: {attempt.rematch.text}"
    if attempt.confirmation:
        yield f"Stock build: {attempt.confirmation.status}: {attempt.confirmation.summary}"
    for each in attempt.variations or attempt.verdict.variations:
        yield f"{each.name}: {each.outcome}{f' ({each.text})' if each.text else ''}"
    if attempt.review:
        yield heading("A model's review")
        yield attempt.review


def verdict_lines(verdict: Verdict) -> Iterator[RenderableType]:
    yield f"{verdict.status}: {verdict.summary}"
    if verdict.time_ms is not None:
        yield _timing(verdict)
    yield from size_lines(verdict)
    for diagnostic in verdict.diagnostics:
        yield f"{f'line {diagnostic.line}: ' if diagnostic.line else ''}{diagnostic.message}"
        if diagnostic.source:
            yield f"    {diagnostic.source.strip()}"
    if verdict.detail and not verdict.diagnostics:
        yield verdict.detail
    for trial in verdict.trials:
        if trial.outcome != "passed":
            yield f"trial {trial.name} {trial.outcome}: {trial.text}"
    if verdict.kernels:
        rows = [
            (
                one_line(each.name, 70),
                "own" if each.own else "library",
                each.launches,
                figure(each.time_ms),
            )
            for each in verdict.kernels
        ]
        yield table(("kernel", "whose", ">launches", ">ms"), rows)
    for finding in verdict.findings:
        yield f"{finding.kind}: {finding.text}"


def size_lines(verdict: Verdict) -> Iterator[str]:
    for each in verdict.sizes:
        through = ", falling back to PyTorch" if each.falls_back else ""
        yield f"At {each.size}: {figure(each.time_ms)} ms, {figure(each.speedup)}x{through}"


def _timing(verdict: Verdict) -> str:
    parts = [f"{name} {figure(time)} ms" for name, time in verdict.baselines_ms.items()]
    if verdict.time_ci_ms:
        parts.insert(0, "95% interval {} to {} ms".format(*map(figure, verdict.time_ci_ms)))
    if verdict.peak_memory_bytes:
        parts.append(f"peak memory {size(verdict.peak_memory_bytes)}")
    if verdict.environment:
        parts.append(f"on {verdict.environment.device}")
    return "; ".join(parts)


def _pending(attempt: Attempt) -> str:
    return "no reply yet" if attempt.awaits_reply else "not judged yet"


def _remark(attempt: Attempt) -> str:
    if attempt.verdict is None:
        return _pending(attempt)
    if attempt.duplicate_of:
        return f"a duplicate of {attempt.duplicate_of}"
    if not attempt.verdict.status.is_right:
        return one_line(attempt.verdict.summary, 120)
    if attempt.confirmation and attempt.confirmation.status != attempt.verdict.status:
        return f"{attempt.confirmation.status} with the stock build"
    if failed_in_rematch(attempt):
        return f"failed in a rematch with {attempt.rival}"
    if attempt.rematch and not attempt.rematch.challenger_wins:
        return f"did not beat {attempt.rival} in a rematch"
    return "slower than the baseline" if attempt.speedup < 1 else ""
