"""The two files that `load_inline` writes. Both builds compile the same text, line for line."""

from sandbox.build.records import BuildRequest

CPP = "main.cpp"
CUDA = "cuda.cu"

_IMPLICIT = {CPP: ("torch/extension.h",), CUDA: ("torch/types.h", "cuda.h", "cuda_runtime.h")}


def units(request: BuildRequest) -> dict[str, str]:
    """Each file's text, by its name."""
    parts = {CPP: (*request.cpp_sources, *binding(request))}
    if request.cuda_sources:
        parts[CUDA] = request.cuda_sources
    return {name: "\n".join((*_implicit(request, name), *parts[name])) for name in parts}


def binding(request: BuildRequest) -> list[str]:
    """The lines that `functions=[...]` adds to the end of the C++ file."""
    if request.functions is None:
        return []
    wrap = "torch::wrap_pybind_function({})" if request.with_pytorch_error_handling else "{}"
    definitions = [
        f'm.def("{name}", {wrap.format(name)}, "{docstring}");'
        for name, docstring in request.functions.items()
    ]
    return ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *definitions, "}"]


def _implicit(request: BuildRequest, name: str) -> list[str]:
    headers = () if request.no_implicit_headers else _IMPLICIT[name]
    return [f"#include <{header}>" for header in headers]
