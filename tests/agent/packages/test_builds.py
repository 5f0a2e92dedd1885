"""Real answers, unchanged, through a real `pip install`."""

import pytest

from agent.export.package.folder import write_package
from agent.export.selection import Kernel
from tests.agent.packages.environment import Environment
from tests.agent.packages.kernels import stored

pytestmark = pytest.mark.slow

PROBLEM = """import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return (x + 1) * 2

def get_inputs():
    return [torch.rand(4, 16)]

def get_init_inputs():
    return []
"""

SCATTERED = """import torch
import torch.utils.cpp_extension as extension
from torch.utils.cpp_extension import load_inline as build

def doubler():
    source = "torch::Tensor f(torch::Tensor x) { return x * 2; }"
    return extension.load_inline("same", source, functions=["f"])

class ModelNew(torch.nn.Module):
    def __init__(self):
        super().__init__()
        source = ["torch::Tensor f(torch::Tensor x) { return x + 1; }"]
        self.adder = build(name="same", cpp_sources=source, functions=["f"], verbose=True)

    def forward(self, x):
        return doubler().f(self.adder.f(x))
"""

LAZY_CUDA = '''import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void each(const float* x, float* y) { y[threadIdx.x] = (x[threadIdx.x] + ONE) * 2; }
torch::Tensor f(torch::Tensor x) {
    auto y = torch::empty_like(x);
    each<<<1, x.numel()>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
"""
FLAGS = [f"-DONE={int(torch.cuda.is_available() and torch.cuda.get_device_capability() > (5,))}"]

def library():
    declaration = "torch::Tensor f(torch::Tensor x);"
    return load_inline("lazy", declaration, SOURCE, functions=["f"], extra_cuda_cflags=FLAGS)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return library().f(x)
'''

TRITON = """import torch
import triton
import triton.language as tl

@triton.autotune([triton.Config({}, num_warps=n) for n in (1, 2)], key=[])
@triton.jit
def each(x, y):
    at = tl.arange(0, 64)
    tl.store(y + at, (tl.load(x + at) + 1) * 2)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        each[(1,)](x, y := torch.empty_like(x))
        return y
"""


def install(folder, code, arch="sm_90", options=(), variables=None, versions=None, **settings):
    run = stored(code, PROBLEM, **settings)
    verdict = run.best.verdict
    card = verdict.environment.model_copy(update={"arch": arch, "versions": versions or {}})
    best = run.best.but(verdict=verdict.model_copy(update={"environment": card}))
    write_package(folder / "out", Kernel(run.run, best), "quick", with_data=False)
    environment = Environment(folder / "venv")
    environment.install(folder / "out", *options, **variables or {})
    return environment


def test_builds_in_a_constructor_and_in_a_call_are_made_at_install(tmp_path):
    environment = install(tmp_path, SCATTERED, options=["--no-build-isolation"])
    assert "agrees" in environment.python("-m", "quick.parity", CXX="/no/compiler")


@pytest.mark.parametrize(("code", "libraries"), [(LAZY_CUDA, 1), (TRITON, 0)], ids=["cu", "triton"])
def test_a_gpu_package_installs_with_no_gpu(tmp_path, code, libraries):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    environment = install(tmp_path, code, variables=hidden, device="cuda", backend="cuda")
    assert len(list(environment.folder.glob("lib/*/*/quick/built/*/*.so"))) == libraries
    call = "import quick, torch; print(quick.Model()(torch.zeros(4, 16)).sum().item())"
    assert environment.python("-c", call, **hidden) == "128.0\n"


def test_it_builds_for_the_architectures_that_it_was_judged_with(tmp_path):
    check = "#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)\n#error\n#endif\n"
    environment = install(
        tmp_path,
        LAZY_CUDA.replace("__global__", f"{check}__global__"),
        variables={"CUDA_VISIBLE_DEVICES": "", "TORCH_CUDA_ARCH_LIST": ""},
        versions={"TORCH_CUDA_ARCH_LIST": "9.0a"},
        device="cuda",
        backend="cuda",
    )
    assert len(list(environment.folder.glob("lib/*/*/quick/built/*/*.so"))) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("code", [LAZY_CUDA, TRITON], ids=["cu", "triton"])
def test_a_gpu_package_runs_its_kernel(tmp_path, code):
    import torch

    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    environment = install(tmp_path, code, arch, device="cuda", backend="cuda")
    assert "agrees" in environment.python("-m", "quick.parity")
