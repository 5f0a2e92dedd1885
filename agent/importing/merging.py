"""Takes in runs with their verdicts. Ids are random, so equal ids mean one run."""

from pathlib import Path
from typing import Literal

from agent.store.records import Asked, Transcript
from agent.store.store import Store

Change = Literal["added", "updated", "already here", "in conflict"]

SQLITE_HEADER = b"SQLite format 3\0"
EARNED = ("reply", "verdict", "confirmation", "variations", "advice")


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER


def merge(store: Store, theirs: Transcript) -> Change:
    """A run that has gone further there replaces ours. Nothing that we hold is ever lost."""
    run_id = theirs.run.id
    if not store.run_ids("id = ?", [run_id]):
        store.save(*theirs.parts)
        return "added"
    ours = store.transcript(run_id)
    has_ended_there = theirs.run.state == "finished" != ours.run.state
    if _holds_all(ours, theirs) and not (has_ended_there and _holds_all(theirs, ours)):
        return "already here"
    if not _holds_all(theirs, ours) or not store.lock(run_id):
        return "in conflict"
    store.save(*theirs.parts)
    return "updated"


def _holds_all(later: Transcript, earlier: Transcript) -> bool:
    parts = {(type(part), part.number): part for part in later.attempts + later.reviews}
    return later.run.problem == earlier.run.problem and all(
        _includes(parts.get((type(part), part.number)), part)
        for part in earlier.attempts + earlier.reviews
    )


def _includes(later: Asked | None, earlier: Asked) -> bool:
    earned = {name for name in EARNED if getattr(earlier, name, None) is not None}
    # As JSON, in which a NaN equals itself.
    return later is not None and (
        later.model_dump_json(include=earned) == earlier.model_dump_json(include=earned)
    )
