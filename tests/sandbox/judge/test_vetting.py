import pytest
import torch

from sandbox.check.draws import Inputs
from sandbox.errors import MachineError, ProblemError
from sandbox.judge import rows
from sandbox.settings import Settings
from tests.sandbox.judge.bodies import QUICK, candidate, problem

pytestmark = pytest.mark.xdist_group("vetting")


@pytest.mark.parametrize(
    ("forward", "flaws"),
    [
        ("return x.softmax(1) * 1e-7", []),
        ("return (x - x.mean(1, keepdim=True)).mean(1)", ["constant"]),
        ("return x.softmax(1).sum(1)", ["constant"]),
        ("return x + torch.randn_like(x)", ["random"]),
        ("return nn.functional.dropout(x, 0.5) * 2", []),
        ("return (x - 0.001).log() + (x - 0.1).log().min()", ["non_finite"]),
    ],
)
def test_flaws_are_found_and_the_reference_still_passes(judges, forward, flaws):
    task = problem(forward)
    assert [flaw.kind for flaw in judges.brief(task, QUICK).flaws] == flaws
    assert judges.judge(task, QUICK, candidate(forward)).status == "no_kernel"
    judges.release(task, QUICK)


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (problem("return x", top="import no_such_module"), "no_such_module.*Install"),
        (problem("return x.view(7)"), r"line 11, in forward: return x.view\(7\)"),
        (problem("return x * float('nan')"), "Nothing can be verified"),
        (problem("return (x @ x.T * 1e9).sin()"), "lost in rounding.*try --precision fp32"),
        (problem("return 'text'"), "must return tensors"),
        (problem("return x", "[object()]"), "cannot be an input"),
        (problem("import os; os.abort()"), "ended its judge"),
    ],
    ids=range(7),
)
def test_a_broken_problem_gets_one_clear_error(judges, task, words):
    with pytest.raises(ProblemError, match=words):
        judges.brief(task, QUICK)


def test_a_backend_that_needs_a_gpu_is_refused_on_the_cpu(judges):
    with pytest.raises(MachineError, match="needs a GPU"):
        judges.brief(problem("return x * 2"), Settings(backend="triton"))


def test_the_brief_has_shapes_operations_and_a_floor(judges):
    forward = "return self.linear(x).relu_().view(-1)"
    brief = judges.brief(problem(forward, init="self.linear = nn.Linear(32, 4)"), QUICK)
    assert [(o.name, o.flops) for o in brief.operations] == [
        ("linear", 2 * 8 * 32 * 4),
        ("relu", 0),
    ]
    assert [(t.name, t.shape) for t in brief.inputs] == [("x", (8, 32))]
    assert brief.moved_bytes == 4 * (8 * 32 + 32 * 4 + 4 + 8 * 4)
    assert brief.floor_ms > 0 and set(brief.baselines_ms) == {"default", "eager"}


@pytest.mark.slow
def test_torch_compile_is_a_baseline_by_default(judges):
    brief = judges.brief(problem("return (x * 2).tanh() + 1"), Settings())
    assert set(brief.baselines_ms) == {"default", "eager", "compile"}
    assert brief.baseline_ms == min(brief.baselines_ms["eager"], brief.baselines_ms["compile"])


@pytest.mark.parametrize(
    ("function", "split"),
    [
        (lambda a, b: a.softmax(1) + b, (0, 1)),
        (lambda a, b: a @ b, (0,)),
        (lambda a, b: a - a.mean(0), ()),
        (lambda a, b: a.cumsum(0), ()),
        (lambda a, b: (a * b).sum(), ()),
    ],
)
def test_only_independent_rows_are_run_in_chunks(function, split):
    def make():
        return Inputs(None, list(torch.rand(2, 9, 9, generator=torch.Generator().manual_seed(0))))

    def forward(inputs):
        return None, [function(*inputs.tensors)]

    assert rows.independent_inputs(forward, make) == split
    if split:
        chunked = rows.in_chunks(forward, make(), split, 4)[1]
        torch.testing.assert_close(chunked, forward(make())[1])
