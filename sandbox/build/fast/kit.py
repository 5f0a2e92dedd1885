"""What the fast build needs made once for a toolchain: the bridges, and what the headers hold."""

import os
import re
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path

from sandbox.build.cache import write_whole
from sandbox.build.fast.declined import Declined
from sandbox.build.fast.flags import THIN, Defaults, Flags, read_defaults
from sandbox.build.fast.operators import Operators, read_operators
from sandbox.build.fast.steps import Step, command, run_steps
from sandbox.build.fast.survey import Survey, probe, read_survey
from sandbox.build.records import BuildRequest
from sandbox.build.slots import capacity, locked
from sandbox.build.toolchain import Host
from sandbox.build.workshop import Workshop
from sandbox.confine.policy import Exit
from sandbox.errors import MachineError

_HERE = Path(__file__).parent
INGREDIENTS = (
    *(_HERE / name for name in ("kit.py", "survey.py", "code.py", "operators.py")),
    *(THIN / "fuseloop" / name for name in ("base.h", "values.h", "bridge.h")),
    *(_HERE / "bridge" / name for name in ("mirror.h", "values.cpp", "tensor.cpp")),
    *(_HERE / "bridge" / name for name in ("binding.cpp", "cuda.cpp")),
)
"""A kit is made afresh when one of these changes."""

_CPP_HEADERS = ("torch/extension.h",)
_CUDA_HEADERS = (
    *("torch/types.h", "torch/extension.h", "c10/cuda/CUDAException.h", "c10/cuda/CUDAStream.h"),
    *("ATen/cuda/CUDAContext.h", "c10/cuda/CUDAGuard.h"),
)
# The mangled names of things in these namespaces.
TORCH_SYMBOL = re.compile(r"\b_Z(?:T[A-Z])?N[KRO]*(?:2at|3c10|5torch|6caffe2|8fuseloop)\w+")
_RETRY_AFTER_S = 3600
_UNUSED_FOR_S = 14 * 24 * 3600

Files = dict[str, bytes]
OpenWorkshop = Callable[[bool], AbstractContextManager[Workshop]]


