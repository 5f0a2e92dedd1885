"""The cache, the folder for scratch files and the database. Nothing is created."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agent.doctor.check import Caveat, Check, attempt
from agent.errors import InputError
from agent.store.store import Store
from agent.text import size
from sandbox.errors import MachineError
from sandbox.local import cache_folder

_ROOM_BYTES = 2_000_000_000
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs")


def check_storage(database: Path) -> Iterator[Check]:
    yield attempt("cache", lambda: _for_libraries(cache_folder(), "AGENT_CACHE"))
    yield attempt("scratch", lambda: _for_libraries(Path(tempfile.gettempdir()), "TMPDIR"))
    yield attempt("database", lambda: _database(database))


def _for_libraries(folder: Path, setting: str) -> str:
    remedy = f"Set {setting} to another folder."
    existing = _writable_ancestor(folder, remedy)
    if os.statvfs(existing).f_flag & os.ST_NOEXEC:
        raise MachineError(f"{folder} is mounted noexec, so no kernel can load from it. {remedy}")
    free = shutil.disk_usage(existing).free
    if free < _ROOM_BYTES:
        raise Caveat(f"{folder} has only {size(free)} free. Make room, or set {setting}.")
    return f"{folder}, {size(free)} free"


def _database(path: Path) -> str:
    remedy = "Give --db another path."
    folder = _writable_ancestor(path.parent, remedy)
    found = f"{path}, {_contents(path)}"
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. {remedy}")
    if (kind := _file_system(folder)).startswith(_NETWORK_FILE_SYSTEMS):
        raise Caveat(f"{found}. SQLite's locks may fail on {kind}: give each job its own --db.")
    return found


def _contents(path: Path) -> str:
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return "to be made by the first run"
    try:
        with Store(path) as store:
            return f"runs: {len(store.run_ids())}, unfinished: {len(store.unfinished())}"
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read: {error}. Give --db another path.") from None


def _writable_ancestor(folder: Path, remedy: str) -> Path:
    folder = folder.resolve()
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise MachineError(f"{existing} is not a folder that you can write to. {remedy}")
    return existing


def _file_system(folder: Path) -> str:
    mounts = (
        line.split() for line in Path("/proc/mounts").read_text(errors="replace").splitlines()
    )
    kinds = {Path(point): kind for _, point, kind, *_ in mounts}
    return next((kinds[each] for each in (folder, *folder.parents) if each in kinds), "")
