"""Keeps two stores off one run, in two processes or in one.

Each run is one byte of an empty file beside the database. The kernel drops a process's locks
when it dies, so a killed process's runs can be resumed at once.
"""

import fcntl
import hashlib
import os
import struct
from pathlib import Path


class RunLocks:
    def __init__(self, database: Path) -> None:
        database = database.resolve()
        self._file = database.with_name(f"{database.name}.lock").open("ab")

    def take(self, name: str) -> bool:
        """False if another has it. It is held until `close`."""
        offset = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        one_byte = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
        try:
            # Not `lockf`: threads would share its locks, and one's `close` would drop them all.
            fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, one_byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def close(self) -> None:
        self._file.close()
