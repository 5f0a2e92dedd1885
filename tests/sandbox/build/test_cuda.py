import re
from pathlib import Path

import pytest
import torch

from sandbox.build.records import BuildRequest

pytestmark = pytest.mark.usefixtures("nvcc")

DECLARATIONS = """
torch::Tensor forward(torch::Tensor x, float shift);
int count_launches();
float dot(torch::Tensor x);
void check(int error);
"""


@pytest.fixture(scope="module", params=["fast", pytest.param("stock", marks=pytest.mark.slow)])
def built(request, load, sources):
    module, result = load(
        stock=request.param == "stock",
        name=f"kernels_{request.param}",
        cpp_sources=DECLARATIONS,
        cuda_sources=sources["kernels.cu"],
        functions=["forward", "count_launches", "dot", "check"],
        extra_cuda_cflags=["-O3", "-Xptxas -O3"],
        extra_ldflags=["-lcublas"],
    )
    assert (result.method, result.fallback) == (request.param, None)
    return module, result


def test_kernels_are_described(built):
    kernels = sorted(built[1].kernels, key=lambda kernel: kernel.name)
    assert [(it.name, it.shared_bytes, it.tensor_cores, it.half_precision) for it in kernels] == [
        ("multiply", 0, True, False),
        ("reverse", 128, False, True),
        ("scale", 0, False, False),
        ("scale", 0, False, False),
    ]
    assert all(kernel.registers > 0 and kernel.spill_bytes == 0 for kernel in kernels)


def test_the_library_holds_the_machine_code_and_registers_each_kernel(built):
    library = Path(built[1].library).read_bytes()
    assert bytes.fromhex("50ed55ba") in library  # what a fat binary starts with
    for kernel in built[1].kernels:
        assert f".text.{kernel.symbol}\0".encode() in library
        assert f"\0{kernel.symbol}\0".encode() in library


def test_host_code_runs_without_a_gpu(built):
    with pytest.raises(RuntimeError, match=r"^expected CUDA, got cpu$"):
        built[0].forward(torch.ones(32), 0)


@pytest.mark.gpu
def test_kernels_run_on_the_current_stream(built):
    module, before = built[0], built[0].count_launches()
    for dtype in (torch.float32, torch.float64):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.arange(32, dtype=dtype, device="cuda")
            assert module.forward(x, 0.5).tolist() == (2 * x + 0.5).flip(0).tolist()
    assert module.count_launches() == before + 2


@pytest.mark.gpu
def test_cublas_takes_torchs_handle(built):
    assert built[0].dot(torch.full((8,), 2.0, device="cuda")) == 32


@pytest.mark.gpu
def test_a_cuda_error_is_raised_as_torch_does(built):
    with pytest.raises(RuntimeError, match="CUDA error: invalid argument"):
        built[0].check(1)


@pytest.fixture(scope="module")
def with_libraries(load, sources):
    return load(
        name="libraries",
        cpp_sources="std::vector<torch::Tensor> forward(torch::Tensor x);",
        cuda_sources=sources["libraries.cu"],
        functions=["forward"],
    )


@pytest.mark.slow
def test_the_toolkits_libraries_take_the_fast_build(with_libraries):
    result = with_libraries[1]
    assert result.fallback is None
    assert [it.name for it in result.kernels if it.tensor_cores] == ["product"]


@pytest.mark.gpu
def test_halves_accessors_and_tensor_cores_run(with_libraries):
    module, result = with_libraries
    x = (torch.arange(256, device="cuda") % 7).view(16, 16).half()
    squares, product = module.forward(x)
    assert result.fallback is None
    assert torch.equal(squares, x * x)
    assert torch.equal(product, x.float() @ x.float())


def test_errors_in_device_code_and_bindings_come_from_the_fast_build(run_candidate):
    text = '''source = """
__global__ void add(half* x) {
  x[0] = x[1];
  x[stride] = x[0];
}
torch::Tensor run(torch::Tensor x) { at::cuda::getCurrentCUDAStream(); return x; }
"""
try:
    load_inline(name="wrong", cpp_sources="", cuda_sources=source,
                functions=["run"])
except RuntimeError:
    pass
'''
    _, (result,) = run_candidate(text)
    assert result.method == "fast"
    assert [it.line for it in result.diagnostics] == [10, 4, 6]
    undeclared, undefined, no_header = (it.message for it in result.diagnostics)
    assert "must be declared in cpp_sources" in undeclared
    assert undefined == 'identifier "stride" is undefined'
    assert 'no member "getCurrentCUDAStream"' in no_header


def build_kernel(builder, body, **arguments):
    source = f"__global__ void kernel(half* x) {{ {body} }}"
    return builder.build(BuildRequest(name="one", cuda_sources=[source], **arguments), source)


def test_half_operators_are_off_as_in_the_stock_build(builder):
    result = build_kernel(builder, "x[0] = 1.0f;")
    assert (result.method, result.library) == ("fast", None)
    assert result.diagnostics[0].line == 1


def test_the_candidates_architecture_is_used(builder):
    hopper_only = 'asm volatile("wgmma.fence.sync.aligned;");'
    refused = build_kernel(builder, hopper_only, arch_list="8.0")
    assert refused.method == "fast"
    assert re.match(r"ptxas .*wgmma.*sm_80", refused.diagnostics[0].message)
    flags = ["-gencode", "arch=compute_90a,code=sm_90a"]
    accepted = build_kernel(builder, hopper_only, arch_list="8.0", extra_cuda_cflags=flags)
    assert (accepted.method, accepted.diagnostics) == ("fast", ())
    assert "for 'sm_90a'" in accepted.log


def test_answers_with_the_same_flags_each_get_their_own_name(load):
    source = """
    #define QUOTED(word) #word
    #define TEXT(macro) QUOTED(macro)
    std::string name() { return TEXT(TORCH_EXTENSION_NAME); }
    """
    for name in ("first_of_two", "second_of_two"):
        module, result = load(
            name=name, cpp_sources="std::string name();", cuda_sources=source, functions=["name"]
        )
        assert (result.method, module.name()) == ("fast", name)
