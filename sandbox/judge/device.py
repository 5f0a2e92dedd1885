"""Taking turns on a device, with every other judge on the machine."""

import fcntl
import gc
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import torch

from sandbox.check.modules import is_out_of_memory
from sandbox.errors import MachineError

T = TypeVar("T")

_NO_ROOM = (
    "The device ran out of memory. Stop other programs on it, lower --jobs, "
    "or shrink the problem with --set."
)


class TurnLock:
    """Shared or exclusive, across threads and processes. A holder's death frees it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held = threading.local()

    @contextmanager
    def hold(self, *, alone: bool) -> Iterator[None]:
        self._take(fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        try:
            yield
        finally:
            self._give_up()

    @contextmanager
    def given_up(self) -> Iterator[None]:
        """For a while, by a thread that holds it."""
        kind = self._held.kind
        self._give_up()
        try:
            yield
        finally:
            self._take(kind)

    def _take(self, kind: int) -> None:
        # Everyone queues at the gate, so that a stream of sharers cannot starve a timing.
        gate, fd = _open(self._path.with_suffix(".gate")), _open(self._path)
        try:
            fcntl.flock(gate, fcntl.LOCK_EX)
            fcntl.flock(fd, kind)
        finally:
            os.close(gate)
        self._held.fd, self._held.kind = fd, kind

    def _give_up(self) -> None:
        os.close(self._held.fd)


def _open(path: Path) -> int:
    """Read-only, which is enough to lock a file that another user made."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        try:
            fd = os.open(path, flags | os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return os.open(path, flags)
        os.fchmod(fd, 0o644)
    except OSError as error:
        raise MachineError(
            f"Cannot open the lock {path}: {error.strerror}. Set AGENT_LOCKS to another folder."
        ) from error
    return fd


class Device:
    """Locks are taken in the order: memory, work, the reference's own."""

    def __init__(self, on_gpu: bool, locks: Path) -> None:
        self.on_gpu = on_gpu
        self.torch = torch.device("cuda" if on_gpu else "cpu")
        name = f"gpu-{torch.cuda.get_device_properties(0).uuid}" if on_gpu else "cpu"
        self.memory = TurnLock(locks / f"fuseloop-{name}-memory.lock")
        """Held alone by a job that needs most of the memory."""
        self.work = TurnLock(locks / f"fuseloop-{name}.lock")
        """Held alone by a timing, and shared by all other work."""
        self.host = TurnLock(locks / "fuseloop-cpu.lock")

    @contextmanager
    def compiling(self, *, holds_memory: bool) -> Iterator[None]:
        """A compiler needs no GPU, but must not run beside a timing on the CPU."""
        memory = nullcontext() if holds_memory else self.memory.given_up()
        with self.work.given_up(), memory, self.host.hold(alone=False):
            yield

    def with_room(self, job: Callable[[], T], *, alone: bool = False) -> T:
        """Runs the job beside others, and again by itself if memory ran out."""
        while True:
            try:
                with self.memory.hold(alone=alone):
                    return job()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if alone:
                    raise MachineError(_NO_ROOM) from None
            finally:
                torch.cuda.empty_cache()
            alone = True
            gc.collect()
            torch.cuda.empty_cache()

    def require_free_memory(self) -> None:
        """A candidate that runs out of memory on a crowded device is not to blame."""
        free, total = self.free_and_total_bytes()
        if free < total / 4:
            raise MachineError(_NO_ROOM)

    def free_and_total_bytes(self) -> tuple[int, int]:
        if self.on_gpu:
            free, total = torch.cuda.mem_get_info()
            return free + torch.cuda.memory_reserved() - torch.cuda.memory_allocated(), total
        kilobytes = dict(re.findall(r"(\w+):\s+(\d+)", Path("/proc/meminfo").read_text()))
        return int(kilobytes["MemAvailable"]) << 10, int(kilobytes["MemTotal"]) << 10

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()
