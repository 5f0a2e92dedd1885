"""What a confined process may do, and how it ended."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from sandbox.confine.plan import Isolation, Limit
from sandbox.record import Record

__all__ = ["Exit", "Isolation", "Limits", "Policy"]


def _most_of_memory() -> int:
    """Three quarters of the machine's memory, or of the container's where that is less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes) * 3 // 4


def _a_few_thread_pools() -> int:
    return max(512, 8 * (os.cpu_count() or 1))


class Limits(Record):
    """Each is for a child and all its descendants together."""

    memory_bytes: int = Field(default_factory=_most_of_memory, gt=0)
    """Host memory in use. Mapped files and memfds are not counted."""
    processes: int = Field(default_factory=_a_few_thread_pools, gt=0)
    """Threads count too."""
    disk_bytes: int = Field(default=8 << 30, gt=0)
    """All that is in the scratch folder."""
    output_bytes: int = Field(default=64 << 10, gt=0)
    """Beyond this, the middle of the output is dropped; the child goes on."""


class Policy(Record):
    isolation: Isolation
    readable: tuple[str, ...] = ()
    """Files and folders to read, besides the system's, Python's and the toolchain's."""
    gpu: bool = False
    own_sockets: bool = False
    """Its processes may connect to each other's abstract Unix sockets. Needs a PID namespace."""
    limits: Limits = Field(default_factory=Limits)


class Exit(Record):
    code: int
    """The exit status, or minus the signal."""
    limit: Limit | None = None
    """The limit that it ran into, if any."""
    output: str = ""
    """The head and tail of stdout and stderr."""
