"""Turns `load_inline` requests into libraries: from the cache, the fast build or the stock one."""

import hashlib
import os
import re
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from sandbox.build.cache import Cache, size_cap
from sandbox.build.diagnostics import diagnose
from sandbox.build.fast.build import build_fast
from sandbox.build.fast.declined import Declined
from sandbox.build.fast.kit import INGREDIENTS, Kit
from sandbox.build.records import BuildRequest, BuildResult, CompilerError, Outcome
from sandbox.build.slots import capacity, slot
from sandbox.build.stock import build_stock
from sandbox.build.toolchain import Cuda, Host, find_cc, find_cuda, find_host, find_python_include
from sandbox.build.workshop import TIMEOUT_S, Built, Workshop, scratch
from sandbox.confine.policy import Policy
from sandbox.errors import MachineError
from sandbox.settings import Backend

MAX_REQUEST_CHARS = 4 * 2**20
_NATIVE = re.compile(r"(^|-arch[= ]|-architecture[= ])native\b")


class Builder:
    """Safe to call from many threads, and from many processes that share one cache."""

    def __init__(
        self, cache: Path, arch: str | None, policy: Policy, timeout_s: float = TIMEOUT_S
    ) -> None:
        self._root = cache.resolve() / "build"
        self._arch = arch
        self._policy = policy
        self._timeout_s = timeout_s
        self._cache = Cache(self._root / "libraries", size_cap())

    @property
    def readable(self) -> tuple[str, ...]:
        """What a runner must be able to read to load a library."""
        kits = self._root / "kits"
        with self._disk_errors():
            kits.mkdir(parents=True, exist_ok=True)
        return (str(kits),)

    def prepare(self, backend: Backend) -> None:
        """Does the one-off work, or raises `MachineError` with the remedy."""
        if backend == "triton":
            find_cc()
            find_python_include()
            return
        if backend == "cuda":
            self._check_architecture()
        try:
            with self._disk_errors():
                self._kit.prepare(backend == "cuda")
        except Declined:
            # There will be no fast builds, and every result will say why.
            self._check_stock_build(backend == "cuda")

    def build(self, request: BuildRequest, source: str, *, stock: bool = False) -> BuildResult:
        """`source` is the candidate's Python, in which errors are placed."""
        started = time.monotonic()
        request = self._for_this_device(request)
        key = self._key(request, stock)
        with self._disk_errors():
            cached = self._cache.get(key)
            outcome = cached or self._build_and_keep(request, key, stock)
        return BuildResult(
            library=None if outcome.errors else str(self._cache.library(key)),
            method=outcome.method,
            cached=cached is not None,
            seconds=time.monotonic() - started,
            diagnostics=diagnose(outcome.errors, request, source),
            log=outcome.log,
            kernels=outcome.kernels,
            fallback=outcome.fallback,
        )

    def _check_architecture(self) -> None:
        nvcc, known = self._cuda.compiler, self._cuda.architectures
        if self._arch is not None and self._sm not in known:
            raise MachineError(
                f"{nvcc.path} ({nvcc.version}) cannot compile for this GPU ({self._sm}):"
                " install a toolkit and a PyTorch that can, or use --backend triton"
            )

    def _check_stock_build(self, cuda: bool) -> None:
        """Or a broken toolchain would be taken for the fault of every candidate."""
        empty = BuildRequest(name="empty", cuda_sources=("",) if cuda and self._arch else ())
        result = self.build(empty, "", stock=True)
        if result.library is None:
            raise MachineError(
                f"an empty PyTorch extension does not compile ({result.diagnostics[0].message}):"
                " set CXX, and CC for nvcc, to a GCC that this PyTorch and this CUDA support"
            )

    def _build_and_keep(self, request: BuildRequest, key: str, stock: bool) -> Outcome:
        if reason := self._refusal(request):
            errors = (CompilerError(message=reason),)
            return Outcome(method="stock" if stock else "fast", errors=errors)
        built = self._stock(request) if stock else self._fast_or_stock(request)
        if built.outcome.repeatable:
            self._cache.put(key, built.outcome, built.library)
        return built.outcome

    def _fast_or_stock(self, request: BuildRequest) -> Built:
        try:
            self._kit.prepare(request.uses_cuda)
            with self._workshop(request.uses_cuda) as shop:
                return build_fast(request, self._kit, shop)
        except Declined as declined:
            reason = str(declined)
        built = self._stock(request)
        return Built(built.outcome.model_copy(update={"fallback": reason}), built.library)

    def _stock(self, request: BuildRequest) -> Built:
        with self._workshop(request.uses_cuda) as shop:
            return build_stock(request, shop)

    def _refusal(self, request: BuildRequest) -> str | None:
        if not re.fullmatch(r"[A-Za-z0-9_]{1,200}", request.name):
            return f"the extension's name must be a C identifier, not {request.name[:200]!r}"
        if request.uses_cuda and self._arch is None:
            return "CUDA sources cannot be built for this device: write C++ in cpp_sources"
        if not re.fullmatch(r"[\w.+; ]{0,200}", request.arch_list or ""):
            return "TORCH_CUDA_ARCH_LIST names an unknown CUDA arch"
        if len(repr(request)) > MAX_REQUEST_CHARS:
            return f"the sources and flags exceed {MAX_REQUEST_CHARS} characters"
        return None

    def _for_this_device(self, request: BuildRequest) -> BuildRequest:
        """The compiler sees no GPU, so it is told what PyTorch would have found."""
        if not request.uses_cuda or self._arch is None:
            return request.model_copy(update={"arch_list": None})
        flags = tuple(_NATIVE.sub(rf"\g<1>{self._sm}", flag) for flag in request.extra_cuda_cflags)
        chosen = request.arch_list not in (None, "native")
        arch_list = request.arch_list if chosen else f"{self._arch}+PTX"
        return request.model_copy(update={"arch_list": arch_list, "extra_cuda_cflags": flags})

    def _key(self, request: BuildRequest, stock: bool) -> str:
        # Headers from elsewhere can change while the request stays the same.
        flags = " ".join(("", *request.extra_cflags, *request.extra_cuda_cflags))
        outside = any(request.extra_include_paths) or re.search(r" -(I|include|isystem)", flags)
        # The kit's folder stands for the toolchain, and a fast library names it.
        toolchain = (self._kit.folder, self._identity, _processor())
        return _digest((toolchain, stock, request, outside and uuid.uuid4()))

    @contextmanager
    def _workshop(self, uses_cuda: bool) -> Iterator[Workshop]:
        cuda = self._cuda if uses_cuda else None
        readable = (*self._policy.readable, *self.readable)
        policy = self._policy.model_copy(update={"readable": readable, "gpu": False})
        with (
            slot(self._root / "slots", capacity()) as number,
            scratch(self._root / "scratch", str(number), cuda) as folder,
        ):
            yield Workshop(folder, self._host, cuda, policy, self._timeout_s)

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MachineError(
                f"the build cache in {self._root} cannot be used ({error}):"
                " free some space, or set AGENT_CACHE to another folder"
            ) from error

    @property
    def _sm(self) -> str:
        return f"sm_{self._arch}".replace(".", "")

    @cached_property
    def _host(self) -> Host:
        return find_host()

    @cached_property
    def _cuda(self) -> Cuda:
        return find_cuda()

    @cached_property
    def _kit(self) -> Kit:
        texts = [path.read_bytes() for path in (self._host.torch / "version.py", *INGREDIENTS)]
        cuda = None
        with suppress(MachineError):
            cuda = self._cuda
        toolchain = (self._host, cuda, os.environ.get("CC"), sys.version)
        folder = self._root / "kits" / _digest((toolchain, texts))
        return Kit(folder, self._host, self._workshop)

    @cached_property
    def _identity(self) -> str:
        """Changes with this package."""
        own = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix != ".pyc")
        return _digest([path.read_bytes() for path in own])


def _processor() -> str:
    """What `-march=native` means here."""
    found = re.search(r"^(flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[0] if found else ""


def _digest(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
