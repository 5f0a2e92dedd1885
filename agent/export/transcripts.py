"""Whole runs as the files that `agent replay` and `agent import` read."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent.export.folders import filling
from agent.export.tables import write_lines
from agent.store.store import Store
from agent.transcript import SUFFIX, transcript_lines


def lines_of(store: Store, run_ids: Sequence[str]) -> Iterator[str]:
    for run_id in run_ids:
        yield from transcript_lines(store.transcript(run_id))


def write_each(folder: Path, store: Store, run_ids: Sequence[str]) -> None:
    with filling(folder) as partial:
        for transcript in map(store.transcript, run_ids):
            stem = re.sub(r"\W", "_", transcript.run.problem.name)[:50]
            path = partial / f"{stem}-{transcript.run.id}{SUFFIX}"
            write_lines(path, transcript_lines(transcript))
