"""Transcript files: JSON Lines, a run's header and then its attempts and reviews.

A file may hold several runs, one after another.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.answerers.exchange import ModelOptions
from agent.errors import InputError
from agent.store.records import Transcript

FORMAT = "fuseloop-transcript"
VERSION = 1
SUFFIX = ".jsonl"


def transcript_lines(transcript: Transcript) -> Iterator[str]:
    """Each ends with a newline. Folders and servers, which are the user's own, are left out."""
    run = transcript.run
    run = run.but(batch=(), author=_portable(run.author), reviewer=_portable(run.reviewer))
    if capture := run.problem.capture:
        named = capture.model_copy(update={"path": Path(capture.path).name})
        run = run.but(problem=run.problem.model_copy(update={"capture": named}))
    yield f'{{"format":"{FORMAT}","version":{VERSION},"run":{run.model_dump_json()}}}\n'
    for attempt in transcript.attempts:
        yield f'{{"attempt":{attempt.model_dump_json()}}}\n'
    for review in transcript.reviews:
        yield f'{{"review":{review.model_dump_json()}}}\n'


def read_transcripts(path: Path) -> Iterator[Transcript]:
    try:
        for parts in _runs(path):
            yield _checked(Transcript.model_validate(parts))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise _not_a_transcript(path, f"{where}: {first['msg']}") from error
    except ValueError as error:
        raise _not_a_transcript(path, str(error)) from error


def _portable(options: ModelOptions | None) -> ModelOptions | None:
    return options and options.model_copy(update={"base_url": None})


def _runs(path: Path) -> Iterator[dict[str, Any]]:
    parts: dict[str, Any] = {}
    for number, entry in _entries(path):
        match entry:
            case {"format": name, "version": int(version), "run": run} if name == FORMAT:
                if version > VERSION:
                    raise InputError(f"{path} was written by a newer fuseloop. Upgrade to read it.")
                if parts:
                    yield parts
                parts = {"run": run, "attempts": [], "reviews": []}
            case {"attempt": attempt} if parts:
                parts["attempts"].append(attempt)
            case {"review": review} if parts:
                parts["reviews"].append(review)
            case _:
                raise ValueError(f"line {number} is not part of a run")
    if not parts:
        raise ValueError("it is empty")
    yield parts


def _entries(path: Path) -> Iterator[tuple[int, object]]:
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield number, json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number} is not JSON") from error


def _checked(transcript: Transcript) -> Transcript:
    last = 0
    for attempt in transcript.attempts:
        if attempt.number <= last or (attempt.parent or 0) > last:
            raise ValueError(f"attempt {attempt.number} is out of order")
        last = attempt.number
    if any(part.run != transcript.run.id for part in transcript.attempts + transcript.reviews):
        raise ValueError("it mixes the parts of different runs")
    return transcript


def _not_a_transcript(path: Path, why: str) -> InputError:
    advice = "`agent export --format transcript` writes one."
    return InputError(f"{path} is not a whole transcript ({why}). {advice}")
