"""Preference pairs: two answers to one prompt, of which one is really the better."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator

from agent.duplicates import fingerprint
from agent.export.dialogues import spoken
from agent.export.kernels import verdict_of
from agent.export.selection import Pick, Ref, Selection, hardware_of
from agent.store.records import Attempt
from sandbox.verdict import Status

CLEAR_GAP = 1.03
"""An interval covers the noise within one timing, and not that between two processes."""

SIBLINGS = """SELECT json_group_array(number) AS numbers FROM attempts
    WHERE run = ? AND status IS NOT NULL GROUP BY round, parent, origin
    HAVING count(*) > 1 AND total(status = 'ok') > 0 ORDER BY round, parent, origin"""


def pairs(selection: Selection) -> list[Pick]:
    """The best answer to each prompt against each that is worse, once however often it was run."""
    picks: dict[bytes, Pick] = {}
    for run_id in selection.runs:
        for siblings in _siblings(selection, run_id):
            for chosen, rejected in _pairs_among(siblings, selection):
                pick = (Ref(run_id, chosen.number), Ref(run_id, rejected.number))
                picks.setdefault(_identity(selection, chosen, rejected), pick)
    return list(picks.values())


def is_worse(other: Attempt, good: Attempt) -> bool:
    theirs, ours = verdict_of(other), verdict_of(good)
    if theirs.status is not Status.OK:
        return True
    if not (theirs.time_ci_ms and ours.time_ci_ms) or hardware_of(other) != hardware_of(good):
        return False
    lost_rematch = good.rival == other.number and good.rematch and not good.rematch.challenger_wins
    return theirs.time_ci_ms[0] > CLEAR_GAP * ours.time_ci_ms[1] and not lost_rematch


def _siblings(selection: Selection, run_id: str) -> Iterator[list[Attempt]]:
    for row in selection.store.query(SIBLINGS, [run_id]):
        # A request that overflowed the context was sent again in a shorter form.
        by_prompt = defaultdict(list)
        for number in sorted(json.loads(row["numbers"])):
            attempt = selection.load(Ref(run_id, number)).attempt
            if selection.takes_kind_of(attempt):
                by_prompt[attempt.messages].append(attempt)
        yield from by_prompt.values()


def _pairs_among(
    siblings: list[Attempt], selection: Selection
) -> Iterator[tuple[Attempt, Attempt]]:
    best = max(filter(selection.admits, siblings), key=lambda each: each.speedup, default=None)
    for other in siblings:
        if best and is_worse(other, best) and spoken(other)[0]:
            yield best, other


def _identity(selection: Selection, chosen: Attempt, rejected: Attempt) -> bytes:
    parts = [selection.runs[chosen.run]["digest"], *(each.content for each in chosen.messages)]
    parts += [fingerprint(each.code or spoken(each)[0]) for each in (chosen, rejected)]
    return hashlib.sha256("\0".join(parts).encode()).digest()
