"""What /proc says about processes, any of which may end while it is being read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    state: str
    parent: int
    threads: int
    resident_bytes: int


def describe(pid: int) -> Process | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        resident = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    except (OSError, IndexError):
        return None
    return Process(pid, fields[0].decode(), int(fields[1]), max(1, int(fields[17])), resident)


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    process = describe(pid)  # None where /proc is mounted with hidepid
    return process is None or process.state not in "ZX"


def is_running(pid: int) -> bool:
    process = describe(pid)
    return process is not None and process.state not in "TtZX"


def in_session(leader: int) -> list[Process]:
    members = []
    for pid in _all_pids():
        try:
            if os.getsid(pid) == leader and (process := describe(pid)):
                members.append(process)
        except OSError:
            continue
    return members


def children() -> list[int]:
    me = os.getpid()
    return [it.pid for it in map(describe, _all_pids()) if it and it.parent == me]


def own_memory_bytes(process: Process) -> int:
    """Its share of the memory that no file and no memfd backs. Slow for a large process."""
    try:
        lines = Path(f"/proc/{process.pid}/smaps").read_bytes().splitlines()
    except PermissionError:
        return process.resident_bytes
    except OSError:
        return 0
    total_kb, share_kb, shared_anonymously = 0, 0, False
    for fields in map(bytes.split, lines):
        if not fields[0].endswith(b":"):
            name = b"".join(fields[5:])
            shared_anonymously = name.startswith((b"/dev/zero", b"/SYSV", b"[anon_shmem"))
        elif fields[0] == b"Pss:":
            share_kb = int(fields[1])
        elif fields[0] == b"Anonymous:":
            total_kb += share_kb if shared_anonymously else min(share_kb, int(fields[1]))
    return total_kb << 10


def unlinked_files(pid: int, device: int) -> dict[int, int]:
    """The sizes, by inode, of files on `device` that it holds open though they have no name."""
    sizes = {}
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                status = entry.stat()
                if status.st_nlink == 0 and status.st_dev == device:
                    sizes[status.st_ino] = status.st_blocks * 512
    return sizes


def _all_pids() -> Iterator[int]:
    return map(int, filter(str.isdigit, os.listdir("/proc")))  # noqa: PTH208
