"""What the measurements of a right candidate say about it."""

import re
from collections.abc import Iterator, Sequence

from sandbox.brief import Brief
from sandbox.build.records import BuildResult, CompiledKernel
from sandbox.check.arithmetic import HALF_TYPES
from sandbox.judge.ownership import triton_functions
from sandbox.settings import Settings
from sandbox.verdict import Finding, KernelTime

_TENSOR_CORE_CODE = re.compile(r"mma_sync|\bw?g?mma\.(sync|mma_async)")
_MOST_NAMED = 5
_IDLE_SHARE, _IDLE_MS = 0.1, 0.05


def measured_findings(
    code: str,
    time_ms: float,
    kernels: Sequence[KernelTime],
    builds: Sequence[BuildResult],
    brief: Brief,
    settings: Settings,
) -> list[Finding]:
    compiled = [kernel for build in builds for kernel in build.kernels]
    launched = {kernel.name.rpartition("::")[2] for kernel in kernels if kernel.own}
    used = [kernel for kernel in compiled if kernel.name in launched]
    found = [
        *_time_by_kernel(kernels),
        *(_idle_time(time_ms, kernels) if settings.on_gpu else ()),
        *_rates(time_ms, brief),
        *_never_launched(code, compiled, launched, settings),
        *_resources(used),
        *_arithmetic(code, used, settings),
    ]
    if (
        launched
        and not settings.backward
        and not re.search(r"autograd\.Function|register_autograd", code)
    ):
        found.append(("inference_only", "Its kernels have no backward pass."))
    if any(build.library is None for build in builds):
        found.append(("build_failed", "A build failed, and the code went on without it."))
    if reason := next((build.fallback for build in builds if build.fallback), None):
        found.append(("stock_build", f"It took the slow, stock build: {reason.rstrip('.')}."))
    return [Finding(kind=kind, text=text) for kind, text in found]


def _time_by_kernel(kernels: Sequence[KernelTime]) -> Iterator[tuple[str, str]]:
    if total := sum(kernel.time_ms for kernel in kernels):
        share = sum(kernel.time_ms for kernel in kernels if kernel.own) / total
        launches = sum(kernel.launches for kernel in kernels)
        slowest = max(kernels, key=lambda kernel: kernel.time_ms)
        yield (
            "own_share",
            f"{share:.0%} of the kernel time is in its own kernels. Of {launches} launched, "
            f"{slowest.name} takes the most: {slowest.time_ms / total:.0%}.",
        )


def _idle_time(time_ms: float, kernels: Sequence[KernelTime]) -> Iterator[tuple[str, str]]:
    idle_ms = time_ms - sum(kernel.time_ms for kernel in kernels)
    if kernels and idle_ms > max(_IDLE_SHARE * time_ms, _IDLE_MS):
        yield (
            "launch_bound",
            f"The GPU is idle for {idle_ms / time_ms:.0%} of the call, waiting for launches. "
            "So the time follows the host's speed, which varies.",
        )


def _rates(time_ms: float, brief: Brief) -> Iterator[tuple[str, str]]:
    yield (
        "bandwidth",
        f"Inputs, weights and outputs move at {brief.moved_bytes / time_ms / 1e6:,.1f} GB/s, "
        f"{brief.floor_ms / time_ms:.0%} of what this device copies at.",
    )
    if brief.flops:
        yield (
            "flop_rate",
            f"The arithmetic as written comes to {brief.flops / time_ms / 1e9:,.2f} TFLOP/s, "
            f"{brief.flops_ms / time_ms:.0%} of a large matrix product's rate here.",
        )


def _never_launched(
    code: str, compiled: Sequence[CompiledKernel], launched: set[str], settings: Settings
) -> Iterator[tuple[str, str]]:
    # A Triton function that is called, and not launched, is a part of another.
    tritons = {name for name in triton_functions(code) if code.count(f"{name}(") < 2}
    written = {
        kernel.name for kernel in compiled if re.search(rf"\b{re.escape(kernel.name)}\b", code)
    }
    if settings.on_gpu and (idle := sorted((written | tritons) - launched)):
        names = ", ".join(idle[:_MOST_NAMED])
        yield "never_launched", f"Defined, but not launched in a warm call: {names}."


def _resources(used: Sequence[CompiledKernel]) -> Iterator[tuple[str, str]]:
    # Of a template's instances, the hungriest stands for all.
    by_name = {k.name: k for k in sorted(used, key=lambda k: (k.spill_bytes, k.registers))}
    kernels = list(by_name.values())[::-1][:_MOST_NAMED]
    if kernels:
        each = (f"{kernel.name} {kernel.registers}" for kernel in kernels)
        yield "registers", f"Registers a thread: {', '.join(each)}."
    if spilling := [f"{k.name} {k.spill_bytes}" for k in kernels if k.spill_bytes]:
        yield "spills", f"Bytes spilled to local memory: {', '.join(spilling)}."


def _arithmetic(
    code: str, used: Sequence[CompiledKernel], settings: Settings
) -> Iterator[tuple[str, str]]:
    if with_cores := sorted({kernel.name for kernel in used if kernel.tensor_cores}):
        yield "tensor_cores", f"Tensor cores are used in {', '.join(with_cores[:_MOST_NAMED])}."
    elif used and _TENSOR_CORE_CODE.search(code):
        text = "The source names tensor core instructions, but no kernel that ran holds one."
        yield "tensor_cores_absent", text
    halves = sorted({kernel.name for kernel in used if kernel.half_precision})
    if halves and settings.precision not in HALF_TYPES:
        text = f"16-bit floats are used in {', '.join(halves[:_MOST_NAMED])}"
        yield "half_precision", f"{text}: it passed, but has less range than float32."
