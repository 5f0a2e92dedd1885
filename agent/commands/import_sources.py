"""Tells apart and reads what `agent import` is given."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from agent.commands.judge_options import Flags, overrides_from, settings_from
from agent.errors import InputError
from agent.importing import benchmark, run_folders
from agent.importing.merging import is_database
from agent.rejudge import unjudged_copy
from agent.store.records import Transcript
from agent.store.store import Store
from agent.text import well_formed
from agent.transcript import SUFFIX, read_transcripts


@dataclass
class Found:
    """All that the sources hold, read and checked before anything is stored."""

    databases: list[Store] = field(default_factory=list)
    recorded: list[Transcript] = field(default_factory=list)
    unjudged: list[Transcript] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def read_sources(sources: Iterable[Path], stack: ExitStack, flags: Flags) -> Found:
    """The databases stay open until `stack` closes."""
    found = Found()
    for source in sources:
        _read(source, found, stack, flags)
    return found


def _read(source: Path, found: Found, stack: ExitStack, flags: Flags) -> None:
    if source.is_dir() and run_folders.is_run_folder(source):
        _read_run_folder(source, found, flags)
        return
    files = [source]
    if source.is_dir():
        files = sorted(path for end in (SUFFIX, ".db") for path in source.glob(f"*{end}"))
    if not files:
        raise InputError(
            f"{source} holds no transcript, no database, and no kernel named as KernelBench"
            " names them (level_1_problem_1_sample_0_kernel.py). Name one run's folder."
        )
    if flags["overrides"]:
        raise InputError("--set is for run folders. `agent replay --set` resizes a transcript.")
    for path in files:
        if not is_database(path):
            _read_transcripts(path, found, flags)
        elif path.resolve() != flags["db"].resolve():
            found.databases.append(stack.enter_context(Store(path)))
        elif path == source:
            raise InputError(f"{path} is the database to import into. Name another by --db.")


def _read_transcripts(path: Path, found: Found, flags: Flags) -> None:
    for transcript in read_transcripts(path):
        if flags["trust"]:
            found.recorded.append(transcript)
        else:
            settings = settings_from(flags, transcript.run.settings)
            found.unjudged.append(unjudged_copy(transcript, "import", settings))


def _read_run_folder(folder: Path, found: Found, flags: Flags) -> None:
    if flags["trust"]:
        raise InputError("--trust is for transcripts. --no-judge stores a run folder unjudged.")
    samples = run_folders.read_samples(folder)
    problems, errors = benchmark.load_benchmark(
        benchmark.find_problems(folder, flags["problems"]),
        samples,
        overrides_from(flags["overrides"]),
    )
    backend = flags["backend"]
    if backend is None and flags["device"] != "cpu":
        backend = benchmark.likely_backend(samples.values())
    settings = settings_from({**flags, "backend": backend})
    model = well_formed(flags["model"] or run_folders.model_name(folder))
    found.unjudged += benchmark.as_runs(folder, samples, problems, settings, model)
    found.errors += errors
