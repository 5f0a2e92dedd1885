"""How `solve`, `resume` and `replay` end: the best kernels as files, a table, an exit status."""

import re
from pathlib import Path
from typing import NoReturn

import click

from agent.commands.judge_options import Flags
from agent.commands.options import option, together
from agent.commands.working import Outcome
from agent.display.json_lines import print_json, run_json
from agent.display.runs import CLOSING_COLUMNS, closing_notes, closing_row
from agent.display.tables import print_out, table
from agent.errors import InputError
from agent.files import write_whole
from agent.store.records import Run, Transcript

output_option = together(
    option(
        "-o",
        "--output",
        type=click.Path(path_type=Path, writable=True),
        help="Write the best ModelNew to this file; for several problems, to this folder.",
    )
)


def check_output(output: Path | None, runs: int, database: Path) -> None:
    """Before the work, and not after it."""
    if output is None:
        return
    if runs > 1 and not output.is_dir() and (output.exists() or output.suffix == ".py"):
        raise InputError(f"-o {output} is one file, for {runs} problems. Name a folder.")
    if output.resolve() == database.resolve():
        raise InputError(f"-o {output} is the database. Name another file.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"-o {output}: {error.strerror}. Name another path.") from error


def close(outcome: Outcome, flags: Flags) -> NoReturn:
    rows = []
    notes: list[str] = []
    for transcript in outcome.transcripts:
        kernel = _write_kernel(transcript, outcome, flags["output"])
        if flags["as_json"]:
            print_json(run_json(transcript, kernel))
        else:
            rows.append(closing_row(transcript))
            notes.extend(closing_notes(transcript, kernel))
    if rows:
        print_out(table(CLOSING_COLUMNS, rows), *notes)
    raise click.exceptions.Exit(outcome.status)


def _write_kernel(transcript: Transcript, outcome: Outcome, output: Path | None) -> Path | None:
    best = transcript.best
    if best is None or best.code is None:
        return None
    path = output or outcome.store.path.parent / "kernels"
    if output is None or output.is_dir() or len(outcome.run_ids) > 1:
        path /= _file_name(transcript.run)
    write_whole(path, best.code.rstrip("\n") + "\n")
    return path


def _file_name(run: Run) -> str:
    """One that Python can import. Problems may share a name, so it holds the run's too."""
    stem = re.sub(r"\W", "_", run.problem.name)[:50]
    return f"{'kernel_' * (not stem.isidentifier())}{stem}_{run.id}.py"