class Kit:
    def __init__(self, folder: Path, host: Host, workshop: OpenWorkshop) -> None:
        self.folder = folder
        self._host = host
        self._workshop = workshop

    def prepare(self, cuda: bool) -> None:
        """Makes the missing parts, side by side. Raises `Declined` if one cannot be made."""
        parts = [self._make_bridge, self._make_cpp_survey, self._make_operators]
        parts += [self._make_cuda_survey, self._make_cuda_bridge] if cuda else []
        if missing := [part for part in parts if not self._is_settled(part)]:
            self._drop_unused_kits()
            with ThreadPoolExecutor(len(missing)) as pool:
                list(pool.map(self._make, missing))
        os.utime(self.folder)
        for part in parts:
            if failure := self._receipt(part).read_text():
                raise Declined(failure)

    def bridges(self, cuda: bool) -> list[Path]:
        return [self.folder / f"{name}.so" for name in ("bridge", "cuda")[: 1 + cuda]]

    def exports(self, cuda: bool) -> frozenset[str]:
        """The symbols of torch's that a library will find when it is loaded."""
        return self._cuda_exports if cuda else self._cpp_exports

    @cached_property
    def defaults(self) -> Defaults:
        return read_defaults(self._host.torch)

    @cached_property
    def operators(self) -> Operators:
        return Operators.model_validate_json((self.folder / "operators.json").read_bytes())

    @cached_property
    def cpp_survey(self) -> Survey:
        return Survey.model_validate_json((self.folder / "cpp.json").read_bytes())

    @cached_property
    def cuda_survey(self) -> Survey:
        return Survey.model_validate_json((self.folder / "cuda.json").read_bytes())

    @cached_property
    def _cpp_exports(self) -> frozenset[str]:
        return frozenset((self.folder / "bridge.exports").read_text().split())

    @cached_property
    def _cuda_exports(self) -> frozenset[str]:
        return self._cpp_exports.union((self.folder / "cuda.exports").read_text().split())

    def _receipt(self, part: Callable[[], Files]) -> Path:
        """Written last. It is empty, or says why the part cannot be made with this toolchain."""
        return self.folder / f"{part.__name__.removeprefix('_make_')}.done"

    def _is_settled(self, part: Callable[[], Files]) -> bool:
        """A failure is believed only for a while: the user may have mended the machine."""
        try:
            receipt = self._receipt(part).stat()
        except FileNotFoundError:
            return False
        return receipt.st_size == 0 or receipt.st_mtime > time.time() - _RETRY_AFTER_S

    def _make(self, part: Callable[[], Files]) -> None:
        receipt = self._receipt(part)
        with locked(receipt.with_suffix(".lock")):
            if self._is_settled(part):
                return
            try:
                files = part() | {receipt.name: b""}
            except Declined as failure:
                files = {receipt.name: str(failure).encode()}
            for name, data in files.items():
                write_whole(self.folder / name, data)

    def _make_operators(self) -> Files:
        return {"operators.json": read_operators(self._host.torch).model_dump_json().encode()}

    def _make_bridge(self) -> Files:
        libraries = ("c10", "torch_cpu", "torch", "torch_python")
        return self._bridge("bridge", ("binding", "tensor", "values"), libraries, cuda=False)

    def _make_cuda_bridge(self) -> Files:
        return self._bridge("cuda", ("cuda",), ("c10_cuda", "torch_cuda"), cuda=True)

    def _make_cpp_survey(self) -> Files:
        with self._workshop(False) as shop:
            argv = [*self._flags(shop).cxx(()), "-dD", "-dI", "-x", "c++"]
            return {"cpp.json": self._survey(argv, _CPP_HEADERS, shop)}

    def _make_cuda_survey(self) -> Files:
        with self._workshop(True) as shop:
            argv = [*self._flags(shop).nvcc(()), "-Xcompiler=-dD,-dI", "-x", "cu"]
            return {"cuda.json": self._survey(argv, _CUDA_HEADERS, shop)}

    def _bridge(
        self, name: str, sources: tuple[str, ...], libraries: tuple[str, ...], cuda: bool
    ) -> Files:
        if not self._host.compiler.is_gcc:
            raise Declined("it needs GCC")
        folder = self._host.torch / "lib"
        paths = [folder / f"lib{library}.so" for library in libraries]
        with self._workshop(cuda) as shop:
            cxx = [*self._flags(shop).cxx(()), "-O1", "-w", "-c"]
            steps = [Step(it, command(*cxx, _HERE / f"bridge/{it}.cpp")) for it in sources]
            link = command(
                *(self._host.compiler.path, *(f"{it}.o" for it in sources), "-shared", "-s"),
                # Or it would call a candidate's thin copy of an inline function for its own.
                *("-Wl,-Bsymbolic-functions,--no-as-needed", *paths, "-o", "bridge.so"),
                *("-Xlinker", f"-rpath={folder}"),
            )
            symbols = command("nm", "-D", "-p", "--defined-only", "bridge.so", *paths)
            steps.append(Step("link", f"{link}\n{symbols} >exports.txt", after=sources))
            if cuda:
                # Shows that nvcc gets on with this host compiler and this C library.
                trial = ("-x", "cu", "-c", THIN / "fuseloop/base.h", "-o", "trial.o")
                steps.append(Step("trial", command(*self._flags(shop).nvcc(()), *trial)))
            _check(run_steps(steps, shop, capacity()), shop)
            exports = "\n".join(TORCH_SYMBOL.findall(shop.text("exports.txt")))
            library = shop.read("bridge.so") or b""
        return {f"{name}.so": library, f"{name}.exports": exports.encode()}

    def _survey(self, argv: list[str], headers: tuple[str, ...], shop: Workshop) -> bytes:
        shop.write("probe.txt", probe(headers))
        _check(shop.run(*argv, "-E", "probe.txt", "-o", "probe.ii"), shop)
        survey = read_survey(shop.text("probe.ii"), headers, self._host.torch)
        return survey.model_dump_json().encode()

    def _flags(self, shop: Workshop) -> Flags:
        request = BuildRequest(name="kit", extra_cuda_cflags=("-arch=sm_80",))
        return Flags(request, self.defaults, self._host, shop.cuda)

    def _drop_unused_kits(self) -> None:
        for other in self.folder.parent.glob("*"):
            with suppress(FileNotFoundError):
                if other != self.folder and other.stat().st_mtime < time.time() - _UNUSED_FOR_S:
                    shutil.rmtree(other)


def _check(done: Exit, shop: Workshop) -> None:
    if done.code == 0:
        return
    log = shop.text("*.log") or done.output
    shop.check_machine(log)
    if done.limit is not None or done.code < 0 or "Killed" in log:
        raise MachineError(
            f"preparing the build was stopped at its {done.limit or 'memory'} limit:"
            " try again when the machine is less busy"
        )
    first = next((line for line in log.splitlines() if "error" in line), log[:500])
    raise Declined(f"it could not be prepared with this compiler and torch: {first}")
