"""Times one call."""

import ctypes
import time
from time import perf_counter

import torch

from sandbox import driver

_FLUSH_BYTES = 256 << 20
_HEAD_START_CYCLES = 1_200_000
"""The host runs ahead of the device for these, as it does in a real model. It has just been woken,
and without them a small kernel would be charged for the harness's cold caches."""
_COMPILED_HEAD_STARTS = 5
"""The guards of `torch.compile` take over a millisecond when they are cold."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class HostClock:
    def __init__(self) -> None:
        # glibc raises these by itself as a program runs, and until it has, every tensor costs
        # page faults. Set to where they end up, they are the same for all who are timed.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            mallopt(_M_TRIM_THRESHOLD, 64 << 20)

    def start(self, is_compiled: bool) -> None:
        self._started = perf_counter()

    def stop(self) -> None:
        self._stopped = perf_counter()

    def read_ms(self) -> float:
        return (self._stopped - self._started) * 1e3


class DeviceClock:
    """From a cold L2, over all streams: none may start before it, and it waits for them all."""

    def __init__(self) -> None:
        l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        self._flush = torch.empty(max(_FLUSH_BYTES, 4 * l2_bytes) // 4, device="cuda")
        torch.cuda.synchronize()
        self._context, self._start, self._end = (ctypes.c_void_p() for _ in range(3))
        driver.call("cuCtxGetCurrent", ctypes.byref(self._context))
        for event in (self._start, self._end):
            driver.call("cuEventCreate", ctypes.byref(event), 0)
        self._has_barriers = driver.offers("cuCtxRecordEvent")  # since CUDA 12.5
        self._can_pin = torch.cuda.get_device_capability() >= (8, 0)

    def cool(self, head_starts: int = 1) -> None:
        if self._can_pin:
            driver.call("cuCtxResetPersistingL2Cache")
        torch.cuda._sleep(_HEAD_START_CYCLES * head_starts)
        # The read leaves clean lines, so that the candidate does not pay to write ours back.
        self._flush.zero_()
        self._flush.sum()

    def start(self, is_compiled: bool) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        self.cool(_COMPILED_HEAD_STARTS if is_compiled else 1)
        if self._has_barriers:
            driver.call("cuEventRecord", self._start, stream)
            driver.call("cuCtxWaitEvent", self._context, self._start)
        else:
            self._record_when_idle(self._start)

    def stop(self) -> None:
        if self._has_barriers:
            driver.call("cuCtxRecordEvent", self._context, self._end)
        else:
            self._record_when_idle(self._end)

    def read_ms(self) -> float:
        elapsed = ctypes.c_float()
        driver.call("cuEventSynchronize", self._end)
        driver.call("cuEventElapsedTime", ctypes.byref(elapsed), self._start, self._end)
        return elapsed.value

    def _record_when_idle(self, event: ctypes.c_void_p) -> None:
        driver.call("cuCtxSynchronize")
        driver.call("cuEventRecord", event, None)


class ClockReplaced(Exception):
    pass


class Tripwire:
    """Notices a replaced clock. What it misses, the judge's own clock bounds."""

    def __init__(self) -> None:
        owners = (time, torch.cuda.Event, HostClock, DeviceClock, driver)
        names = [(owner, name) for owner in owners for name in vars(owner) if name[0] != "_"]
        names += [(torch.cuda, "Event"), (torch.cuda, "synchronize")]
        self._watched = [
            (owner, name, vars(owner)[name]) for owner, name in names if callable(vars(owner)[name])
        ]

    def check(self) -> None:
        for owner, name, original in self._watched:
            if vars(owner).get(name) is not original:
                raise ClockReplaced(f"{getattr(owner, '__name__', '')}.{name}")
