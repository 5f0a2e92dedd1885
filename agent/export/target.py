"""What `-o` names, found to be usable before the work and not after it."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

from agent.errors import InputError
from agent.export import benchmark, hub
from agent.export.package import folder as package

ENDINGS = (".jsonl", ".json", ".parquet")
FOLDERS = {"kernelbench": benchmark.check_folder, "package": package.check_folder}
"""The formats that are never one file."""


class Target(NamedTuple):
    path: Path | None
    """None for stdout."""
    is_folder: bool = False
    parquet: bool = False


def find_target(form: str, name: str | None, *, parquet: bool) -> Target:
    if name and name != "-":
        path = Path(name)
        is_new_folder = not path.exists() and (
            path.suffix not in ENDINGS if form in FOLDERS else not path.suffix
        )
        is_folder = path.is_dir() or name.endswith("/") or is_new_folder
        target = Target(path, is_folder, parquet if is_folder else path.suffix == ".parquet")
        (_check_folder if is_folder else _check_file)(form, path)
    else:
        target = Target(None)
    if form in FOLDERS and not target.is_folder:
        raise InputError(f"--format {form} writes a folder. Name one: -o DIR.")
    if parquet and not target.parquet:
        raise InputError("--parquet needs -o with a folder, or a file that ends in .parquet.")
    if target.parquet and importlib.util.find_spec("pyarrow") is None:
        raise InputError("Parquet needs the `parquet` extra: run `pip install pyarrow`.")
    return target


def _check_folder(form: str, path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"-o {path} is a file. Name a folder.")
    if form != "transcript":
        FOLDERS.get(form, hub.check_folder)(path)


def _check_file(form: str, path: Path) -> None:
    endings = ENDINGS[:-1] if form == "transcript" else ENDINGS
    is_stream = path.is_relative_to("/dev") or path.is_fifo()
    if path.suffix not in endings and not is_stream:
        raise InputError(f"-o {path}: end a file in {' or '.join(endings)}, or a folder in /.")
