"""Whether a tree of processes has gone over its limits."""

import time
from pathlib import Path

from sandbox.confine import processes, scratch
from sandbox.confine.plan import Limit
from sandbox.confine.processes import Process

_SECOND_LOOK_AFTER_S = 0.02


def exceeded(tree: list[Process], folder: str, limits: dict[str, int]) -> Limit | None:
    if sum(process.threads for process in tree) > limits["processes"]:
        return "processes"
    if _over_memory(tree, limits["memory_bytes"]):
        # Between vfork and exec, parent and child each seem to hold all of the same memory.
        time.sleep(_SECOND_LOOK_AFTER_S)
        if _over_memory(tree, limits["memory_bytes"]):
            return "memory"
    if scratch.holds_more_than(folder, limits["disk_bytes"] - _unlinked_bytes(tree, folder)):
        return "disk"
    return None


def _over_memory(tree: list[Process], most_bytes: int) -> bool:
    # The resident size overstates, but costs nothing to read, and nearly always settles it.
    if sum(process.resident_bytes for process in tree) <= most_bytes:
        return False
    return sum(map(processes.own_memory_bytes, tree)) > most_bytes


def _unlinked_bytes(tree: list[Process], folder: str) -> int:
    device = Path(folder).parent.stat().st_dev
    sizes: dict[int, int] = {}
    for process in tree:
        sizes |= processes.unlinked_files(process.pid, device)
    return sum(sizes.values())
