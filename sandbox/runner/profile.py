"""Which kernels one call runs, how long each takes, and how much memory it needs."""

import sys
import weakref
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import torch
from torch._C._autograd import DeviceType
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sandbox.verdict import KernelTime


@dataclass
class Profile:
    launches: list[tuple[str, float, bool]] = field(default_factory=list)
    peak_memory_bytes: int = 0

    def kernels(self) -> tuple[KernelTime, ...]:
        counts = Counter((name, own) for name, _, own in self.launches)
        totals = dict.fromkeys(counts, 0.0)
        for name, time_ms, own in self.launches:
            totals[name, own] += time_ms
        return tuple(
            KernelTime(name=name, own=own, time_ms=totals[name, own], launches=count)
            for (name, own), count in counts.items()
        )


@contextmanager
def on_device(cool: Callable[[], None]) -> Iterator[Profile]:
    """Which are the candidate's own is for the judge to say, who knows what was built."""
    profile = Profile()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    cool()
    torch.cuda.synchronize()
    with torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True) as run:
        yield profile
    profile.peak_memory_bytes = torch.cuda.max_memory_allocated() - before
    assert run.kineto_results is not None
    for event in run.kineto_results.events():
        if event.device_type() == DeviceType.CUDA and not event.is_user_annotation():
            profile.launches.append((event.name(), event.duration_ns() / 1e6, False))


@contextmanager
def on_host(own_functions: Container[int]) -> Iterator[Profile]:
    """On the CPU a launch is an ATen operation, or a call into the candidate's extension."""
    recorder = _HostRecorder(own_functions)
    sys.setprofile(recorder.on_call)
    try:
        with recorder:
            yield recorder.profile
    finally:
        sys.setprofile(None)


class _HostRecorder(TorchDispatchMode):
    def __init__(self, own_functions: Container[int]) -> None:
        super().__init__()
        self.profile = Profile()
        self._own_functions = own_functions
        self._own_since = 0.0
        self._live: dict[int, int] = {}

    def on_call(self, frame: object, event: str, function: Any) -> None:
        if event == "c_call" and id(function) in self._own_functions:
            self._own_since = perf_counter()
        elif event == "c_return" and id(function) in self._own_functions:
            elapsed_ms = (perf_counter() - self._own_since) * 1e3
            self.profile.launches.append((function.__name__, elapsed_ms, True))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        started = perf_counter()
        result = func(*args, **(kwargs or {}))
        elapsed_ms, name = (perf_counter() - started) * 1e3, func.overloadpacket.__name__
        if not (func.is_view or "empty" in name or name == "_unsafe_view"):
            self.profile.launches.append((name, elapsed_ms, func.namespace != "aten"))
        if not (func.is_view or func._schema.is_mutable):
            self._count_memory(result)
        self._own_since += perf_counter() - started
        return result

    def _count_memory(self, result: object) -> None:
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
                storage = tensor.untyped_storage()
                self._live[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self._live.pop, storage.data_ptr(), 0)
        peak = max(self.profile.peak_memory_bytes, sum(self._live.values()))
        self.profile.peak_memory_bytes = peak
