"""A row of the `kernels` format, and the columns that every format starts with."""

import json
from typing import Self

from agent.export.selection import Kernel, hardware_of
from agent.store.records import Attempt, Run
from sandbox.record import Record
from sandbox.verdict import Finding, SizeResult, Verdict


class Baselines(Record):
    """None for one that was not measured."""

    default: float | None = None
    eager: float | None = None
    compile: float | None = None
    max_autotune: float | None = None

    @classmethod
    def of(cls, values: dict[str, float]) -> Self:
        return cls.model_validate({name.replace("-", "_"): each for name, each in values.items()})


class Version(Record):
    name: str
    version: str


class Example(Record):
    """Text that is missing is empty, not null: a reader guesses types from the first rows."""

    problem: str
    suite: str
    suite_id: str
    problem_hash: str
    run: str
    attempt: int
    origin: str
    model: str
    hardware: str
    backend: str
    precision: str
    mode: str
    backward: bool
    protocol: str
    speedup: float
    baseline: str
    stock_build: str
    other_batch: str
    odd_sizes: str
    other_mode: str


class KernelRow(Example):
    problem_source: str
    problem_companions: str
    problem_sizes: str
    code: str
    time_ms: float
    time_ci_ms: list[float]
    baselines_ms: Baselines
    speedups: Baselines
    sizes: list[SizeResult]
    floor_ms: float | None
    peak_memory_bytes: int | None
    max_error: float | None
    l2_error: float | None
    trials_passed: list[str]
    kernelbench_pass: bool
    findings: list[Finding]
    review: str
    arch: str
    versions: list[Version]
    isolation: str


def example(kernel: Kernel) -> Example:
    run, attempt = kernel
    verdict = verdict_of(attempt)
    outcomes = {each.name: each.outcome for each in attempt.variations or verdict.variations}
    return Example(
        problem=run.problem.name,
        suite=run.problem.suite or "",
        suite_id=run.problem.suite_id or "",
        problem_hash=run.problem.digest,
        run=run.id,
        attempt=attempt.number,
        origin=attempt.origin,
        model=model_of(run, attempt),
        hardware=hardware_of(attempt),
        backend=run.settings.backend,
        precision=run.settings.precision,
        mode=run.settings.mode,
        backward=run.settings.backward,
        protocol=run.settings.protocol,
        speedup=attempt.speedup,
        baseline=verdict.baseline or "",
        stock_build=_stock_build(attempt),
        other_batch=outcomes.get("other_batch", "not_tried"),
        odd_sizes=outcomes.get("odd_sizes", "not_tried"),
        other_mode=outcomes.get("other_mode", "not_tried"),
    )


def kernel_row(kernel: Kernel) -> KernelRow:
    run, attempt = kernel
    verdict = verdict_of(attempt)
    time_ms, environment = verdict.time_ms, verdict.environment
    assert time_ms and attempt.code
    passed = [trial for trial in verdict.trials if trial.outcome == "passed"]
    versions = sorted(environment.versions.items()) if environment else []
    return KernelRow(
        **dict(example(kernel)),
        problem_source=run.problem.source,
        problem_companions=json.dumps(run.problem.companions, sort_keys=True),
        problem_sizes=json.dumps(run.problem.sizes),
        code=attempt.code,
        time_ms=time_ms,
        time_ci_ms=list(verdict.time_ci_ms or ()),
        baselines_ms=Baselines.of(verdict.baselines_ms),
        speedups=Baselines.of({name: ms / time_ms for name, ms in verdict.baselines_ms.items()}),
        sizes=list(verdict.sizes),
        floor_ms=_floor_ms(run, attempt),
        peak_memory_bytes=verdict.peak_memory_bytes,
        max_error=max((t.max_error for t in passed if t.max_error is not None), default=None),
        l2_error=max((t.l2_error for t in passed if t.l2_error is not None), default=None),
        trials_passed=[trial.name for trial in passed],
        kernelbench_pass=verdict.kernelbench_pass,
        findings=list(verdict.findings),
        review=attempt.review or "",
        arch=environment.arch if environment else "",
        versions=[Version(name=name, version=version) for name, version in versions],
        isolation=verdict.isolation or "",
    )


def verdict_of(attempt: Attempt) -> Verdict:
    assert attempt.verdict is not None
    return attempt.verdict


def model_of(run: Run, attempt: Attempt) -> str:
    """Empty for a draft or a file."""
    if attempt.origin in ("draft", "file"):
        return ""
    return (attempt.reply and attempt.reply.model) or (run.author.model if run.author else "")


def _stock_build(attempt: Attempt) -> str:
    build = verdict_of(attempt).build
    if attempt.confirmation or build == "stock":
        return "confirmed"
    return "not_tried" if build else "not_needed"


def _floor_ms(run: Run, attempt: Attempt) -> float | None:
    """None if the run has since moved to another device."""
    brief = run.brief
    return brief.floor_ms if brief and brief.environment.device == hardware_of(attempt) else None
