"""Folders that an export fills. Nothing is moved in until all of it is written."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def filling(folder: Path, stale: Sequence[Path] = ()) -> Iterator[Path]:
    """Gives an empty folder to write to. `stale` files go, and any others in `folder` stay."""
    folder = folder.resolve()
    existed = folder.exists()
    # On the same file system, so that moving is renaming.
    home = folder if existed else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=home) as scratch:
        partial = Path(scratch) / "export"
        partial.mkdir()
        yield partial
        if not existed:
            partial.rename(folder)
            return
        for path in stale:
            path.unlink()
        for path in [each for each in partial.rglob("*") if each.is_file()]:
            target = folder / path.relative_to(partial)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
