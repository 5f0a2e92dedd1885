"""Built libraries and compile errors, by content. Every file appears whole or not at all."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from pydantic import ValidationError

from sandbox.build.records import Outcome
from sandbox.errors import MachineError

DEFAULT_MEGABYTES = 2048
# A library that was handed out this recently may not have been opened yet.
_IN_USE_S = 120


class Cache:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes

    def library(self, key: str) -> Path:
        return self._folder / f"{key}.so"

    def get(self, key: str) -> Outcome | None:
        record = self._folder / f"{key}.json"
        try:
            outcome = Outcome.model_validate_json(record.read_bytes())
            os.utime(record)
            if not outcome.errors:
                os.utime(self.library(key))
        except (FileNotFoundError, ValidationError):
            return None
        return outcome

    def put(self, key: str, outcome: Outcome, library: bytes | None) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if library is not None:
            write_whole(self.library(key), library)
        write_whole(self._folder / f"{key}.json", outcome.model_dump_json().encode())
        self._evict()

    def _evict(self) -> None:
        """Drops the files used longest ago, among them any that a killed writer left."""
        files = []
        for entry in os.scandir(self._folder):
            with contextlib.suppress(FileNotFoundError):
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        excess = sum(size for _, size, _ in files) - self._max_bytes
        for used, size, path in sorted(files):
            if excess <= 0 or used > time.time() - _IN_USE_S:
                break
            Path(path).unlink(missing_ok=True)
            excess -= size


def size_cap() -> int:
    """In bytes."""
    text = os.environ.get("AGENT_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise MachineError(f"AGENT_CACHE_MB is {text!r}: set it to a whole number of megabytes")
    return int(text) * 2**20


def write_whole(path: Path, data: bytes) -> None:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix="partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
