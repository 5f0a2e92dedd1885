"""Locks that hold across threads and processes, and that a killed holder gives up at once."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The most that a stock CUDA build takes.
_BYTES_PER_BUILD = 4 * 2**30
_POLL_S = 0.02


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough where a forked child has a copy of the descriptor.
            fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def slot(folder: Path, count: int) -> Iterator[int]:
    """Waits for one of `count` numbered slots."""
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        for number in range(count):
            with (folder / f"{number}.lock").open("a") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                try:
                    yield number
                finally:
                    fcntl.flock(file, fcntl.LOCK_UN)
                return
        time.sleep(_POLL_S)


def capacity() -> int:
    """How many builds this machine, or this container, has the cores and the memory for."""
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, round(int(quota) / int(period)))
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(1, min(cores, memory // _BYTES_PER_BUILD))
