"""Judges that read each verdict from the candidate's own text, to test the loop quickly."""

import ast
from contextlib import AbstractContextManager

from sandbox.brief import Brief, Environment, Operation, TensorSpec
from sandbox.verdict import Diagnostic, Finding, Rematch, Variation, Verdict

BASELINE_MS = 10.0

PROBLEM = """import torch

size = 64


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x @ x)


def get_inputs():
    return [torch.rand(size, size)]


def get_init_inputs():
    return []
"""


def kernel(ms=1.0, status="ok", **more):
    """`stock` is its status with the stock build, and `again_ms` its time in a rematch."""
    script = {"ms": ms, "status": status, **more}
    return (
        f"SCRIPT = {script!r}\n\n\nclass ModelNew:\n    def forward(self, x):\n        return x\n"
    )


def reply(ms=1.0, status="ok", plan="My plan.", **more):
    return f"{plan}\n\n```python\n{kernel(ms, status, **more)}```"


def brief_on(device="Card A", **changes):
    environment = Environment(
        device=device, arch="sm_90", cores=132, memory_bytes=10**11, versions={"torch": "2.14"}
    )
    square = (64, 64)
    product = Operation(name="mm", inputs=(square,) * 2, outputs=(square,), time_ms=9, flops=10**9)
    return Brief(
        environment=environment,
        init_inputs="[]",
        inputs=(TensorSpec(name="x", shape=square, dtype="float32"),),
        weights=(),
        outputs=(TensorSpec(name="output", shape=square, dtype="float32"),),
        operations=(product,),
        baselines_ms={"eager": 12.0, "compile": BASELINE_MS},
        baseline="compile",
        moved_bytes=10**8,
        flops=10**9,
        bandwidth_gb_s=1000,
        peak_tflop_s=100,
    ).model_copy(update=changes)


def verdict_of(status, ms=1.0, **more):
    if status in ("ok", "no_kernel"):
        timing = {"time_ms": ms, "speedup": BASELINE_MS / ms, "baseline": "compile"}
        more = {"baselines_ms": {"compile": BASELINE_MS}, **timing, **more}
    elif status == "compile_error":
        error = Diagnostic(message="tile is undefined", line=7, source="out[i] = tile[i];")
        more = {"diagnostics": (error,), **more}
    return Verdict(status=status, **{"summary": f"scripted {status}", **more})


class ScriptedJudges(AbstractContextManager):
    def __init__(self):
        self.measured = brief_on()
        self.failures = {}
        """What `brief` raises, by the problem's name."""
        self.on_judge = lambda code: None
        self.flaky = set()
        """Code that fails when it defends its title."""
        self.calls = []

    def __exit__(self, *_):
        pass

    def count(self, name):
        return self.calls.count(name)

    def brief(self, problem, settings):
        self.calls.append("brief")
        if problem.name in self.failures:
            raise self.failures[problem.name]
        return self.measured

    def judge(self, problem, settings, code, *, stock_build=False):
        self.calls.append("confirm" if stock_build else "judge")
        self.on_judge(code)
        script = _script(code)
        status = script.get("stock", script["status"]) if stock_build else script["status"]
        build = "stock" if stock_build else script.get("build", "fast")
        extra = script.get("verdict", {})
        return verdict_of(
            status, script["ms"], build=build, environment=self.measured.environment, **extra
        )

    def rematch(self, problem, settings, champion, challenger):
        self.calls.append("rematch")
        old, new = (_script(c).get("again_ms", _script(c)["ms"]) for c in (champion, challenger))
        old = None if champion.strip() in self.flaky else old
        wins = new is not None and (old is None or new < old)
        if None in (old, new):
            old = new = None
        return Rematch(champion_ms=old, challenger_ms=new, challenger_wins=wins, text="timed again")

    def vary(self, problem, settings, code):
        self.calls.append("vary")
        return (Variation(name="odd_sizes", outcome=_script(code).get("odd_sizes", "holds")),)

    def examine(self, problem, settings, code, instrument):
        self.calls.append(instrument)
        return (Finding(kind=instrument, text=f"scripted {instrument}"),)

    def release(self, problem, settings):
        self.calls.append("release")


def _script(code):
    line = next((line for line in code.splitlines() if line.startswith("SCRIPT = ")), None)
    return ast.literal_eval(line.removeprefix("SCRIPT = ")) if line else {"status": "ok", "ms": 5.0}
