"""`agent report`."""

from pathlib import Path
from typing import Any

import click

from agent.commands.closing import check_output
from agent.commands.options import db_option, json_option
from agent.commands.run_filters import filters_from, run_filters
from agent.display.json_lines import print_json
from agent.display.tables import print_err, print_out
from agent.errors import Exit, InputError
from agent.export.selection import wanted_runs
from agent.export.tables import write_lines
from agent.files import replacing
from agent.report.digest import digests
from agent.report.html import page
from agent.report.scores import caveats, scores
from agent.report.table import terminal_tables
from agent.store.store import Store


@click.command("report")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write an HTML page too.")
@run_filters
@db_option
@json_option
def report(output: Path | None, db: Path, as_json: bool, **flags: Any) -> None:
    """Print correctness, fast_p, speedups and cost, by suite and model.

    The page holds those, and every attempt of every run. It needs no network.
    """
    with Store(db) as store:
        check_output(output, 1, db)
        if output and output.is_dir():
            raise InputError(f"-o {output} is a folder. Name a file, such as report.html.")
        wanted = {run["id"] for run in wanted_runs(store, filters_from(flags, store))}
        found = digests(store.transcript(each) for each in store.run_ids() if each in wanted)
        if not found:
            print_err("There is nothing to report: no run passes the filters. See `agent runs`.")
            raise click.exceptions.Exit(Exit.UNVERIFIED)
        if output:
            with replacing(output) as partial:
                write_lines(partial, page(found, (store.transcript(each.run) for each in found)))
    if as_json:
        for score in scores(found):
            print_json(score.model_dump(exclude={"conditions"}) | score.conditions._asdict())
    else:
        print_out(*terminal_tables(scores(found)))
    for caveat in caveats(found):
        print_err(caveat)
    if output:
        print_err(f"Wrote {output}.")
