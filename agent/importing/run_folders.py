"""Reads the answers in a KernelBench run folder, and what its evaluator said of them.

The benchmark's own layout is flat, with `eval_results.json`. Some forks keep a folder for each
level, with the raw replies and `results.jsonl`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from agent.errors import InputError
from agent.store.records import Claim
from agent.text import well_formed

FLAT_FILE = re.compile(r"level_([0-9]+)_problem_([0-9]+)_sample_([0-9]+)_(kernel\.py|prompt\.txt)")
NESTED_FILE = re.compile(r"level_([0-9]+)/problem_([0-9]+)\.(py|txt)")
NESTED_FOLDERS = ("generated_kernels", "raw_generation")
PARTS = {"kernel.py": "code", "prompt.txt": "prompt", "py": "code", "txt": "reply"}


class Place(NamedTuple):
    level: int
    problem: int
    sample: int = 0


@dataclass
class Sample:
    """One with no code and no reply is a failure all the same."""

    code: str | None = None
    prompt: str | None = None
    reply: str | None = None
    claim: Claim | None = None


class Grade(BaseModel):
    sample_id: int = 0
    compiled: bool = False
    correctness: bool = False
    runtime: float | None = None
    """In ms, or -1."""
    metadata: dict[str, Any] | None = None

    @property
    def claim(self) -> Claim:
        failure = "incorrect" if self.compiled else "not_compiled"
        hardware = (self.metadata or {}).get("hardware")
        return Claim(
            status="correct" if self.correctness else failure,
            right=self.correctness,
            time_ms=self.runtime if self.correctness and (self.runtime or 0) > 0 else None,
            device=well_formed(hardware) if isinstance(hardware, str) else None,
        )


class ResultLine(BaseModel):
    level: int
    problem_id: int
    status: str = "not_evaluated"
    eval_result: Grade | None = None


def is_run_folder(folder: Path) -> bool:
    return any(_files(folder)) or (folder / "results.jsonl").is_file()


def read_samples(folder: Path) -> dict[Place, Sample]:
    samples: dict[Place, Sample] = defaultdict(Sample)
    for place, part, path in _files(folder):
        # A link to a kernel that was never generated leads nowhere.
        setattr(samples[place], part, _read(path) if path.exists() else None)
    levels = {place.level for place in samples}
    for place, claim in _claims(folder, levels).items():
        samples[place].claim = claim
    return dict(sorted(samples.items()))


def model_name(folder: Path) -> str:
    """From the run's configuration, or else the folder's own name."""
    for path in (folder / "generation_config.yaml", folder / "config_snapshot.json"):
        text = _read(path) if path.is_file() else ""
        if found := re.search(r"""^\s*"?model_name"?: *["']?([^"'\n,]+)""", text, re.MULTILINE):
            return found[1].strip()
    return well_formed(folder.resolve().name)


def _files(folder: Path) -> Iterator[tuple[Place, str, Path]]:
    for path in folder.glob("level_*"):
        if found := FLAT_FILE.fullmatch(path.name):
            yield Place(*map(int, found.groups()[:3])), PARTS[found[4]], path
    for name in NESTED_FOLDERS:
        for path in folder.glob(f"{name}/*/*"):
            if found := NESTED_FILE.fullmatch(f"{path.parent.name}/{path.name}"):
                yield Place(int(found[1]), int(found[2])), PARTS[found[3]], path


def _claims(folder: Path, levels: set[int]) -> dict[Place, Claim]:
    claims: dict[Place, Claim] = {}
    path = folder / "eval_results.json"
    try:
        # It does not name the level, so with several there is no telling what it graded.
        if path.is_file() and len(levels) == 1:
            claims |= dict(_graded(json.loads(_read(path)), min(levels)))
        if (path := folder / "results.jsonl").is_file():
            claims |= dict(map(_result, filter(str.strip, _read(path).split("\n"))))
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not in KernelBench's format. Mend it, or remove it to import without it."
        ) from error
    return claims


def _graded(results: dict[str, Any], level: int) -> Iterator[tuple[Place, Claim]]:
    for problem, entries in results.items():
        # Older versions of the benchmark kept one sample, and no list.
        for grade in map(Grade.model_validate, entries if isinstance(entries, list) else [entries]):
            yield Place(level, int(problem), grade.sample_id), grade.claim


def _result(text: str) -> tuple[Place, Claim]:
    line = ResultLine.model_validate_json(text)
    claim = line.eval_result.claim if line.eval_result else Claim(status=line.status, right=False)
    return Place(line.level, line.problem_id), claim


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
