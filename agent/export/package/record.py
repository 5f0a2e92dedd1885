"""A package's `record.json`: what was measured, on what, and what its runtime needs to know."""

import ast
import hashlib
import re
from collections.abc import Iterator

from agent.export.kernels import Baselines, kernel_row, verdict_of
from agent.export.selection import Kernel
from sandbox.record import Record
from sandbox.verdict import Finding, SizeResult

LEAST_ALLOWANCE = 1e-4
_SHAPE = r"\[[0-9, ]*\]"


class PackagedSize(SizeResult):
    module: str
    """The package's module with the problem at this size."""
    inputs: list[str]


class PackageRecord(Record):
    problem: str
    digest: str
    """Of the problem and the kernel."""
    run: str
    attempt: int
    origin: str
    model: str
    device: str
    hardware: str
    arch: str
    cores: int
    versions: dict[str, str]
    backend: str
    precision: str
    mode: str
    backward: bool
    seed: int
    speedup: float
    time_ms: float
    baselines_ms: Baselines
    sizes: list[PackagedSize]
    other_shapes: list[list[list[int]]]
    """Under `any_shape`: the smaller shapes of the input tensors at which its kernels held."""
    trials_passed: list[str]
    l2_error: float | None
    l2_allowed: float
    stock_build: str
    findings: list[Finding]
    overwrites_weights: bool
    survives_failed_build: bool


def package_record(kernel: Kernel) -> PackageRecord:
    run, row, verdict = kernel.run, kernel_row(kernel), verdict_of(kernel.attempt)
    environment = verdict.environment
    kinds = {finding.kind for finding in verdict.findings}
    shared = {name: value for name, value in row if name in PackageRecord.model_fields}
    own = {
        "digest": hashlib.sha256(f"{row.problem_hash}{row.code}".encode()).hexdigest()[:12],
        "device": "cuda" if run.settings.on_gpu else "cpu",
        "cores": environment.cores if environment else 0,
        "versions": {each.name: each.version for each in row.versions},
        "seed": run.settings.seed,
        "sizes": list(_sizes(kernel)),
        "other_shapes": list(_other_shapes(kernel)) if run.settings.any_shape else [],
        "l2_allowed": max([LEAST_ALLOWANCE, *(t.l2_allowed or 0 for t in verdict.trials)]),
        "overwrites_weights": "weights_modified" in kinds,
        "survives_failed_build": "build_failed" in kinds,
    }
    return PackageRecord.model_validate(shared | own)


def _sizes(kernel: Kernel) -> Iterator[PackagedSize]:
    verdict, brief = verdict_of(kernel.attempt), kernel.run.brief
    only = SizeResult(
        size="",
        falls_back=False,
        time_ms=verdict.time_ms or 0,
        speedup=verdict.speedup or 0,
        baseline=verdict.baseline or "",
    )
    inputs = {"": brief.inputs, **{each.size: each.inputs for each in brief.sizes}} if brief else {}
    results = verdict.sizes or (only,)
    for number, result in enumerate(results):
        yield PackagedSize(
            **dict(result),
            module="reference" if result is results[-1] else f"sizes.size_{number}",
            inputs=[f"{t.name}: {t.dtype}{list(t.shape)}" for t in inputs.get(result.size, ())],
        )


def _other_shapes(kernel: Kernel) -> Iterator[list[list[int]]]:
    """A variation's text starts with its shapes, as in `At [7, 64], [64] it is right`."""
    for variation in kernel.attempt.variations or verdict_of(kernel.attempt).variations:
        found = re.match(rf"At ({_SHAPE}(?:, {_SHAPE})*) ", variation.text)
        if found and variation.outcome == "holds":
            yield ast.literal_eval(f"[{found[1]}]")
