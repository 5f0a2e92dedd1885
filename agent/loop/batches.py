"""Batch folders: requests go out as `requests-NNN.jsonl`, and any other JSONL is results."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from agent.answerers.batch import BatchAnswerer, read_results
from agent.loop.asking import keep_reply, request_for, shorten
from agent.loop.job import Job
from agent.loop.reviewing import give_up
from agent.loop.work import Work
from agent.store.records import Attempt, Review, Run

REQUESTS = re.compile(r"requests-(\d+)\.jsonl")


def places(folder: Path, database: Path) -> tuple[str, ...]:
    """Where to look for the folder later, when it and the database may have moved."""
    beside = os.path.relpath(folder.resolve(), database.resolve().parent)
    return beside, str(folder.resolve()), folder.resolve().name


def folder_of(run: Run, database: Path) -> Path:
    """The first of its places that exists, or else the last, which is beside the database."""
    folders = [(database.resolve().parent / place).resolve() for place in run.batch]
    return next((each for each in folders if each.is_dir()), folders[-1])


class Batches:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._answerers: dict[Path, BatchAnswerer] = {}

    def answerer_for(self, run: Run) -> BatchAnswerer:
        return self._answerers.setdefault(folder_of(run, self._database), BatchAnswerer())

    def write(self) -> list[tuple[Path, int]]:
        """Each file and how many requests it holds. Batch services take one model a file."""
        written = []
        for folder, collected in self._answerers.items():
            by_model: defaultdict[str, BatchAnswerer] = defaultdict(BatchAnswerer)
            for request in collected.requests:
                by_model[request.options.model].answer(request)
            for batch in by_model.values():
                path = _path_for(folder, {request.id for request in batch.requests})
                batch.write(path)
                written.append((path, len(batch.requests)))
        return written


def collect(job: Job, works: Iterable[Work], given: Sequence[Path] = ()) -> None:
    """Stores the replies that are in the given files, or in the runs' batch folders."""
    waiting: dict[str, tuple[Work, Attempt | Review]] = {}
    for work in works:
        waiting |= {question.request_id: (work, question) for question in _unanswered(work)}
    runs = [work.run for work, _ in waiting.values() if work.run.batch]
    folders = sorted({folder_of(run, job.store.path) for run in runs})
    overflowed: set[str] = set()
    for path in [*given, *(path for folder in folders for path in _results_in(folder))]:
        requests = [request_for(work.run, question) for work, question in waiting.values()]
        results = read_results(path, requests)
        for name, reply in results.replies.items():
            work, question = waiting.pop(name)
            keep_reply(work, question, reply)
        overflowed.update(results.overflowed)
        # The results of earlier rounds lie there too, and need no comment.
        if path in given or results.replies or results.failed or not results.unknown:
            job.progress.note(None, f"{path}: replies taken: {len(results.replies)}")
            for note in results.notes:
                job.progress.note(None, note)
    for name in sorted(overflowed & waiting.keys()):
        work, question = waiting[name]
        if not shorten(work, question) and isinstance(question, Review):
            give_up(work, question)


def _unanswered(work: Work) -> Iterator[Attempt | Review]:
    yield from (each for each in work.transcript.attempts if each.awaits_reply)
    yield from (each for each in work.transcript.reviews if not each.reply and each.advice is None)


def _results_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*.jsonl")
        if path.is_file() and not REQUESTS.fullmatch(path.name) and not path.name.startswith(".")
    )


def _path_for(folder: Path, ids: set[str]) -> Path:
    """The file that holds these very requests already, or else the next number."""
    last = 0
    for path in folder.glob("requests-*.jsonl"):
        if numbered := REQUESTS.fullmatch(path.name):
            if _ids_in(path) == ids:
                return path
            last = max(last, int(numbered[1]))
    return folder / f"requests-{last + 1:03}.jsonl"


def _ids_in(path: Path) -> set[str]:
    try:
        with path.open("rb") as lines:
            return {json.loads(line)["custom_id"] for line in lines}
    except (ValueError, KeyError, TypeError):
        return set()
