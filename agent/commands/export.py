"""`agent export`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from agent.commands.options import db_option, option
from agent.export.kernels import kernel_row
from agent.export.selection import Filters, Selection
from agent.files import replacing
from agent.store.store import Store
from agent.transcript import transcript_lines


@click.command("export")
@option("--format", "form", type=click.Choice(["kernels", "transcript"]), default="kernels")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: stdout]")
@option("--run", "runs", multiple=True, metavar="RUN", help="Only this run.")
@option("--top", type=click.IntRange(1), default=1, help="Kernels for each problem.")
@db_option
def export(form: str, output: Path | None, runs: tuple[str, ...], top: int, db: Path) -> None:
    """Write the best verified kernels, or whole transcripts, as JSON Lines."""
    with Store(db) as store:
        ids = tuple(map(store.find, runs))
        lines: Iterable[str]
        if form == "transcript":
            transcripts = map(store.transcript, ids or store.run_ids())
            lines = (line for each in transcripts for line in transcript_lines(each))
        else:
            selection = Selection(store, Filters(runs=ids, top=top, protocol="fuseloop"))
            rows = map(kernel_row, map(selection.load, selection.best()))
            lines = (row.model_dump_json() + "\n" for row in rows)
        if output is None:
            sys.stdout.writelines(lines)
            return
        with replacing(output) as partial, partial.open("w", encoding="utf-8") as file:
            file.writelines(lines)
