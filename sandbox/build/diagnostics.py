"""Moves compiler errors from the files that `load_inline` writes to the candidate's own."""

import re
from collections import defaultdict

from sandbox.build.records import BuildRequest, CompilerError
from sandbox.build.units import CPP, binding, units
from sandbox.verdict import Diagnostic

MAX_DIAGNOSTICS = 5
MAX_SOURCE_CHARS = 300
_NEIGHBOURS = 12

# What a string literal or an f-string may spell differently from its value.
_UNSTABLE = re.compile(r"\\[nt]|[\s{}\\]")


def diagnose(
    errors: tuple[CompilerError, ...], request: BuildRequest, source: str
) -> tuple[Diagnostic, ...]:
    """The first few errors, one a line."""
    found: dict[object, Diagnostic] = {}
    for error in errors:
        place = (error.file, error.line) if error.line else error.message
        if place not in found and len(found) < MAX_DIAGNOSTICS:
            found[place] = _diagnostic(error, request, _lines(source))
    return tuple(found.values())


def _diagnostic(error: CompilerError, request: BuildRequest, python: list[str]) -> Diagnostic:
    unit = _lines(units(request).get(error.file or "", ""))
    if error.line is None or not 0 < error.line <= len(unit):
        return Diagnostic(message=error.message)
    message, text = error.message, unit[error.line - 1]
    if error.file == CPP and error.line > len(unit) - len(binding(request)):
        index = _find_binding(text, python)
        if "was not declared" in message or "undeclared" in message:
            message += " (each name in functions=[...] must be declared in cpp_sources)"
    else:
        index = _find(unit, error.line - 1, python)
    return Diagnostic(
        message=message,
        line=None if index is None else index + 1,
        source=(text if index is None else python[index]).strip()[:MAX_SOURCE_CHARS],
    )


def _find_binding(text: str, python: list[str]) -> int | None:
    """The line that lists the function: the first to quote its name after `functions`."""
    name = re.match(r'm\.def\("(.*?)"', text)
    quoted = re.compile(rf"""["']{re.escape(name[1])}["']""" if name else r"\bfunctions\b")
    start = next((i for i, line in enumerate(python) if re.search(r"\bfunctions\s*=", line)), 0)
    order = (*range(start, len(python)), *range(start))
    return next((i for i in order if quoted.search(python[i])), None)


def _find(unit: list[str], index: int, python: list[str]) -> int | None:
    """The line of Python that holds `unit[index]`.

    Sources are joined, formatted and repeated, so the lines around it vote for where it is.
    """
    plain = [_UNSTABLE.sub("", line) for line in python]

    def holders(at: int) -> list[int]:
        text = _UNSTABLE.sub("", unit[at])
        return [i for i, line in enumerate(plain) if text and text in line]

    votes: dict[int, float] = defaultdict(float)
    for near in range(max(index - _NEIGHBOURS, 0), min(index + _NEIGHBOURS + 1, len(unit))):
        found = holders(near)
        for i in found:
            votes[i + index - near] += 1 / len(found) / (1 + abs(near - index))
    choices = holders(index) or [i for i in votes if 0 <= i < len(python)]
    return max(choices, key=votes.__getitem__, default=None)


def _lines(text: str) -> list[str]:
    # Not `splitlines`, which also breaks at form feeds, as neither Python nor C++ does.
    return re.split(r"\r\n|\r|\n", text)
