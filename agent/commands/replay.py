"""`agent replay`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from rich.console import RenderableType

from agent.commands.closing import check_output, close, output_option
from agent.commands.judge_options import (
    Flags,
    device_option,
    overrides_from,
    sandbox_options,
    set_option,
    settings_from,
    timing_options,
)
from agent.commands.options import db_option, json_option
from agent.commands.search_options import confirm_option, with_search
from agent.commands.working import gravest, work_on
from agent.display.attempts import name_of, outcome
from agent.display.tables import heading, print_err, print_out
from agent.errors import Exit, InputError
from agent.problems import overrides
from agent.problems.sizes import resized
from agent.prompts import plan
from agent.rejudge import change, unjudged_copy
from agent.resources import bundled
from agent.store.records import Attempt, Run, Transcript
from agent.store.store import Store
from agent.text import clip
from agent.transcript import SUFFIX, read_transcripts
from sandbox.devices import default_device
from sandbox.problem import Problem

TURN_LIMIT = 1200


@click.command("replay")
@click.argument("names", metavar="RUN|FILE...", nargs=-1, required=True)
@output_option
@confirm_option
@device_option
@timing_options
@set_option
@sandbox_options
@db_option
@json_option
def replay(names: tuple[str, ...], **flags: Any) -> None:
    """Judge a transcript's replies afresh, with no key, and say what has changed.

    Give a stored run, a transcript file, a folder of them, or the name of a bundled recording.
    The replay is stored as a new run.
    """
    copies = [_copy(each, flags) for name in names for each in _recorded(name, flags["db"])]
    check_output(flags["output"], len(copies), flags["db"])
    playable = [each for each in copies if _has_device(each.run, flags)]
    if not playable:
        raise click.exceptions.Exit(Exit.FAILURE)
    with Store(flags["db"], create=True) as store:
        result = work_on(store, playable, flags)
        if not flags["as_json"]:
            for transcript in result.transcripts:
                print_out(*_turns(transcript))
        left_out = [Exit.FAILURE] * (len(copies) - len(playable))
        close(replace(result, status=gravest([result.status, *left_out])), flags)


def _has_device(run: Run, flags: Flags) -> bool:
    """Found out before it is stored, or every later `agent resume` would stop at it."""
    if not run.settings.on_gpu or flags["ray"] or default_device() == "cuda":
        return True
    print_err(
        f"Error: {run.problem.name} was recorded on a GPU, and none was found here."
        " See `agent doctor`, or read it with `agent import --trust`."
    )
    return False


def _recorded(name: str, database: Path) -> list[Transcript]:
    recordings = {path.stem: path for path in sorted(bundled("recorded").glob(f"*{SUFFIX}"))}
    path = Path(name)
    if not path.exists():
        # The README's `runs/recorded/NAME.jsonl` works from any folder.
        path = recordings.get(name.removeprefix("runs/recorded/").removesuffix(SUFFIX), path)
    files = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path] * path.exists()
    if files:
        return [transcript for file in files for transcript in read_transcripts(file)]
    if database.exists() and not path.suffix:
        with Store(database) as store:
            return [store.transcript(store.find(name))]
    known = f" Bundled recordings: {', '.join(recordings)}." if recordings else ""
    raise InputError(f"There is no transcript file or stored run named {name!r}.{known}")


def _copy(transcript: Transcript, flags: Flags) -> Transcript:
    run = transcript.run
    copy = unjudged_copy(
        transcript,
        settings=settings_from(flags, run.settings),
        problem=_resized(run.problem, overrides_from(flags["overrides"])),
    )
    return copy.but(run=copy.run.but(search=with_search(copy.run.search, flags)))


def _resized(problem: Problem, values: dict[str, str]) -> Problem:
    if unknown := values.keys() - overrides.constants(problem.source) if values else None:
        raise InputError(f"--set {min(unknown)}: {problem.name} has no such constant.")
    return resized(problem, overrides.as_literals(values), {}) if values else problem


def _turns(transcript: Transcript) -> Iterator[RenderableType]:
    judged = [each for each in transcript.attempts if each.verdict]
    for attempt in judged:
        parent = f", from attempt {attempt.parent}" if attempt.parent else ""
        title = f"attempt {attempt.number}, round {attempt.round}, {name_of(attempt)}{parent}"
        yield heading(f"{transcript.run.problem.name}: {title}")
        yield from _turn(attempt)
    if judged:
        changed = sum(change(each) is not None for each in judged)
        yield f"\nVerdicts or timings that changed: {changed} of {len(judged)}.\n"


def _turn(attempt: Attempt) -> Iterator[str]:
    if attempt.prompt:
        yield _quoted("prompt", attempt.prompt[-1].content)
    if words := plan(attempt):
        yield _quoted("reply", words)
    if attempt.code:
        yield _quoted("code", f"{len(attempt.code.splitlines())} lines")
    yield _quoted("verdict", outcome(attempt))
    if attempt.claim:
        yield _quoted("change", change(attempt) or "none")


def _quoted(speaker: str, text: str) -> str:
    return f"{speaker:>8} | " + clip(text, TURN_LIMIT).replace("\n", "\n         | ")
