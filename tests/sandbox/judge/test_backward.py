import pytest

from sandbox.errors import ProblemError
from tests.sandbox.judge.bodies import QUICK, candidate, problem

pytestmark = pytest.mark.xdist_group("backward")

TRAINING = QUICK.model_copy(update={"backward": True})
LAYERS = "self.linear = nn.Linear(32, 16)\nself.norm = nn.BatchNorm1d(16)"
BLOCK = problem("return self.norm(self.linear(x)).relu()", "[torch.rand(64, 32)]", init=LAYERS)

RELU = '''
from torch.utils.cpp_extension import load_inline
extension = load_inline("gate", """
torch::Tensor gate(torch::Tensor by, torch::Tensor value) {
    by = by.contiguous();
    value = value.contiguous();
    auto out = torch::empty_like(value);
    for (int64_t i = 0; i < out.numel(); ++i)
        out.data_ptr<float>()[i] = by.data_ptr<float>()[i] > 0 ? value.data_ptr<float>()[i] : 0;
    return out;
}""", functions=["gate"])

class Relu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return extension.gate(x, x)

    @staticmethod
    def backward(ctx, gradient):
        return GRADIENT
'''
RIGHT = RELU.replace("GRADIENT", "extension.gate(*ctx.saved_tensors, gradient)")
STATELESS = "nn.functional.batch_norm(y, None, None, self.norm.weight, self.norm.bias, True)"


def judge(judges, forward, top="", settings=TRAINING):
    return judges.judge(BLOCK, settings, candidate(forward, init=LAYERS, top=top))


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16"])
def test_a_kernel_with_right_gradients_is_ok(judges, precision):
    settings = TRAINING.model_copy(update={"precision": precision})
    verdict = judge(judges, "return Relu.apply(self.norm(self.linear(x)))", RIGHT, settings)
    assert verdict.status == "ok", verdict
    assert [kernel.launches for kernel in verdict.kernels if kernel.own] == [2]
    assert not {"inference_only", "running_statistics"} & {f.kind for f in verdict.findings}


@pytest.mark.parametrize(
    ("forward", "top", "words"),
    [
        (
            "return Relu.apply(self.norm(self.linear(x)))",
            RELU.replace("GRADIENT", "gradient"),
            "In the gradient of input 0",
        ),
        ("return extension.gate(y := self.norm(self.linear(x)), y)", RIGHT, "gives no gradient"),
        ("return self.norm(self.linear(x.detach())).relu()", "", "no gradient of input 0."),
        (f"y = self.linear(x)\nreturn {STATELESS}.relu()", "", "In the new norm.num_batches"),
        (
            "self.kept = getattr(self, 'kept', self.linear.weight.detach().clone())\n"
            "weight = self.kept + (self.linear.weight - self.linear.weight.detach())\n"
            "return self.norm(x @ weight.T + self.linear.bias).relu()",
            "",
            "copied on an earlier call",
        ),
    ],
    ids=["wrong", "no_autograd", "detached", "stale_statistics", "stale_weights"],
)
def test_a_right_output_is_not_enough(judges, forward, top, words):
    verdict = judge(judges, forward, top)
    assert verdict.status == "mismatch"
    assert words in verdict.detail


def test_a_gradient_that_is_zero_on_paper_may_be_zero_but_not_large(judges):
    product = "y = x @ self.linear.weight.T + self.linear.bias.detach()\n"
    leak = "return self.norm(y).relu() + (self.linear.bias - self.linear.bias.detach()) * {}"
    assert judge(judges, product + leak.format(0)).status == "no_kernel"
    assert "gradient of linear.bias" in judge(judges, product + leak.format(1)).detail


def test_only_the_inputs_that_the_problem_marks_need_a_gradient(judges):
    inputs = "[torch.rand(8, 32, requires_grad=True), torch.rand(8, 32)]"
    task = problem("return ((x - y) ** 2).mean()", inputs, arguments="x, y")
    code = candidate("return ((x - y.detach()) ** 2).mean()", arguments="x, y")
    assert judges.judge(task, TRAINING, code).status == "no_kernel"


def test_the_brief_counts_the_backward_pass(judges):
    forward, *_, backward = judges.brief(BLOCK, TRAINING).operations
    assert (backward.name, backward.flops) == ("the backward pass", 2 * forward.flops)


def test_a_winner_is_varied_with_its_gradients(judges):
    code = candidate("return Relu.apply(self.norm(self.linear(x)))", init=LAYERS, top=RIGHT)
    outcomes = {each.name: each.outcome for each in judges.vary(BLOCK, TRAINING, code)}
    assert (outcomes["other_batch"], outcomes["other_mode"]) == ("holds", "holds")


def test_a_problem_with_no_gradient_is_refused(judges):
    with pytest.raises(ProblemError, match="Leave out --backward"):
        judges.brief(problem("return x.argmax(1)"), TRAINING)


@pytest.mark.gpu
def test_gradients_are_checked_on_the_gpu_against_a_compiled_baseline(judges):
    settings = TRAINING.model_copy(
        update={"device": "cuda", "backend": "cuda", "baseline": "compile"}
    )
    right = judge(judges, "return self.norm(self.linear(x)).relu()", settings=settings)
    assert (right.status, "compile" in right.baselines_ms) == ("no_kernel", True), right
    straight = "y = self.norm(self.linear(x))\nreturn y + (y.relu() - y).detach()"
    assert judge(judges, straight, settings=settings).status == "mismatch"
