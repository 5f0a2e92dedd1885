"""From what the user typed (files, folders, bundled names) to problems."""

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from agent import syntax
from agent.problems import overrides as setting
from agent.problems.captured import find_capture
from agent.problems.companions import find_companions
from agent.problems.sizes import as_shapes, resized
from agent.problems.source import parse_source, read_source
from agent.resources import bundled
from agent.text import well_formed
from sandbox.errors import ProblemError
from sandbox.problem import Problem

__all__ = ["bundled_names", "load_each", "load_problem", "load_problems", "read_source"]

_REQUIRED = ("Model", "get_inputs", "get_init_inputs")

Loaded = Problem | ProblemError


class _NotAProblem(ProblemError):
    """Valid Python with no part of a problem in it, which a folder may well hold."""


def load_problem(
    name: str, overrides: Mapping[str, str] = {}, shapes: Mapping[str, str] = {}
) -> Problem:
    """`overrides` and `shapes` hold what follows `NAME=` in `--set` and `--shapes`."""
    problems = load_problems([name], overrides, shapes)
    if len(problems) > 1:
        raise ProblemError(f"{name} holds {len(problems)} problems. Name one file.")
    return problems[0]


def load_problems(
    names: Sequence[str], overrides: Mapping[str, str] = {}, shapes: Mapping[str, str] = {}
) -> list[Problem]:
    """Raises for the first one that is bad."""
    problems = []
    for loaded in load_each(names, overrides, shapes):
        if isinstance(loaded, ProblemError):
            raise loaded
        problems.append(loaded)
    return problems


def load_each(
    names: Sequence[str], overrides: Mapping[str, str] = {}, shapes: Mapping[str, str] = {}
) -> list[Loaded]:
    """A bad problem's error takes its place in the list. Only a bad override is raised."""
    literals, values = setting.as_literals(overrides), as_shapes(shapes)
    by_path: dict[Path, Loaded] = {}
    for name in names:
        by_path |= _load_named(name)
    problems = [each for each in by_path.values() if isinstance(each, Problem)]
    _check_known("--set", overrides, problems)
    _check_known("--shapes", shapes, problems)
    return [
        resized(each, literals, values) if isinstance(each, Problem) else each
        for each in by_path.values()
    ]


def bundled_names() -> list[str]:
    return [path.stem for path in _entries(bundled("problems")) if path.suffix == ".py"]


def _load_named(name: str) -> dict[Path, Loaded]:
    """By real path, so that a file named twice is loaded once."""
    try:
        path = _locate(name)
        if not path.is_dir():
            return {path.resolve(): _try_file(path)}
        if found := _load_folder(path):
            return found
        error = ProblemError(f"{name} holds no problem: a .py file with {', '.join(_REQUIRED)}.")
    except ProblemError as failure:
        error = failure
    except OSError as failure:
        error = ProblemError(f"{failure.filename or name} cannot be read: {failure.strerror}.")
    return {Path(name): error}


def _locate(name: str) -> Path:
    if name and Path(name).exists():
        return Path(name)
    known = bundled_names()
    # The README's `problems/NAME.py` works from any folder.
    stem = name.removeprefix("problems/").removesuffix(".py")
    if stem in known:
        return bundled("problems") / f"{stem}.py"
    if Path(name).suffix or len(Path(name).parts) > 1:
        raise ProblemError(f"{name} does not exist. Check the path.")
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Bundled: {', '.join(known)}."
    raise ProblemError(f"There is no file, folder or bundled problem named {name!r}. {advice}")


def _load_folder(folder: Path) -> dict[Path, Loaded]:
    """Its own problems or, if it has none, those of the folders in it."""
    entries = _entries(folder)
    files = {p.resolve(): _try_file(p) for p in entries if p.suffix == ".py" and not p.is_dir()}
    imported = {
        path.parent / companion
        for path, each in files.items()
        if isinstance(each, Problem)
        for companion in each.companions
    }
    found = {
        path: each
        for path, each in files.items()
        if isinstance(each, Problem) or not (path in imported or isinstance(each, _NotAProblem))
    }
    if not found:
        for entry in entries:
            if entry.is_dir() and not entry.is_symlink() and not (entry / "pyvenv.cfg").exists():
                found |= _load_folder(entry)
    return found


def _entries(folder: Path) -> list[Path]:
    """In natural order: 2 comes before 10."""

    def key(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", path.name.casefold())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name

    return sorted((p for p in folder.iterdir() if not p.name.startswith((".", "_"))), key=key)


def _try_file(path: Path) -> Loaded:
    try:
        return _load_file(path)
    except ProblemError as error:
        return error


def _load_file(path: Path) -> Problem:
    source = read_source(path)
    contract = "A problem defines a class Model, and the functions get_inputs and get_init_inputs."
    if not source.strip():
        raise ProblemError(f"{path} is empty. {contract}")
    tree = parse_source(source, path)
    defined = syntax.defined_names(tree)
    missing = [name for name in _REQUIRED if name not in defined]
    if missing and "*" not in defined:
        if "ModelNew" in defined and "Model" in missing:
            raise _NotAProblem(f"{path} defines ModelNew, so it is a candidate. {contract}")
        kind = _NotAProblem if len(missing) == len(_REQUIRED) else ProblemError
        raise kind(f"{path} does not define {' or '.join(missing)}. {contract}")
    suite, suite_id = _suite_of(path.resolve())
    return Problem(
        name=well_formed(path.stem),
        source=source,
        companions=find_companions(path, tree),
        capture=find_capture(path, source),
        suite=suite,
        suite_id=suite_id,
    )


def _suite_of(path: Path) -> tuple[str, str] | tuple[None, None]:
    if path.parent == bundled("problems"):
        return "fuseloop", path.stem
    number = re.match(r"([0-9]+)_", path.name)
    if number and re.fullmatch(r"level[0-9]", path.parent.name):
        return f"KernelBench/{path.parent.name}", number[1]
    return None, None


def _check_known(flag: str, names: Mapping[str, str], problems: list[Problem]) -> None:
    if not names or not problems:
        return
    known = dict.fromkeys(name for each in problems for name in setting.constants(each.source))
    if unknown := [name for name in names if name not in known]:
        owner = problems[0].name if len(problems) == 1 else "any of these problems"
        raise ProblemError(
            f"{flag} {unknown[0]}: there is no such module-level constant in {owner}. "
            f"Known: {', '.join(known) or 'none'}."
        )
