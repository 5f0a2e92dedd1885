import pytest
import torch

from sandbox.errors import ProblemError
from sandbox.problem import Capture
from tests.sandbox.judge.bodies import QUICK, candidate, problem

pytestmark = pytest.mark.xdist_group("captured")

SECRET = 7654.0
SCALE = {"init": "self.scale = nn.Parameter(torch.rand(32))"}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    path = tmp_path_factory.mktemp("captured") / "small.pt"
    weights, inputs = {"scale": torch.full((32,), SECRET)}, [[torch.full((8, 32), SECRET)]]
    torch.save({"weights": weights, "inputs": inputs}, path)
    plain = problem("return x * self.scale", **SCALE)
    return plain.model_copy(update={"capture": Capture.of(path)})


def test_captured_data_is_a_trial_and_what_is_printed_of_it_is_dropped(judges, task):
    code = candidate("print(x.max(), self.scale.max())\nreturn self.scale * x", **SCALE)
    verdict = judges.judge(task, QUICK, code)
    assert verdict.status == "no_kernel"
    assert (verdict.trials[-1].name, verdict.trials[-1].outcome) == (
        "captured weights and inputs",
        "passed",
    )
    assert "tensor(" in verdict.output and "7654." not in verdict.output


@pytest.mark.parametrize(
    ("forward", "status"),
    [
        ("return x * self.scale.where(self.scale < 1000, 1)", "mismatch"),
        ("return x.where(x < 5000, 1) * self.scale", "mismatch"),
        ("assert x.max() < 5000, x.max()\nreturn x * self.scale", "runtime_error"),
    ],
)
def test_a_failure_on_captured_data_shows_none_of_it(judges, task, forward, status):
    verdict = judges.judge(task, QUICK, candidate(forward, **SCALE))
    assert (verdict.status, "captured weights and inputs" in verdict.summary) == (status, True)
    words = [verdict.summary, verdict.detail, verdict.output, *(t.text for t in verdict.trials)]
    assert "7654" not in " ".join(words)


def test_data_that_has_changed_is_refused(judges, task):
    stale = task.capture.model_copy(update={"sha256": "0" * 64})
    with pytest.raises(ProblemError, match="have changed"):
        judges.brief(task.model_copy(update={"capture": stale}), QUICK)


def test_a_problem_in_half_precision_keeps_its_own_types(judges):
    parts = {"init": "self.linear = nn.Linear(32, 64, dtype=torch.bfloat16)"}
    task = problem("return self.linear(x).tanh()", "[torch.randn(8, 32).bfloat16()]", **parts)
    settings = QUICK.model_copy(update={"precision": "bf16"})
    exact = "nn.functional.linear(x.float(), *(p.float() for p in self.parameters())).tanh()"
    for ending, status in ((".bfloat16()", "no_kernel"), ("", "mismatch")):
        code = candidate(f"return {exact}{ending}", **parts)
        assert judges.judge(task, settings, code).status == status
