"""Whose code something is: PyTorch's or Python's, an installed library's, or the user's."""

import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Literal

Origin = Literal["stock", "library", "user"]


def package_of(thing: object) -> str:
    # `functools.wraps` copies `__module__`, so a function's globals are the better witness.
    if isinstance(thing, FunctionType):
        name = thing.__globals__.get("__name__", "__main__")
    elif isinstance(thing, ModuleType):
        name = thing.__name__
    else:
        name = getattr(thing, "__module__", None) or type(thing).__module__
    return str(name).partition(".")[0]


def origin_of(thing: object) -> Origin:
    package = package_of(thing)
    module = sys.modules.get(package)
    places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    root = next((Path(place).parent for place in places if place), None)
    # The user may have a `code.py` or a `token.py` of their own.
    if package == "torch" or (package in sys.stdlib_module_names and _is_pythons(root)):
        return "stock"
    return "library" if root and _holds_packages(root) else "user"


def installed_paths() -> list[str]:
    """Where the packages are: not the user's own folders, nor editable installs."""
    kept = [str(Path(entry).absolute()) for entry in sys.path if _holds_packages(Path(entry))]
    return [*kept, str(Path(sys.modules["torch"].__path__[0]).parent)]


def _is_pythons(folder: Path | None) -> bool:
    return folder is None or folder.is_relative_to(sysconfig.get_path("stdlib"))


@cache
def _holds_packages(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))
