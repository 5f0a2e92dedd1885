"""A child's own folder. What it leaves there may be of any depth, and with any permissions."""

import os
from pathlib import Path

_SMALLEST_ENTRY_BYTES = 16 << 10  # so that a limit on bytes bounds the number of files too


def create() -> str:
    folder = Path(os.environ.get("TMPDIR") or "/tmp").resolve() / f"fuseloop-{_fresh_name()}"
    folder.mkdir(mode=0o700)
    return str(folder)


def holds_more_than(folder: str, most_bytes: int) -> bool:
    pending, used = [folder], 0
    while pending and used <= most_bytes:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    used += _size(entry)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return True  # a folder that cannot be measured could hold anything
    return used > most_bytes


def _size(entry: os.DirEntry[str]) -> int:
    try:
        status = entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return 0
    return max(status.st_size, status.st_blocks * 512, _SMALLEST_ENTRY_BYTES)


def remove(folder: str) -> None:
    """Moves each subfolder to the top before emptying it: rmtree gives up on a deep tree."""
    top = Path(folder)
    top.chmod(0o700)
    pending = [top]
    while pending:
        current = pending.pop()
        for entry in list(current.iterdir()):
            if entry.is_symlink() or not entry.is_dir():
                entry.unlink()
            else:
                entry.chmod(0o700)
                pending.append(entry.rename(top / _fresh_name()))
        if current != top:
            current.rmdir()
    top.rmdir()


def _fresh_name() -> str:
    return os.urandom(6).hex()
