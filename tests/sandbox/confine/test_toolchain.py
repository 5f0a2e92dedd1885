"""Real compilers and real PyTorch work confined."""

import ctypes
import shutil

import pytest

from sandbox.confine.policy import Policy
from sandbox.confine.run import run

OPENMP = """
extern "C" int threads() {
    int count = 0;
#pragma omp parallel num_threads(3) reduction(+ : count)
    count += 1;
    return count;
}
"""

TRITON = """
import triton
import triton.language as tl

@triton.jit
def double(x, y, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))
"""


@pytest.fixture(scope="module")
def torch_box(new_box):
    box = new_box("none", preload=["torch"])
    with box.nursery:
        yield box


@pytest.fixture
def with_torch(torch_box, isolation):
    torch_box.isolation = isolation
    return torch_box


def compile_confined(command, isolation, folder):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    return run(command, Policy(isolation=isolation), folder, {}, 300)


def test_gxx_builds_a_library(isolation, tmp_path):
    (tmp_path / "a.cpp").write_text(OPENMP)
    command = ["g++", "-fopenmp", "-shared", "-fPIC", "a.cpp", "-o", "a.so"]
    ended = compile_confined(command, isolation, tmp_path)
    assert ended.code == 0, ended.output
    assert hasattr(ctypes.CDLL(tmp_path / "a.so"), "threads")


def test_a_source_cannot_include_the_users_files(isolation, tmp_path):
    scratch, private = tmp_path / "scratch", tmp_path / "private.h"
    scratch.mkdir()
    private.write_text("#error the-secret\n")
    (scratch / "a.cpp").write_text(f'#include "{private}"\n')
    ended = compile_confined(["g++", "-c", "a.cpp"], isolation, scratch)
    assert ended.code == 1
    assert "private.h" in ended.output
    assert "the-secret" not in ended.output


def test_nvcc_builds_a_kernel(isolation, tmp_path):
    (tmp_path / "a.cu").write_text("__global__ void fill(float* x) { *x = 1; }")
    ended = compile_confined(["nvcc", "-cubin", "a.cu"], isolation, tmp_path)
    assert ended.code == 0, ended.output
    assert b"fill" in (tmp_path / "a.cubin").read_bytes()


@pytest.mark.slow
def test_torch_runs_on_several_threads(with_torch):
    with_torch.check("""
        import torch
        torch.set_num_threads(3)
        x = torch.ones(4, 8, 64, 64)
        assert torch.conv2d(x, torch.ones(8, 8, 1, 1)).relu().mean() == 8
        assert len(os.listdir("/proc/self/task")) >= 3
    """)


@pytest.mark.slow
def test_the_stock_extension_build_works(with_torch):
    with_torch.check(f"""
        import ctypes
        from torch.utils.cpp_extension import load_inline
        os.environ["PATH"] += ":" + os.path.dirname(sys.executable)  # for ninja
        library = load_inline(
            "openmp",
            {OPENMP!r},
            extra_cflags=["-fopenmp"],
            is_python_module=False,
            no_implicit_headers=True,
        )
        assert ctypes.CDLL(library).threads() == 3
    """)


@pytest.mark.gpu
def test_cuda_and_its_profiler_work(with_torch):
    code = """
        import torch
        x = torch.ones(4, 8, 64, 64).pin_memory().cuda()
        with torch.profiler.profile() as profile:
            y = torch.conv2d(x, torch.ones(8, 8, 1, 1, device="cuda")) @ x
            assert y.mean() == 8 * 64
        assert any(it.device_type == torch.autograd.DeviceType.CUDA for it in profile.events())
    """
    with_torch.check(code, gpu=True)


@pytest.mark.gpu
def test_triton_works(with_torch):
    code = f"""
        import torch
        with open("kernel.py", "w") as file:
            file.write({TRITON!r})
        sys.path.insert(0, os.getcwd())
        from kernel import double
        x, y = torch.ones(2, 64, device="cuda")
        double[(1,)](x, y, 64)
        assert y.sum() == 128
    """
    with_torch.check(code, gpu=True)


@pytest.mark.gpu
def test_the_gpu_is_out_of_reach_unless_asked_for(with_torch):
    with_torch.check("assert refused(open, '/dev/nvidiactl', 'rb')")
