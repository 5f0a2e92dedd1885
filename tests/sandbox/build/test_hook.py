import pytest
import torch

from sandbox.build.hook import BuildFailed


def test_each_call_gets_its_own_module_even_under_one_name(run_candidate):
    scope, results = run_candidate("""
def make(number):
    return load_inline("same", [f"int value() {{ return {number}; }}"], functions="value")
modules = [make(1), make(2), make(1)]
""")
    assert [module.value() for module in scope["modules"]] == [1, 2, 1]
    assert [result.method for result in results] == ["fast", "fast"]


def test_a_module_may_bind_itself(load):
    source = """
        int half(int n) { if (n % 2) throw std::invalid_argument("odd"); return n / 2; }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("halved", &half, "Halves"); }
    """
    module, result = load(name="own", cpp_sources=source)
    assert (result.method, module.halved(4)) == ("fast", 2)
    with pytest.raises(ValueError, match="odd"):
        module.halved(3)


def test_functions_may_have_docstrings(load):
    module, _ = load(name="told", cpp_sources="void f() {}", functions={"f": "Does nothing"})
    assert module.f() is None
    assert "Does nothing" in module.f.__doc__


def test_a_declaration_with_no_definition_is_a_build_failure(load):
    source = "int f(torch::Tensor x, int n);"
    with pytest.raises(BuildFailed, match=r"undefined symbol: f\(at::Tensor, int\)") as failure:
        load(name="undefined", cpp_sources=source, functions=["f"])
    assert (failure.value.result.method, failure.value.result.library) == ("fast", None)


def test_a_library_with_nothing_bound_says_what_to_do(load):
    with pytest.raises(BuildFailed, match=r"pass functions=\[\.\.\.\]"):
        load(name="unbound", cpp_sources="int f() { return 1; }")


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"functions": ("f",)}, ValueError),
        ({"cpp_sources": None}, TypeError),
        ({"extra_cflag": []}, TypeError),
        ({"build_directory": "missing"}, FileNotFoundError),
    ],
)
def test_arguments_that_pytorch_refuses_are_refused(load, arguments, kind):
    with pytest.raises(kind):
        load(**{"name": "refused", "cpp_sources": ""} | arguments)


def test_load_builds_files_with_the_stock_build(run_candidate):
    scope, (result,) = run_candidate("""
import ctypes, pathlib
pathlib.Path("plain.cpp").write_text('extern "C" int seven() { return 7; }')
seven = ctypes.CDLL(load("plain", ["plain.cpp"], is_python_module=False)).seven()
""")
    assert (scope["seven"], result.method) == (7, "stock")
    assert result.fallback == "it chooses its own headers"


@pytest.mark.slow
def test_operators_can_be_registered(load):
    source = """
        torch::Tensor twice(torch::Tensor x) { return x * 2; }
        TORCH_LIBRARY(fuseloop_test, m) { m.def("twice", twice); }
    """
    _, result = load(name="registered", cpp_sources=source, is_python_module=False)
    assert result.fallback == "it uses the macro TORCH_LIBRARY"
    assert torch.ops.fuseloop_test.twice(torch.ones(1)).item() == 2
