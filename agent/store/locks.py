"""Keeps two processes off one run.

Each run is one byte of an empty file beside the database. The kernel drops a process's locks
when it dies, so a killed process's runs can be resumed at once.
"""

import fcntl
import hashlib
from pathlib import Path


class RunLocks:
    def __init__(self, database: Path) -> None:
        database = database.resolve()
        self._file = database.with_name(f"{database.name}.lock").open("ab")

    def take(self, name: str) -> bool:
        """False if another process has it. It is held until `close`."""
        offset = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def close(self) -> None:
        self._file.close()
