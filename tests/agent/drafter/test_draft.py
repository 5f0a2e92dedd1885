"""What a draft says and when it steps aside. `test_judged_drafts.py` runs its kernels."""

import subprocess
import sys

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import cpp_extension

from agent.drafter.draft import CannotDraft, draft
from agent.drafter.reference import model_source
from agent.extract.code import extract
from agent.problems.load import bundled_names, load_problem
from sandbox.brief import Brief, Environment
from sandbox.build.builder import Builder
from sandbox.build.records import BuildRequest
from sandbox.build.toolchain import find_cuda
from sandbox.confine.detect import detect
from sandbox.confine.policy import Policy
from sandbox.errors import MachineError
from sandbox.graph.trace import trace
from sandbox.local import cache_folder
from sandbox.problem import Problem
from sandbox.settings import Settings
from tests.agent.drafter.chains import random_problem

SOURCE = '''\
import torch
from torch import nn


class Model(nn.Module):
    """Used so: ```Model(2.0)(x)```"""

    def __init__(self, scale):
        super().__init__()
        self.linear, self.norm, self.scale = nn.Linear(5, 5), nn.BatchNorm1d(5), scale

    def forward(self, x):
        return {}


def get_inputs():
    return [torch.rand(4, 5)]


def get_init_inputs():
    return [2.0]
'''


def problem_of(expression):
    return Problem(name="example", source=SOURCE.format(expression))


def names_in(source):
    names = {"__name__": "example"}
    exec(source, names)
    return names


def brief_of(problem):
    """Only what the drafter reads."""
    names = names_in(problem.source)
    arguments = names["get_init_inputs"]()
    with FakeTensorMode():
        model, inputs = names["Model"](*arguments), names["get_inputs"]()
    return Brief.model_construct(
        environment=Environment.model_construct(cores=100),
        init_inputs=repr(arguments),
        graph=trace(model, inputs),
    )


def codes(problem, backend="cpp"):
    drafts = draft(problem, Settings(backend=backend), brief_of(problem))
    return {variant.label: extract(variant.reply).code for variant in drafts}


class Launched(Exception):
    pass


class Unbuilt:
    def __getattr__(self, name):
        raise Launched


@pytest.fixture
def classes(monkeypatch):
    monkeypatch.setattr(cpp_extension, "load_inline", lambda **_: Unbuilt())
    names = names_in(codes(problem_of("self.norm(self.linear(x)) * self.scale"))["contiguous"])
    return names["Model"], names["ModelNew"]


@torch.no_grad()
def test_the_drafted_call_reaches_the_kernels_however_the_constructor_is_called(classes):
    for model in (classes[1](2.0), classes[1](scale=2.0)):
        assert model.state_dict().keys() == classes[0](2.0).state_dict().keys()
        with pytest.raises(Launched):
            model(torch.rand(4, 5))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model(2.0)(torch.rand(3, 5)),
        lambda model: model(3.0)(torch.rand(4, 5)),
        lambda model: model(2.0).eval()(torch.rand(4, 5)),
        lambda model: model(2.0).double()(torch.rand(4, 5).double()),
        lambda model: torch.autocast("cpu")(model(2.0))(torch.rand(4, 5)),
        lambda model: torch.enable_grad()(model(2.0))(torch.rand(4, 5)),
    ],
    ids=["size", "constructor", "mode", "dtype", "autocast", "gradients"],
)
@torch.no_grad()
def test_any_other_call_goes_to_the_reference(classes, call):
    results = []
    for model in classes:
        torch.manual_seed(0)
        results.append(call(model))
    assert torch.equal(*results)


def test_an_unknown_operation_stays_a_pytorch_call_between_kernels():
    code = codes(problem_of("x.relu().cumsum(1).tanh()"))["contiguous"]
    assert code.count("= fused_kernels.") == 2
    assert "torch.ops.aten.cumsum.default(y1, dim=1" in code


@pytest.mark.parametrize("backend", ["cpp", "cuda"])
@pytest.mark.parametrize("name", bundled_names())
def test_every_bundled_problem_has_drafts_at_full_size(name, backend):
    drafts = codes(load_problem(name), backend)
    assert ("channels last" in drafts) == name.startswith("conv")
    assert all(("__global__" in code) == (backend == "cuda") for code in drafts.values())


@pytest.mark.parametrize("name", ["residual_layernorm", "rmsnorm_gate", "distillation_loss"])
def test_reductions_along_one_row_share_a_kernel(name):
    assert codes(load_problem(name), "cuda")["contiguous"].count("__global__") == 1


def test_indices_widen_for_a_tensor_of_over_two_billion_elements():
    small, large = (
        codes(load_problem("rmsnorm_gate", {"batch_size": rows}), "cuda")["contiguous"]
        for rows in ("4096", str(2**21))
    )
    assert "const int64_t n" in large and "const int n" in small


@pytest.mark.parametrize(
    ("expression", "backend", "changes", "reason"),
    [
        ("self.linear(x)", "cpp", {}, r"finds none .*\(linear\)"),
        ("x.double().relu()", "cpp", {}, "float32"),
        ("x.relu().as_strided([2], [3])", "cpp", {}, "lie in memory"),
        ("x.relu()", "triton", {}, "not Triton"),
        ("x.relu()", "cpp", {"graph": None, "untraceable": "it hums"}, "traced: it hums"),
        ("x.relu()", "cpp", {"init_inputs": "[ReLU()]"}, "plain values"),
    ],
)
def test_it_says_why_it_has_nothing_to_offer(expression, backend, changes, reason):
    problem = problem_of(expression)
    with pytest.raises(CannotDraft, match=reason):
        draft(problem, Settings(backend=backend), brief_of(problem).model_copy(update=changes))


def test_a_draft_carries_only_what_the_model_needs():
    source = (
        '"""A problem."""\nimport functools\nA, size = 1, 2\nB = A + 1\nunused = 3\nprint(B)\n'
        "@functools.cache\ndef helper(unused):\n    return B + unused  # why\n"
        "class Model:\n    size = size\n    def forward(self):\n        return helper(1)\n"
        "def get_inputs(): ...\nif __name__ == '__main__':\n    get_inputs()\n"
    )
    kept = model_source(source)
    assert names_in(kept)["Model"]().forward() == 3
    assert "# why" in kept
    assert not any(word in kept for word in ("unused = 3", "print", "get_inputs", "A problem"))


def test_the_drafter_does_not_import_torch():
    check = "import sys, agent.drafter.draft; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_cuda_drafts_compile_without_a_gpu(monkeypatch, seed):
    try:
        find_cuda()
    except MachineError as error:
        pytest.skip(str(error))
    asked = {}
    monkeypatch.setattr(cpp_extension, "load_inline", asked.update)
    problem = Problem(name="chains", source=random_problem(seed, chains=8))
    code = next(iter(codes(problem, "cuda").values()))
    names_in(code)
    request = BuildRequest(
        name=asked["name"],
        cpp_sources=[asked["cpp_sources"]],
        cuda_sources=[asked["cuda_sources"]],
        functions={name: name for name in asked["functions"]},
        extra_cuda_cflags=asked["extra_cuda_cflags"],
    )
    result = Builder(cache_folder(), "9.0", Policy(isolation=detect())).build(request, code)
    assert result.library, result.log
    assert result.method == "fast"
    assert len(result.kernels) == len(asked["functions"])
