"""Problems and stand-in kernels that need no compiler, as stored runs."""

from agent.problems.overrides import apply
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.verdict import Finding, SizeResult
from tests.agent.scripted_judges import verdict_of
from tests.agent.stored_runs import finished
from tests.agent.stories import tried

PROBLEM = """import torch
from torch import nn

batch = 4


class Model(nn.Module):
    def __init__(self, width, rate=0.0):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width)
        self.drop = nn.Dropout(rate)

    def forward(self, x, scale=1.0, shift=None):
        y = self.drop(self.norm(self.linear(x))) * scale
        return y if shift is None else y + shift


def get_inputs():
    return [torch.rand(batch, 16), 2.0]


def get_init_inputs():
    return [16]
"""

PACKING = """import torch
from torch import nn


class ModelNew(nn.Module):
    def __init__(self, width, rate=0.0):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width)
        self.library = torch
        self.packed = None

    def forward(self, x, factor):
        if self.packed is None:
            self.packed = self.linear.weight.t().clone()
        return self.norm(x @ self.packed + self.linear.bias) * factor
"""


def stored(code=PACKING, source=PROBLEM, *, batches=None, findings=(), companions=None, **more):
    """`batches` says of each size whether it falls back."""
    variations = more.pop("variations", None)
    sizes = {f"batch={n}": apply(source, {"batch": str(n)}) for n in batches or ()}
    results = tuple(
        SizeResult(size=f"batch={n}", falls_back=idle, time_ms=n, speedup=3, baseline="eager")
        for n, idle in (batches or {}).items()
    )
    found = tuple(Finding(kind=kind, text="So it is.") for kind in findings)
    verdict = verdict_of("ok", sizes=results, findings=found)
    last = [source, *sizes.values()][-1]
    problem = Problem(name="block", source=last, sizes=sizes, companions=companions or {})
    return finished(
        tried(1, 1.0, code=code, verdict=verdict, variations=variations),
        settings=Settings(**{"mode": "eval", **more}),
        run={"problem": problem},
    )
