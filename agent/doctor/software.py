"""Python, torch, the GPU, the compilers and the sandbox. Each is tried, not only looked for."""

import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agent.doctor.check import Caveat, Check, attempt
from agent.text import one_line, size
from sandbox.build import toolchain
from sandbox.confine.detect import detect, obstacle
from sandbox.errors import MachineError
from sandbox.record import Record
from sandbox.tools import find_cuda_tool

_HERE = Path(__file__).parent
_TIMEOUT_S = 180
_TORCH_VERSIONS = ("2.11", "2.12", "2.13", "2.14")


class Gpu(Record):
    name: str
    arch: str
    bytes: int


class Torch(Record):
    """What `torch_probe.py` prints."""

    version: str
    cuda: str | None
    gpus: tuple[Gpu, ...]
    gpu_failure: str | None
    triton: str | None
    triton_failure: str | None


def check_software() -> Iterator[Check]:
    yield attempt("python", _python)
    yield attempt("c++", _cxx)
    yield attempt("ninja", lambda: str(toolchain.find_ninja()))
    yield attempt("isolation", _isolation)
    try:
        torch = _probe_torch()
    except MachineError as error:
        yield Check(name="torch", state="failed", text=str(error))
        return
    yield attempt("torch", lambda: _torch(torch))
    yield attempt("gpu", lambda: _gpu(torch))
    yield attempt("nvcc", lambda: _nvcc(torch), needed=bool(torch.gpus))
    yield attempt("triton", lambda: _triton(torch), needed=False)
    yield attempt("ncu", lambda: _cuda_tool("ncu", "Nsight Compute"))
    yield attempt("compute-sanitizer", lambda: _cuda_tool("compute-sanitizer", "the CUDA toolkit"))


def _python() -> str:
    toolchain.find_python_include()
    return f"{platform.python_version()} with its headers, {sys.executable}"


def _cxx() -> str:
    compiler = toolchain.find_cxx()
    remedy = "Install g++ 11 or later, and set CXX to it."
    _compile(compiler, "probe.cpp", ["-std=c++20", "-fopenmp", "-fPIC", "-shared"], remedy)
    return f"{compiler.version}, with C++20 and OpenMP"


def _isolation() -> str:
    mechanism = detect()
    if mechanism == "none":
        raise Caveat("AGENT_ISOLATION=none lets candidates run unconfined. Unset it.")
    if mechanism == "landlock" and (reason := obstacle("namespaces")):
        return f"landlock (namespaces: {reason})"
    return mechanism


def _probe_torch() -> Torch:
    command = [sys.executable, "-P", str(_HERE / "torch_probe.py")]
    output = _run(command, "torch cannot be loaded", "Run `pip install --force-reinstall torch`.")
    return Torch.model_validate_json(output.splitlines()[-1])


def _torch(torch: Torch) -> str:
    if ".".join(torch.version.split(".")[:2]) not in _TORCH_VERSIONS:
        first, *_, last = _TORCH_VERSIONS
        raise Caveat(f"{torch.version} is not supported. Install one from {first} to {last}.")
    return f"{torch.version}, " + (f"for CUDA {torch.cuda}" if torch.cuda else "for the CPU only")


def _gpu(torch: Torch) -> str:
    cards = "; ".join(f"{gpu.name} ({gpu.arch}, {size(gpu.bytes)})" for gpu in torch.gpus)
    if cards and torch.gpu_failure:
        raise MachineError(
            f"{cards}: torch cannot run on it ({torch.gpu_failure}). "
            "Free the card, or install a torch that was built for it."
        )
    if cards:
        return cards
    if not Path("/dev/nvidiactl").exists():
        raise Caveat("None was found. Kernels will be C++, on the CPU.")
    if not torch.cuda:
        raise Caveat("There is one, but this torch is for the CPU only. Install a CUDA build.")
    raise Caveat(
        f"torch sees none ({torch.gpu_failure}). Check CUDA_VISIBLE_DEVICES, "
        f"and that `nvidia-smi` shows a driver for CUDA {torch.cuda}."
    )


def _nvcc(torch: Torch) -> str:
    compiler = toolchain.find_cuda().compiler
    flags = ["-c", "-ccbin", str(toolchain.find_cxx().path)]
    flags += [f"-arch={gpu.arch}" for gpu in torch.gpus[:1]]
    remedy = "Set CXX to a g++ that it supports, or CUDA_HOME to another toolkit."
    _compile(compiler, "probe.cu", flags, remedy)
    return f"{compiler.version}, {compiler.path}"


def _triton(torch: Torch) -> str:
    if torch.triton_failure:
        raise Caveat(
            f"{torch.triton_failure}. On a GPU, --backend triton and the torch.compile baseline "
            "need it: run `pip install triton`."
        )
    return f"{torch.triton}, with {toolchain.find_cc().path}"


def _cuda_tool(name: str, source: str) -> str:
    if path := find_cuda_tool(name):
        return str(path)
    raise Caveat(f"Not found, and not needed. It comes with {source}.")


def _compile(compiler: toolchain.Compiler, source: str, flags: list[str], remedy: str) -> None:
    with tempfile.TemporaryDirectory(prefix="fuseloop-") as folder:
        command = [str(compiler.path), *flags, str(_HERE / source), "-o", f"{folder}/probe"]
        _run(command, f"{compiler.path} cannot build a small test", remedy)


def _run(command: list[str], failure: str, remedy: str) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise MachineError(f"{failure} (no answer in {_TIMEOUT_S} s). {remedy}") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        # A compiler's first error says the most, and a traceback's last line.
        said = next((line for line in lines if "error:" in line), lines[-1])
        raise MachineError(f"{failure} ({one_line(said)}). {remedy}")
    return done.stdout
