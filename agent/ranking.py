"""Which attempt is the best. Only measurement decides.

Attempts rank by speedup, never by time, since a run may have moved between machines.
"""

from collections.abc import Iterable
from typing import NamedTuple

from agent.store.records import Attempt, Transcript
from sandbox.verdict import Status, Verdict


class Standing(NamedTuple):
    champion: Attempt | None
    challenger: Attempt | None
    """One that measured faster than the champion, and has yet to meet it in a rematch."""


def is_verified(attempt: Attempt, *, allow_no_kernel: bool = False) -> bool:
    """It was right each time that it ran, and is no copy of another."""

    def passes(verdict: Verdict) -> bool:
        return verdict.status.is_right if allow_no_kernel else verdict.status is Status.OK

    return (
        attempt.verdict is not None
        and passes(attempt.verdict)
        and attempt.duplicate_of is None
        and (attempt.confirmation is None or passes(attempt.confirmation))
        and not failed_in_rematch(attempt)
    )


def failed_in_rematch(attempt: Attempt) -> bool:
    """A failure on either side may leave both untimed. The side that did not fail wins."""
    rematch = attempt.rematch
    return rematch is not None and rematch.challenger_ms is None and not rematch.challenger_wins


def contenders(transcript: Transcript) -> list[Attempt]:
    """The attempts that could be the best, fastest first."""
    allowed = transcript.run.search.allow_no_kernel
    return _fastest_first(a for a in transcript.attempts if is_verified(a, allow_no_kernel=allowed))


def standing(transcript: Transcript) -> Standing:
    """Round by round, a faster attempt takes the title only by winning a rematch."""
    champion = None
    for attempt in sorted(contenders(transcript), key=lambda each: each.round):
        if champion is None:
            champion = attempt
        elif attempt.speedup > champion.speedup:
            if attempt.rematch is None or attempt.rival != champion.number:
                return Standing(champion, attempt)
            if attempt.rematch.challenger_wins:
                champion = attempt
    return Standing(champion, None)


def ranked(transcript: Transcript) -> list[Attempt]:
    """Every attempt: the best, the other contenders, the rest that are right, the failures."""
    contending = {each.number for each in contenders(transcript)}
    return sorted(
        _fastest_first(transcript.attempts),
        key=lambda each: (each.number != transcript.run.best, each.number not in contending),
    )


def _fastest_first(attempts: Iterable[Attempt]) -> list[Attempt]:
    return sorted(attempts, key=lambda each: (-each.speedup, each.number))
