"""The files beside a problem that it imports. They are stored with it, so a run can move."""

import ast
from collections.abc import Iterator
from pathlib import Path

from agent import syntax
from agent.problems.source import parse_source, read_source
from sandbox.errors import ProblemError

MAX_COMPANIONS = 200
MAX_COMPANION_CHARS = 4_000_000


def find_companions(path: Path, tree: ast.Module) -> dict[str, str]:
    """By path from the problem's folder, following their own imports too."""
    path = path.resolve()
    root = path.parent
    found: dict[str, str] = {}
    waiting = list(_imported_files(root, (), tree))
    while waiting:
        file = waiting.pop()
        relative = file.relative_to(root)
        if file == path or relative.as_posix() in found:
            continue
        source = found[relative.as_posix()] = read_source(file)
        if len(found) > MAX_COMPANIONS or sum(map(len, found.values())) > MAX_COMPANION_CHARS:
            raise ProblemError(
                f"{path} imports too much from its folder: the limits are {MAX_COMPANIONS} files "
                f"and {MAX_COMPANION_CHARS:,} characters. Install that code as a package, "
                "and move the problem away from it."
            )
        waiting += _imported_files(root, relative.parts[:-1], parse_source(source, file))
    return dict(sorted(found.items()))


def _imported_files(root: Path, package: tuple[str, ...], tree: ast.Module) -> Iterator[Path]:
    for statement in syntax.statements(tree, nested=True):
        for module in _modules(statement, package):
            yield from _files_of(root, module)


def _modules(statement: ast.stmt, package: tuple[str, ...]) -> list[list[str]]:
    """What the statement may load. In `from a import b`, `b` may be a module."""
    match statement:
        case ast.Import(names=aliases):
            return [alias.name.split(".") for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases, level=level) if level <= len(package) + 1:
            base = package[: len(package) + 1 - level] if level else ()
            parent = [*base, *(module.split(".") if module else [])]
            return [[*parent, alias.name] for alias in aliases]
    return []


def _files_of(folder: Path, module: list[str]) -> Iterator[Path]:
    """In Python's order: a package, then a module, then a folder with no `__init__.py`."""
    for part in module:
        initializer, file = folder / part / "__init__.py", folder / f"{part}.py"
        if _is_file(initializer):
            yield initializer
        elif _is_file(file):
            yield file
            return
        folder /= part


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Someone else's folder, which happens to have a module's name.
        return False
