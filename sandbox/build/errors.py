"""Picks the errors out of what g++, nvcc, ptxas and the linker print."""

import re

from sandbox.build.records import CompilerError

MAX_ERRORS = 20
MAX_MESSAGE_CHARS = 500
MAX_CONTEXT_CHARS = 4000
_READ_CHARS = 2**20

_PLACED = re.compile(
    r"(?P<file>[^\s:(][^:(]*)(?::(?P<gcc>\d+)(?::\d+)?|\((?P<nvcc>\d+)\)): "
    r"(?P<kind>(?:fatal |catastrophic |internal compiler )?error|warning|remark)"
    r"(?: #[\w-]+)?: (?P<text>.*)",
    re.IGNORECASE,
)
_UNPLACED = re.compile(
    r"(?:ptxas|nvcc|nvlink|fatbinary)\b.*?\b(?:error|fatal) *: (?!Ptx assembly aborted).*"
    r"|(?:\S*/)?(?:[\w+.-]+|<command-line>): (?:fatal )?error: (?!ld returned).*"
    r"|\S*\bld(?:\.\w+)?: .*(?:cannot|multiple definition|undefined|unrecognized).*"
    r"|\S+: (?:multiple definition of|undefined reference to) .*"
    r"|.*: Error: .*"
)
# What g++ prints before an error, to say how it got there.
_INCLUDED = re.compile(r"In file included from |\s+from \S+:\d")
_LEAD_IN = re.compile(rf"{_INCLUDED.pattern}|\S+: (?:In|At) |\S+:\s+required ")
_IN_UNIT = re.compile(r"(?:^|[\s/])(main\.cpp|cuda\.cu)(?::|\()(\d+)|line (\d+) of \S*(cuda\.cu)")
_NOISE = re.compile(r"\[\d+/\d+\] |FAILED: |ninja: |\d+ [\w ]*errors? detected|ptxas info")


def parse_errors(log: str) -> tuple[CompilerError, ...]:
    """In order, each once: nvcc reads a file twice, and says the same each time."""
    errors: dict[tuple[object, ...], CompilerError] = {}
    for lead_in, headline, notes in _messages(log):
        if (error := _error(lead_in, headline, notes)) is not None:
            errors.setdefault((error.file, error.line, error.message), error)
        if len(errors) == MAX_ERRORS:
            break
    return tuple(errors.values())


def _messages(log: str) -> list[tuple[list[str], str, list[str]]]:
    messages: list[tuple[list[str], str, list[str]]] = []
    lead_in: list[str] = []
    notes: list[str] = []
    for whole_line in log[:_READ_CHARS].splitlines():
        line = whole_line[:MAX_CONTEXT_CHARS]
        if _PLACED.match(line) or _UNPLACED.match(line):
            notes = []
            messages.append((lead_in, line, notes))
            lead_in = []
        elif _NOISE.match(line):
            lead_in, notes = [], []
        elif _LEAD_IN.match(line):
            lead_in.append(line)
        else:
            notes += [*(it for it in lead_in if not _INCLUDED.match(it)), line]
            lead_in = []
    return messages


def _error(lead_in: list[str], headline: str, notes: list[str]) -> CompilerError | None:
    placed = _PLACED.match(headline)
    if placed and not placed["kind"].lower().endswith("error"):
        return None
    # An error inside a header belongs to the line of the candidate's that led there.
    places = (_IN_UNIT.search(line) for line in (headline, *reversed(lead_in), *notes))
    place = next(filter(None, places), None) if placed else None
    return CompilerError(
        message=(placed["text"] if placed else headline).strip()[:MAX_MESSAGE_CHARS],
        file=place[1] or place[4] if place else None,
        line=int(place[2] or place[3]) if place else None,
        context="\n".join((headline, *notes, *lead_in))[:MAX_CONTEXT_CHARS],
    )
