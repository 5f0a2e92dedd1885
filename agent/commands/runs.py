"""`agent runs`."""

import json
from pathlib import Path
from typing import Any

import click

from agent.commands.options import db_option, json_option, option
from agent.display.tables import print_out, table
from agent.store.ledger import Ledger
from agent.text import figure

TABLE_LIMIT = 50
COLUMNS = ("<run", "<day", "problem", "by", "<state", ">tried", ">best", ">tokens", ">cost")


@click.command("runs")
@option(
    "--limit",
    type=click.IntRange(1),
    help=f"Only the latest so many.  [default: {TABLE_LIMIT}, or all with --json]",
)
@db_option
@json_option
def runs(limit: int | None, db: Path, as_json: bool) -> None:
    """List the stored runs, oldest first."""
    summaries, total = [], 0
    if db.exists():
        with Ledger(db) as ledger:
            summaries = ledger.summaries(limit or (None if as_json else TABLE_LIMIT))
            total = len(ledger.run_ids())
    if as_json:
        for summary in summaries:
            click.echo(json.dumps(summary))
    elif summaries:
        _print_table(summaries)
    if len(summaries) < total:
        click.echo(f"The latest {len(summaries)} of {total} runs. --limit shows more.", err=True)
    elif not total:
        click.echo(f"There are no runs in {db}. `agent solve` starts one.", err=True)


def _print_table(summaries: list[dict[str, Any]]) -> None:
    rows = [
        (
            row["run"],
            row["created_at"][:10],
            row["problem"],
            (row["model"] or "drafter") if row["kind"] == "solve" else row["kind"],
            row["state"],
            row["attempts"],
            row["speedup"] and f"{figure(row['speedup'])}x",
            f"{row['tokens']:,}" if row["tokens"] else None,
            f"${row['cost_usd']:.2f}" if row["cost_usd"] else None,
        )
        for row in summaries
    ]
    print_out(table(COLUMNS, rows))
