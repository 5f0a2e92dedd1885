"""The `load_inline` that the kernel sees. The install compiles, and ever after it only loads."""

import hashlib
import importlib.util
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch

from .record import BUILT, PACKAGE, RECORD
from .toolchain import prepared

_IDLE = ("build_directory", "verbose", "keep_intermediates", "use_pch")
_loaded: dict[str, Any] = {}
installing = False
failures: list[Exception] = []
"""A kernel may catch these, and go on without its library."""


def load_inline(name: str, *args: Any, **kwargs: Any) -> Any:
    kwargs = {key: each for key, each in sorted(kwargs.items()) if key not in _IDLE}
    key = hashlib.sha256(repr((name, args, kwargs)).encode()).hexdigest()[:16]
    if key not in _loaded:
        if library := next((BUILT / key).glob("*.so"), None):
            _loaded[key] = _load(library, key, kwargs.get("is_python_module", True))
        else:
            _loaded[key] = _compile(key, name, args, kwargs)
    return _loaded[key]


def _load(library: Path, key: str, is_python_module: bool) -> Any:
    if not is_python_module:
        torch.ops.load_library(str(library))
        return str(library)
    # pybind11 would hand back any earlier module of the same full name.
    spec = importlib.util.spec_from_file_location(f"{PACKAGE}.{key}.{library.stem}", library)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _compile(key: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not installing:
        warnings.warn(
            f"{PACKAGE} compiles {name} now, since its install did not meet that build. "
            "Install it on the machine that runs it.",
            stacklevel=3,
        )
    try:
        with tempfile.TemporaryDirectory() as folder, prepared(Path(folder)) as stock:
            # PyTorch adds to the lists that it is given.
            args = tuple(map(_for_this_card, args))
            kwargs = {key: _for_this_card(each) for key, each in kwargs.items()}
            module = stock(name, *args, **kwargs, build_directory=folder if installing else None)
            for library in Path(folder).glob("*.so"):
                (BUILT / key).mkdir(parents=True)
                shutil.copy(library, BUILT / key)
            return module
    except Exception as error:
        failures.append(error)
        raise


def _for_this_card(value: Any) -> Any:
    """nvcc's `native` needs a GPU."""
    if not isinstance(value, list):
        return value
    native = ("native", "-arch=native", "-arch native", "--gpu-architecture=native")
    return [each.replace("native", RECORD["arch"]) if each in native else each for each in value]
