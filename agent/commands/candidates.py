"""Files that the user gives, as attempts."""

from collections.abc import Sequence
from pathlib import Path

from agent.answerers.exchange import Reply
from agent.problems.load import read_source
from agent.store.records import Attempt, Run, Transcript
from agent.text import well_formed

REPLY_SUFFIXES = (".md", ".txt")


def read_candidates(paths: Sequence[str]) -> list[tuple[str, str]]:
    """Each path as it was given, and its text."""
    return [(well_formed(path), read_source(Path(path))) for path in paths]


def starting_with(run: Run, candidates: Sequence[tuple[str, str]]) -> Transcript:
    """A saved reply goes through extraction. Any other file is the code itself."""
    attempts = []
    for number, (path, text) in enumerate(candidates, 1):
        attempt = Attempt(run=run.id, number=number, round=0, origin="file", label=path)
        is_reply = path.endswith(REPLY_SUFFIXES)
        attempts.append(
            attempt.but(reply=Reply(content=text)) if is_reply else attempt.but(code=text)
        )
    return Transcript(run=run, attempts=tuple(attempts))
