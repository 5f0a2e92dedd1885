"""Finds the compilers for PyTorch's builder, and tells it of a GPU that need not be there."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from .record import DEVICE, RECORD


class Missing(RuntimeError):
    """A tool, and how to get it."""


@contextmanager
def prepared(scratch: Path) -> Iterator[Callable[..., Any]]:
    """Gives PyTorch's own `load_inline`."""
    try:
        from torch.utils import cpp_extension
    except ModuleNotFoundError as error:
        raise Missing(f"Compiling needs {error.name}: run `pip install {error.name}`.") from None

    # An environment that was never activated has its programs beside Python, and not on PATH.
    variables = {"PATH": _extended("PATH", [sysconfig.get_path("scripts"), *_inherited_programs()])}
    if not shutil.which("ninja", path=variables["PATH"]):
        raise Missing("Compiling needs ninja: run `pip install ninja`.")
    if not shutil.which(os.environ.get("CXX", "c++").split()[0]):
        raise Missing("Compiling needs a C++ compiler: install g++, or set CXX to one.")
    with ExitStack() as stack:
        if DEVICE == "cuda":
            home = _cuda_home()
            variables |= _cuda_variables(home, scratch / "libraries")
            stack.enter_context(mock.patch.object(cpp_extension, "CUDA_HOME", str(home)))
        stack.enter_context(mock.patch.dict(os.environ, variables))
        yield cpp_extension.load_inline


def capability() -> tuple[int, int]:
    return divmod(int(RECORD["arch"].removeprefix("sm_")), 10)


def _cuda_variables(home: Path, links: Path) -> dict[str, str]:
    """Torch's `nvidia` wheels fill the gaps of a bare nvcc, but lack names like `libcublas.so`."""
    links.mkdir()
    for folder in (home / "lib64", home / "lib", *_in_wheels("*/lib")):
        for library in folder.glob("lib*.so.*"):
            with suppress(FileExistsError):
                (links / f"{library.name.partition('.so')[0]}.so").symlink_to(library)
    variables = {
        "CPLUS_INCLUDE_PATH": _extended("CPLUS_INCLUDE_PATH", _in_wheels("*/include")),
        "LIBRARY_PATH": _extended("LIBRARY_PATH", [links]),
    }
    if os.environ.get("TORCH_CUDA_ARCH_LIST", "") in ("", "native"):
        judged_with = RECORD["versions"].get("TORCH_CUDA_ARCH_LIST", "native")
        usual = "{}.{}+PTX".format(*capability())
        variables["TORCH_CUDA_ARCH_LIST"] = usual if judged_with == "native" else judged_with
    return variables


def _cuda_home() -> Path:
    """Asks each nvcc where it lives, since the file may be a link or a wrapper script."""
    if torch.version.cuda is None:
        raise Missing("This kernel needs a PyTorch that was built with CUDA.")
    major = torch.version.cuda.partition(".")[0]
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    for nvcc in (
        *(Path(home, "bin/nvcc") for home in homes),
        *map(Path, filter(None, [shutil.which("nvcc")])),
        *_in_wheels("*/bin/nvcc"),
        *sorted(Path("/usr/local").glob("cuda*/bin/nvcc")),
    ):
        if f"V{major}." in _output(nvcc := nvcc.resolve(), "--version"):
            here = re.search(
                r"_HERE_=(.+)", _output(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull)
            )
            return (Path(here[1]).resolve() if here else nvcc.parent).parent
    raise Missing(f"Compiling needs nvcc for CUDA {major}: install it, or set CUDA_HOME.")


def _output(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError:
        return ""
    return done.stdout + done.stderr


def _in_wheels(pattern: str) -> list[Path]:
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else None
    return [path for root in roots or () for path in sorted(Path(root).glob(pattern))]


def _inherited_programs() -> list[Path]:
    """The programs of any other environment whose packages this one sees."""
    return [
        Path(each).parents[2] / "bin" for each in sys.path if Path(each).match("lib/*/*-packages")
    ]


def _extended(variable: str, more: list[Any]) -> str:
    return os.pathsep.join(filter(None, [os.environ.get(variable), *map(str, more)]))
