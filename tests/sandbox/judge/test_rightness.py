import pytest

from tests.sandbox.judge.bodies import QUICK, candidate, kinds, problem

pytestmark = pytest.mark.xdist_group("rightness")

DOUBLE = problem("return x * 2")
LINEAR = {"init": "self.linear = nn.Linear(32, 64)"}
NORM = {"init": "self.norm = nn.BatchNorm1d(32)"}


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        ("return (x * 2).double()", "float64[8, 32], where the reference returns float32[8, 32]"),
        ("return (x * 2,)", "(float32[8, 32],)"),
        ("return (x * 2)[None]", "float32[1, 8, 32]"),
        ("return None", "returns None"),
        ("return (x * 2).as_subclass(type('Lazy', (torch.Tensor,), {}))", "a Lazy"),
        ("return torch.mul(x, 2, out=KEPT)", "the same memory twice"),
        ("return x * 2 + torch.empty(8, 32) * 0", "NaN"),
    ],
)
def test_an_output_of_another_kind_is_a_mismatch(judges, forward, words):
    verdict = judges.judge(DOUBLE, QUICK, candidate(forward, top="KEPT = torch.zeros(8, 32)"))
    assert verdict.status == "mismatch"
    assert words in verdict.detail


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("def f(:\n", "compile_error", "line 1"),
        ("x = 1\n", "no_code", "no ModelNew"),
        ("import no_such_module\n", "runtime_error", "no_such_module"),
        ("from fuseloop_problem import Model as ModelNew\n", "runtime_error", "No module"),
        (candidate("raise SystemExit(3)"), "runtime_error", "SystemExit"),
        (candidate("raise ValueError('\\ud800')"), "runtime_error", "ValueError"),
        (candidate("return x.unsqueeze_(0)[0] * 2"), "violation", "shape or place of an input"),
        ("#" * (2 << 20), "violation", "limit of 1 MiB"),
    ],
    ids=range(8),
)
def test_a_broken_candidate_is_told_why(judges, code, status, words):
    verdict = judges.judge(DOUBLE, QUICK, code)
    assert (verdict.status, words in verdict.summary) == (status, True), verdict.summary


def test_a_traceback_has_the_candidates_own_lines(judges):
    verdict = judges.judge(DOUBLE, QUICK, candidate("print('hello')\nreturn x.view(7)"))
    assert "line 12, in forward: return x.view(7)" in verdict.detail
    assert "hello" in verdict.output


def test_scalars_nested_inputs_and_several_outputs(judges):
    forward = "return {'a': x * k, 'b': [pair[0] + pair[1], x.sum().item(), None]}"
    inputs = "(torch.rand(4, 9).T.cuda(), 2.5, (torch.rand(3), torch.rand(3)))"
    task = problem(forward, inputs, arguments="x, k, pair", top="print('chatter')")
    for text, status in ((forward, "no_kernel"), (forward.replace("sum", "mean"), "mismatch")):
        code = candidate(f"assert not x.is_contiguous()\n{text}", arguments="x, k, pair")
        assert judges.judge(task, QUICK, code).status == status


@pytest.mark.parametrize(
    ("precision", "passing"),
    [("fp32", ()), ("tf32", ("float16",)), ("bf16", ("float16", "bfloat16"))],
)
def test_the_precision_sets_the_allowance(judges, precision, passing):
    task = problem("return self.linear(x)", **LINEAR)
    settings = QUICK.model_copy(update={"precision": precision})
    for dtype in ("float16", "bfloat16"):
        rounded = f"x.to(torch.{dtype}).float(), self.linear.weight.to(torch.{dtype}).float()"
        code = candidate(f"return nn.functional.linear({rounded}, self.linear.bias)", **LINEAR)
        assert judges.judge(task, settings, code).status.is_right == (dtype in passing)


def test_the_kernelbench_protocol_is_that_benchmarks_check(judges):
    settings = QUICK.model_copy(update={"protocol": "kernelbench"})
    task = problem("return x.relu()")
    identity = judges.judge(task, settings, candidate("return x.clone()"))
    assert (identity.status, identity.kernelbench_pass) == ("no_kernel", True)
    assert (identity.baseline, list(identity.baselines_ms)) == ("default", ["default"])
    assert judges.judge(task, settings, candidate("return x + 1e-3")).status == "mismatch"


def test_layers_made_in_another_order_get_the_references_weights(judges):
    layers = ["self.a = nn.Linear(32, 32)", "self.b = nn.Linear(32, 32)"]
    task = problem("return self.b(self.a(x))", init="\n".join(layers))
    code = candidate("return self.b(self.a(x))", init="\n".join(reversed(layers)))
    verdict = judges.judge(task, QUICK, code)
    assert (verdict.status, verdict.kernelbench_pass) == ("no_kernel", False)


def test_the_mode_decides_which_statistics_are_right(judges):
    task = problem("return self.norm(x)", **NORM)
    batch = "nn.functional.batch_norm(x, None, None, self.norm.weight, self.norm.bias, True)"
    code = candidate(f"return {batch}", **NORM)
    training = judges.judge(task, QUICK, code)
    assert training.status == "no_kernel" and "running_statistics" in kinds(training)
    assert judges.judge(task, QUICK.model_copy(update={"mode": "eval"}), code).status == "mismatch"
    assert judges.vary(task, QUICK, code)[-1].outcome == "wrong"


def test_a_reference_that_keeps_state_needs_a_candidate_that_does(judges):
    parts = {"init": "self.total = torch.zeros(8, 32)"}
    forward = "self.total = self.total / 2 + x\nreturn self.total * 1"
    task = problem(forward, **parts)
    assert judges.judge(task, QUICK, candidate(forward, **parts)).status == "no_kernel"
    assert judges.judge(task, QUICK, candidate("return x * 1", **parts)).status == "mismatch"


def test_a_trial_on_which_the_reference_is_nan_is_skipped_and_says_so(judges):
    verdict = judges.judge(problem("return x.sqrt()"), QUICK, candidate("return x.abs().sqrt()"))
    outcomes = {trial.name: trial.outcome for trial in verdict.trials}
    assert verdict.status == "no_kernel"
    assert (outcomes["signed inputs"], outcomes["large inputs"]) == ("skipped", "passed")


@pytest.mark.parametrize(
    ("forward", "outcome", "status"),
    [
        ("return x * 2", "falls_back", "no_kernel"),
        ("assert x.shape == (8, 32)\nreturn x * 2", "refuses", "violation"),
        ("return x * (x.numel() / 128)", "wrong", "mismatch"),
    ],
)
def test_other_sizes_are_reported_and_can_be_required(judges, forward, outcome, status):
    code = candidate(forward)
    assert [v.outcome for v in judges.vary(DOUBLE, QUICK, code)[:2]] == [outcome, outcome]
    strict = QUICK.model_copy(update={"any_shape": True})
    assert judges.judge(DOUBLE, strict, code).status == status


def test_the_limit_on_launches_is_checked(judges):
    settings = QUICK.model_copy(update={"max_kernels": 1})
    assert judges.judge(DOUBLE, settings, candidate("return x + x")).status == "no_kernel"
    verdict = judges.judge(DOUBLE, settings, candidate("return x * 4 / 2"))
    assert (verdict.status, "2 launches" in verdict.summary) == ("violation", True)
