"""What the page says of one run: its tree of attempts, and all that each one holds."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agent.report.charts import Rounds
from agent.report.digest import best_so_far
from agent.store.records import Attempt, Transcript

MOST_DIFFED_LINES = 5000
"""Comparing takes time that grows with the square of the length."""
DOTS_SPREAD = 0.5
"""Of the width of a round."""


def details(transcript: Transcript) -> dict[str, Any]:
    """The template's context."""
    brief = transcript.run.brief
    floor = brief.baseline_ms / brief.floor_ms if brief and brief.floor_ms else 0
    curve = best_so_far(transcript)
    rounds = Rounds.of([curve], [floor, *(each.speedup for each in transcript.attempts)])
    if any(each.round == 0 for each in transcript.attempts):
        rounds = rounds._replace(first=0)
    return {
        "transcript": transcript,
        "run": transcript.run,
        "tree": list(_depth_first(transcript)),
        "floor": floor,
        "curve": curve,
        "rounds": rounds,
        "dots": [(rounds.x(place), attempt) for place, attempt in _spread(transcript)],
    }


def diff(parent: Attempt | None, child: Attempt) -> str:
    if parent is None or parent.code is None or child.code is None:
        return ""
    old, new = parent.code.split("\n"), child.code.split("\n")
    if len(old) + len(new) > MOST_DIFFED_LINES:
        return "The files are too long to compare."
    _, _, *lines = list(difflib.unified_diff(old, new, lineterm="")) or ["", "", "No change."]
    return "\n".join(lines)


def _depth_first(transcript: Transcript) -> Iterator[tuple[int, Attempt]]:
    children = defaultdict(list)
    for attempt in transcript.attempts:
        children[attempt.parent if transcript.attempt(attempt.parent) else None].append(attempt)
    stack = [(0, root) for root in reversed(children[None])]
    while stack:
        depth, attempt = stack.pop()
        yield depth, attempt
        stack += [(depth + 1, child) for child in reversed(children[attempt.number])]


def _spread(transcript: Transcript) -> Iterator[tuple[float, Attempt]]:
    """The attempts of a round stand side by side."""
    by_round = defaultdict(list)
    for attempt in transcript.attempts:
        if attempt.verdict:
            by_round[attempt.round].append(attempt)
    for round_, attempts in by_round.items():
        for index, attempt in enumerate(attempts):
            yield round_ + DOTS_SPREAD * ((index + 0.5) / len(attempts) - 0.5), attempt
