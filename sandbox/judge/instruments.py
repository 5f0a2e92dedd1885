"""A candidate run once more under one of NVIDIA's tools. A tool that cannot work finds nothing."""

import contextlib
import csv
import re
from typing import Literal

from sandbox.confine.child import CannotStart
from sandbox.judge.contestant import Contestant
from sandbox.judge.ownership import qualified_name
from sandbox.judge.prepared import Prepared
from sandbox.judge.refusal import Refusal
from sandbox.judge.venue import Launcher
from sandbox.tools import find_cuda_tool
from sandbox.verdict import Finding, Instrument, Status

_End = Literal["ran", "failed", "stuck"]

# A few that tell what limits a kernel. A model does better with those than with them all.
_COUNTERS = {
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "DRAM",
    "lts__throughput.avg.pct_of_peak_sustained_elapsed": "L2",
    "l1tex__throughput.avg.pct_of_peak_sustained_elapsed": "L1 and shared memory",
    "sm__issue_active.avg.pct_of_peak_sustained_elapsed": "instruction issue",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": "tensor cores",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "occupancy",
}
_STALLS = {
    f"smsp__average_warps_issue_stalled_{name}_per_issue_active.ratio": words
    for name, words in {
        "long_scoreboard": "global loads",
        "short_scoreboard": "shared memory or special functions",
        "barrier": "barriers",
        "math_pipe_throttle": "a busy arithmetic pipe",
        "mio_throttle": "a full shared-memory queue",
        "lg_throttle": "a full load and store queue",
        "wait": "dependent instructions",
    }.items()
}
_DURATION = "gpu__time_duration.sum"
_MOST_KERNELS = 3
_START_S = 60
_BUDGET_S = 30
"""It holds up other timings, for what is only a finding."""

_PROGRAMS: dict[Instrument, str] = {"counters": "ncu", "sanitizer": "compute-sanitizer"}
# A tool takes a pause of its own child for that child's failure. So its child ends at once, and
# leaves the runner under a second shell. Standard input must be passed to that one by name.
_THROUGH_A_SHELL = (
    "--target-processes=all",
    *("/bin/sh", "-c", 'exec 9<&0; { "$@" <&9; exit; } &', "sh"),
)
_ARGUMENTS: dict[Instrument, list[str]] = {
    "counters": [
        *("--csv", "--page=raw", "--print-units=base", "--clock-control=none"),
        *("--profile-from-start=off", "--launch-count=12"),
        f"--metrics={','.join([_DURATION, *_COUNTERS, *_STALLS])}",
        *_THROUGH_A_SHELL,
    ],
    "sanitizer": [
        *("--tool=memcheck", "--print-limit=2", "--show-backtrace=no"),
        "--report-api-errors=no",
        *_THROUGH_A_SHELL,
    ],
}
_ENVIRONMENT = {
    # On ARM the default is TCP, which the sandbox refuses.
    "NV_COMPUTE_PROFILER_LOCAL_CONNECTION_OVERRIDE": "uds",
    "NV_COMPUTE_SANITIZER_LOCAL_CONNECTION_OVERRIDE": "uds",
    # The copies that it makes in its home are unreadable without a real `chmod`.
    "NV_COMPUTE_PROFILER_DISABLE_STOCK_FILE_DEPLOYMENT": "1",
    # Each tensor gets an allocation of its own, so that its bounds are known.
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
}
# Those left out are about the target, and so may be the candidate's fault.
_OWN_ERROR = re.compile(
    r"^(==ERROR== (?!The application returned)|========= Error: (?!process didn't terminate))",
    re.MULTILINE,
)

_given_up: set[Instrument] = set()
"""Those that have hung or failed in this judge, and would cost the same wait again."""


def examine(prepared: Prepared, code: str, instrument: Instrument) -> tuple[Finding, ...]:
    device = prepared.reference.device
    program = find_cuda_tool(_PROGRAMS[instrument]) if device.on_gpu else None
    if program is None or instrument in _given_up:
        return ()
    launcher = Launcher(program, _ARGUMENTS[instrument], _ENVIRONMENT)
    is_timed = instrument == "counters"
    try:
        output, end = device.with_room(
            lambda: _run(prepared, code, launcher, alone=is_timed), prepared.needed_bytes
        )
    except CannotStart:  # this isolation has no place for a tool
        output, end = "", "stuck"
    texts = read_counters(output) if is_timed else read_sanitizer(output, end == "ran")
    if not texts and (end != "failed" or _OWN_ERROR.search(output)):
        _given_up.add(instrument)
    return tuple(Finding(kind=instrument, text=text) for text in texts)


def _run(prepared: Prepared, code: str, launcher: Launcher, *, alone: bool) -> tuple[str, _End]:
    """What was printed, and how the candidate ended."""
    budget_s = min(prepared.reference.settings.timeout_s, _BUDGET_S)
    end: _End = "stuck"
    with Contestant(prepared.venue, code, budget_s, launcher=launcher) as runner:
        if runner.has_started(_START_S):
            end = _exercise(prepared, runner, alone=alone)
            runner.dismiss()
    return runner.output, end


def _exercise(prepared: Prepared, runner: Contestant, *, alone: bool) -> _End:
    exam, work = prepared.exam, prepared.reference.device.work
    try:
        with work.hold(alone=False):
            runner.load()
            runner.reserve("out", exam.benchmark.nbytes)
            runner.construct_with("examined", exam.usual.weights)
            runner.call("examined", exam.fresh_draw(), "plain")
        with work.hold(alone=alone):
            runner.call("examined", exam.fresh_draw(), "counted")
    except Refusal as refusal:
        return "stuck" if refusal.status == Status.TIMEOUT else "failed"
    return "ran"


def read_counters(output: str) -> list[str]:
    lines = (line for line in output.splitlines() if line.startswith('"'))
    kernels = {}
    for row in csv.DictReader(lines):
        with contextlib.suppress(KeyError, ValueError, AttributeError):  # the row of units, for one
            values = {
                key: float(row[key].replace(",", "")) for key in (_DURATION, *_COUNTERS, *_STALLS)
            }
            kernels[qualified_name(row["Kernel Name"])[:80]] = values
    slowest = sorted(kernels, key=lambda name: -kernels[name][_DURATION])[:_MOST_KERNELS]
    return [_sentence(name, kernels[name]) for name in slowest]


def _sentence(name: str, values: dict[str, float]) -> str:
    shares = ", ".join(f"{words} {values[key]:.0f}%" for key, words in _COUNTERS.items())
    first, second = sorted(_STALLS, key=values.__getitem__, reverse=True)[:2]
    stalls = f"{_STALLS[first]} ({values[first]:.1f} cycles an instruction)"
    return (
        f"Counters for {name}, as shares of their peaks: {shares}. "
        f"Warps wait most for {stalls}, then for {_STALLS[second]} ({values[second]:.1f})."
    )


def read_sanitizer(output: str, ran: bool) -> list[str]:
    report = "\n".join(re.findall(r"^========= ?(.*)$", output, re.MULTILINE))
    if error := re.search(
        r"^(Invalid|Misaligned|Out-of-range|Illegal).*(\n +\S.*)*", report, re.MULTILINE
    ):
        return [f"compute-sanitizer: {' '.join(error[0].split())[:600]}"]
    if ran and "ERROR SUMMARY: 0 errors" in report:
        return ["compute-sanitizer found no invalid memory access."]
    return []
