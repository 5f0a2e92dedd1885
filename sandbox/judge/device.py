"""Sharing a device's time and memory with every other judge on the machine."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import torch

from sandbox.check.modules import is_out_of_memory
from sandbox.errors import MachineError
from sandbox.judge.locks import Shares, Turns

T = TypeVar("T")

_WORKING_SHARE = 0.7
"""Of the memory. The rest is for truths that are kept between attempts."""
_NO_ROOM = (
    "The device ran out of memory. Stop other programs on it, lower --jobs, "
    "or shrink the problem with --set."
)


class Device:
    """Locks are taken in the order: memory, work, the reference's own."""

    def __init__(self, on_gpu: bool, locks: Path) -> None:
        self.on_gpu = on_gpu
        if on_gpu:  # many judges share the cores, and OpenMP's idle threads spin
            torch.set_num_threads(1)
        self.torch = torch.device("cuda" if on_gpu else "cpu")
        name = f"gpu-{torch.cuda.get_device_properties(0).uuid}" if on_gpu else "cpu"
        self._memory = Shares(locks / f"fuseloop-{name}-memory.lock")
        self.work = Turns(locks / f"fuseloop-{name}.lock")
        """Held alone by a timing, and shared by all other work."""
        self.host = Turns(locks / "fuseloop-cpu.lock")
        with self.work.hold(alone=False):  # this makes the CUDA context, which stalls the others
            self.total_bytes = self._free_and_total_bytes()[1]

    @contextmanager
    def compiling(self, *, holds_memory: bool) -> Iterator[None]:
        """A compiler needs no GPU, but must not run beside a timing on the CPU."""
        memory = nullcontext() if holds_memory else self._memory.given_up()
        with self.work.given_up(), memory, self.host.hold(alone=False):
            yield

    def between_steps(self) -> None:
        """Lets waiting timings pass now and then, and gives back spare memory if it is scarce."""
        if (
            self.on_gpu
            and _spare_bytes() > 1e9
            and torch.cuda.mem_get_info()[0] < self.total_bytes / 3
        ):
            torch.cuda.empty_cache()
        self.work.make_way()

    def with_room(self, job: Callable[[], T], nbytes: int) -> T:
        """Runs the job when it fits beside the others, and again by itself if it did not."""
        for fraction in (nbytes / (self.total_bytes * _WORKING_SHARE), 1):
            with self._memory.hold(fraction):
                try:
                    return job()
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                finally:
                    torch.cuda.empty_cache()
                gc.collect()
                torch.cuda.empty_cache()
        raise MachineError(_NO_ROOM)

    def can_keep(self, nbytes: int) -> bool:
        has_room = self._free_and_total_bytes()[0] > _WORKING_SHARE * self.total_bytes
        return nbytes < 5e7 or (has_room and nbytes < self.total_bytes / 50)

    def require_free_memory(self) -> None:
        """A candidate that runs out of memory on a crowded device is not to blame."""
        if self._free_and_total_bytes()[0] < self.total_bytes / 4:
            raise MachineError(_NO_ROOM)

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def _free_and_total_bytes(self) -> tuple[int, int]:
        if self.on_gpu:
            free, total = torch.cuda.mem_get_info()
            return free + _spare_bytes(), total
        kilobytes = dict(re.findall(r"(\w+):\s+(\d+)", Path("/proc/meminfo").read_text()))
        return int(kilobytes["MemAvailable"]) << 10, int(kilobytes["MemTotal"]) << 10


def _spare_bytes() -> int:
    return torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
