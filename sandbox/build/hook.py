"""The `load_inline` that a candidate sees: it has the library built elsewhere, and loads it."""

import functools
import importlib.util
import inspect
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

from sandbox.build.records import BuildRequest, BuildResult
from sandbox.verdict import Diagnostic

Send = Callable[[BuildRequest], tuple[BuildResult, int | None]]

_LISTS = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths")
_SWITCHES = ("is_python_module", "with_pytorch_error_handling", "no_implicit_headers")


class BuildFailed(RuntimeError):
    """A `RuntimeError`, as PyTorch raises when a build fails."""

    def __init__(self, name: str, result: BuildResult) -> None:
        errors = "\n".join(diagnostic.message for diagnostic in result.diagnostics)
        super().__init__(f"Error building extension '{name}': {errors}")
        self.result = result


def install(send: Send) -> None:
    """Routes `load_inline` and `load` to `send`, whose descriptor is read and then closed."""
    loader = _Loader(send)
    _replace("load_inline", loader.load_inline)
    _replace("load", loader.load)


def _replace(name: str, handler: Callable[[dict[str, Any]], object]) -> None:
    original = getattr(cpp_extension, name)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def replacement(*args: object, **kwargs: object) -> object:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return handler(call.arguments)

    setattr(cpp_extension, name, replacement)


class _Loader:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._folder = Path.cwd()
        self._loaded: dict[str, dict[str, object]] = {}

    def load_inline(self, arguments: dict[str, Any]) -> object:
        request = _request(arguments)
        versions = self._loaded.setdefault(request.name, {})
        key = request.model_dump_json()
        if key not in versions:
            # As PyTorch does: pybind11 would hand back the first module of that name.
            name = f"{request.name}_v{len(versions)}" if versions else request.name
            versions[key] = self._build(request.model_copy(update={"name": name}))
        return versions[key]

    def load(self, arguments: dict[str, Any]) -> object:
        sources = arguments["sources"]
        paths = [Path(source) for source in ([sources] if isinstance(sources, str) else sources)]
        cuda = [path.read_text() for path in paths if path.suffix in (".cu", ".cuh")]
        cpp = [path.read_text() for path in paths if path.suffix not in (".cu", ".cuh")]
        if len(cuda) > 1 or len(cpp) > 1 or arguments["is_standalone"]:
            raise RuntimeError("load takes one C++ file and one CUDA file here: use load_inline")
        inline = {"cpp_sources": cpp, "cuda_sources": cuda, "no_implicit_headers": True}
        return self.load_inline(arguments | inline)

    def _build(self, request: BuildRequest) -> object:
        result, descriptor = self._send(request)
        if descriptor is None:
            raise BuildFailed(request.name, result)
        path = Path(tempfile.mkdtemp(prefix="extension-", dir=self._folder)) / "library.so"
        with os.fdopen(descriptor, "rb") as library, path.open("wb") as copy:
            shutil.copyfileobj(library, copy)
        try:
            return _import(request, path)
        except (ImportError, OSError) as error:
            # PyTorch links without checking, so a linker's error shows only now.
            message = str(error.__cause__ or error).removeprefix(f"{path}: ")
            update = {"library": None, "diagnostics": (Diagnostic(message=_explain(message)),)}
            raise BuildFailed(request.name, result.model_copy(update=update)) from None


def _request(arguments: dict[str, Any]) -> BuildRequest:
    if arguments.get("sycl_sources") or arguments["with_sycl"]:
        raise RuntimeError("SYCL sources cannot be built here")
    folder = arguments["build_directory"]
    if folder and not Path(folder).is_dir():
        raise FileNotFoundError(f"build_directory does not exist: {folder}")
    return BuildRequest(
        name=arguments["name"],
        cpp_sources=_sources(arguments["cpp_sources"]),
        cuda_sources=_sources(arguments["cuda_sources"] or []),
        functions=_functions(arguments.get("functions")),
        with_cuda=arguments["with_cuda"],
        arch_list=os.environ.get("TORCH_CUDA_ARCH_LIST") or None,
        **{name: arguments[name] or () for name in _LISTS},
        **{name: bool(arguments[name]) for name in _SWITCHES if name in arguments},
    )


def _sources(sources: object) -> tuple[str, ...]:
    if isinstance(sources, str):
        return (sources,)
    if isinstance(sources, list):
        return tuple(sources)
    raise TypeError(f"Expected sources to be a string or a list, but got {type(sources)}")


def _functions(functions: object) -> dict[str, str] | None:
    if functions is None:
        return None
    if isinstance(functions, str):
        functions = [functions]
    if isinstance(functions, list):
        functions = {name: name for name in functions}
    if not isinstance(functions, dict):
        raise ValueError(f"Expected 'functions' to be a list or dict, but was {type(functions)}")
    return {str(name): str(docstring) for name, docstring in functions.items()}


def _import(request: BuildRequest, path: Path) -> object:
    if not request.is_python_module:
        torch.ops.load_library(str(path))
        return str(path)
    spec = importlib.util.spec_from_file_location(request.name, path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _explain(message: str) -> str:
    if message.startswith("undefined symbol: "):
        name = torch._C._demangle(message.removeprefix("undefined symbol: "))
        return f"undefined symbol: {name} is declared, but has no definition with these types"
    if "PyInit_" in message:
        return f"{message}: pass functions=[...] to load_inline, or write a PYBIND11_MODULE"
    return message
