"""`agent import`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import click

from agent.commands.import_sources import Found, read_sources
from agent.commands.judge_options import Flags, judge_options
from agent.commands.options import db_option, json_option, option
from agent.commands.working import gravest, resume_command, work_on
from agent.display.json_lines import print_json, run_json
from agent.display.tables import print_err, print_out
from agent.errors import Exit
from agent.importing.findings import disagreements
from agent.importing.identity import named_by_content
from agent.importing.merging import merge
from agent.store.records import Transcript, new_id
from agent.store.store import Store

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("import")
@click.argument(
    "sources",
    metavar="SOURCE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@option("--problems", type=FOLDER, help="KernelBench's own.  [default: beside the run folder]")
@click.option("--model", help="Who wrote a run folder's kernels.  [default: as it says]")
@click.option("--no-judge", is_flag=True, help="Only store them, for `agent resume` to judge.")
@click.option("--trust", is_flag=True, help="Keep a transcript's verdicts, and judge nothing.")
@option("--confirm", is_flag=True, help="Judge each best with the stock build, and at other sizes.")
@judge_options
@db_option
@json_option
def import_(sources: tuple[Path, ...], **flags: Any) -> None:
    """Take in runs from elsewhere. Importing twice adds nothing.

    A KernelBench run folder, a transcript or a folder of transcripts is judged again here, and
    the verdicts that differ are listed. Another fuseloop database is merged as it is.
    """
    with ExitStack() as stack:
        found = read_sources(sources, stack, flags)
        store = stack.enter_context(Store(flags["db"], create=True))
        changes = Counter(_merge(store, found))
        run_ids = _store_unjudged(store, found.unjudged, changes, flags)
        tally = ", ".join(f"{count} {change}" for change, count in changes.items() if count)
        print_err(f"Runs: {tally or 'none'}.")
        status = _judge(store, run_ids, flags)
        if flags["as_json"]:
            for run_id in dict.fromkeys(found.merged + run_ids):
                print_json(run_json(store.transcript(run_id)))
        else:
            print_out(*disagreements(map(store.transcript, run_ids)))
    for error in found.errors:
        print_err(f"Error: {error}")
    raise click.exceptions.Exit(gravest([status, *(Exit.BAD_INPUT for _ in found.errors)]))


def _merge(store: Store, found: Found) -> Iterator[str]:
    for theirs in chain(found.recorded, *(each.transcripts() for each in found.databases)):
        change = merge(store, theirs)
        found.merged.append(theirs.run.id)
        if change == "in conflict":
            found.errors.append(
                f"Run {theirs.run.id} was worked on both here and there, so ours is kept."
                " `agent import --db OTHER` keeps theirs apart."
            )
        yield change


def _store_unjudged(
    store: Store, transcripts: list[Transcript], changes: Counter[str], flags: Flags
) -> list[str]:
    """Gives the ids of their runs, new or not."""
    known, job = set(store.run_ids()), new_id()
    new: list[Transcript] = []
    run_ids = []
    for transcript in map(named_by_content, transcripts):
        run = transcript.run
        if run.source not in known:
            run_ids.append(run.id)
        if known.isdisjoint({run.id, run.source}):
            known.add(run.id)
            allowed = flags["allow_no_kernel"] or run.search.allow_no_kernel
            search = run.search.but(
                confirm=flags["confirm"],
                vary=flags["confirm"],
                examine=False,
                allow_no_kernel=allowed,
            )
            run = run.but(job=job, search=search, state="stopped", reason="not judged yet")
            new.append(transcript.but(run=run))
    store.save(*(part for each in new for part in each.parts))
    changes.update({"added": len(new), "already here": len(transcripts) - len(new)})
    return list(dict.fromkeys(run_ids))


def _judge(store: Store, run_ids: list[str], flags: Flags) -> Exit:
    """An old kernel that fails here is a finding, and no failure of this command."""
    due = [Transcript(run=run) for run in map(store.run, run_ids) if run.state != "finished"]
    if due and flags["no_judge"]:
        print_err(f"`{resume_command(store, flags)}` judges them.")
    elif due and (status := work_on(store, due, flags).status) is not Exit.UNVERIFIED:
        return status
    return Exit.VERIFIED
