"""Finds the compilers, headers and libraries that a build needs, without importing torch."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import MachineError


@dataclass(frozen=True)
class Compiler:
    path: Path
    version: str
    is_gcc: bool = False


@dataclass(frozen=True)
class Host:
    """All that a C++ extension needs."""

    compiler: Compiler
    ninja: Path
    python_include: Path
    torch: Path

    @property
    def includes(self) -> tuple[Path, ...]:
        root = self.torch / "include"
        return root, root / "torch/csrc/api/include", self.python_include


@dataclass(frozen=True)
class Cuda:
    """What a CUDA extension needs besides."""

    compiler: Compiler
    home: Path
    architectures: tuple[str, ...]
    """Such as `sm_90`."""
    wheels: tuple[Path, ...]
    """Torch's `nvidia` packages, which hold the cuBLAS and cuDNN that a bare nvcc lacks."""

    @property
    def libraries(self) -> Path:
        return self.home / "lib64" if (self.home / "lib64").exists() else self.home / "lib"


def find_host() -> Host:
    """Raises `MachineError`, with the remedy, for the first thing that is missing."""
    return Host(find_cxx(), find_ninja(), find_python_include(), _torch_folder())


def find_cxx() -> Compiler:
    remedy = "install g++ (on Debian or Ubuntu: apt install g++), or set CXX to one"
    return _compiler("CXX", ("c++", "g++", "clang++"), f"no C++ compiler works: {remedy}")


def find_cc() -> Compiler:
    """The C compiler with which Triton builds its launchers."""
    remedy = "install gcc (on Debian or Ubuntu: apt install gcc), or set CC to one"
    return _compiler("CC", ("gcc", "clang"), f"no C compiler works: {remedy}")


def find_ninja() -> Path:
    # An environment that was never activated has its programs beside Python, and not on PATH.
    beside = os.pathsep.join([str(Path(sys.executable).parent), sysconfig.get_path("scripts")])
    found = shutil.which("ninja", path=beside) or shutil.which("ninja")
    if found is None:
        raise MachineError("ninja is missing: run `pip install ninja`")
    return Path(found).absolute()


def find_python_include() -> Path:
    folder = Path(sysconfig.get_path("include", scheme="posix_prefix"))
    if not (folder / "Python.h").is_file():
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-dev"
        raise MachineError(
            f"Python.h is not in {folder}: install Python's headers"
            f" (on Debian or Ubuntu: apt install {package})"
        )
    return folder


def find_cuda() -> Cuda:
    """The toolkit that CUDA_HOME names; or else the first found that suits torch's CUDA."""
    torch = _torch_folder()
    wanted = re.search(r"^cuda\b.*= '(\d+)\.", (torch / "version.py").read_text(), re.MULTILINE)
    if wanted is None:
        raise MachineError(
            "this PyTorch was built without CUDA: install a CUDA build, or use --device cpu"
        )
    wheels = tuple(sorted(path.parent for path in _wheel_folders("*/include")))
    seen = []
    for nvcc in _nvcc_candidates():
        if (found := _toolkit(nvcc, wheels)) is not None:
            if found.compiler.version.startswith(f"{wanted[1]}."):
                return found
            seen.append(f"{found.compiler.path} is {found.compiler.version}")
    raise MachineError(
        f"no nvcc for CUDA {wanted[1]} was found{''.join(f' ({text})' for text in seen[:1])}:"
        " run `pip install 'fuseloop[cuda]'`, set CUDA_HOME to a toolkit, or use --backend triton"
    )


def _nvcc_candidates() -> list[Path]:
    named = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    on_path = shutil.which("nvcc")
    return [
        *(Path(home) / "bin/nvcc" for home in named if home),
        *([Path(on_path)] if on_path else []),
        *_wheel_folders("*/bin/nvcc"),
        Path("/usr/local/cuda/bin/nvcc"),
        *sorted(Path("/usr/local").glob("cuda-*/bin/nvcc"), reverse=True),
    ]


def _toolkit(nvcc: Path, wheels: tuple[Path, ...]) -> Cuda | None:
    """Asks nvcc where it lives, since the file may be a link or a wrapper script."""
    nvcc = nvcc.resolve()
    here = re.search(r"_HERE_=(.+)", _output(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull))
    version = re.search(r"V(\d+\.[\d.]+)", _output(nvcc, "--version"))
    if version is None:
        return None
    folder = Path(here[1]).resolve() if here else nvcc.parent
    architectures = tuple(_output(nvcc, "--list-gpu-code").split())
    return Cuda(Compiler(folder / "nvcc", version[1]), folder.parent, architectures, wheels)


def _compiler(variable: str, names: tuple[str, ...], failure: str) -> Compiler:
    chosen = os.environ.get(variable)
    for name in (chosen,) if chosen else names:
        if (path := shutil.which(name)) and (version := _output(Path(path), "--version")):
            is_gcc = "Free Software Foundation" in version
            return Compiler(Path(path).absolute(), version.splitlines()[0], is_gcc)
    raise MachineError(f"{failure} ({variable} is {chosen!r})" if chosen else failure)


def _output(program: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            [program, *arguments], capture_output=True, text=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout + done.stderr if done.returncode == 0 else ""


def _torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise MachineError("PyTorch is missing: run `pip install torch`")
    return Path(spec.origin).parent


def _wheel_folders(pattern: str) -> list[Path]:
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else None
    return [path for root in roots or () for path in sorted(Path(root).glob(pattern))]
