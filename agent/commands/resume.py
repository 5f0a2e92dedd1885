"""`agent resume`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from agent.answerers.exchange import ModelOptions
from agent.commands.closing import check_output, close, output_option
from agent.commands.judge_options import Flags, device_option, sandbox_options, settings_from
from agent.commands.model_options import (
    budget_options,
    model_options,
    results_option,
    review_options,
    with_models,
)
from agent.commands.options import db_option, json_option
from agent.commands.search_options import search_options, with_search
from agent.commands.shards import for_shard, shard_option
from agent.commands.working import check_server, gravest, work_on
from agent.display.tables import print_err
from agent.errors import Exit
from agent.store.records import Run, Search, Transcript
from agent.store.store import Store

# A variable is a default for new runs. It must not change what a stored run asks, or of whom.
SET_ONLY_BY_FLAG = {
    *(ModelOptions.model_fields.keys() - {"base_url"}),
    *Search.model_fields,
    *("prompts", "review_model", "batch", "device"),
}


@click.command("resume")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@results_option
@output_option
@model_options
@search_options
@review_options
@budget_options
@device_option
@sandbox_options
@shard_option
@db_option
@json_option
@click.pass_context
def resume(ctx: click.Context, /, names: tuple[str, ...], **flags: Any) -> None:
    """Go on with each RUN after a stop, a crash or a batch; with none, with all unfinished runs.

    A run keeps its options, but for those given here. A higher --rounds reopens a finished run,
    and so does --model, if only the drafter had answered.
    """
    for name in SET_ONLY_BY_FLAG & flags.keys():
        if ctx.get_parameter_source(name) is ParameterSource.ENVIRONMENT:
            flags[name] = None
    flags = for_shard(flags)
    flags["leaves_batch"] = ctx.get_parameter_source("base_url") is ParameterSource.COMMANDLINE
    files = [name for name in names if name.endswith(".jsonl") and Path(name).is_file()]
    flags["results"] += tuple(map(Path, files))
    with Store(flags["db"]) as store:
        named = [store.find(name) for name in names if name not in files]
        run_ids = list(dict.fromkeys(named)) or store.unfinished()
        if not run_ids:
            print_err("Nothing to resume: no run is unfinished.")
            return
        check_output(flags["output"], len(run_ids), flags["db"])
        runs = [_amended(store.run(each), flags) for each in run_ids if _is_free(store, each)]
        check_server(runs, flags)
        outcome = work_on(store, [Transcript(run=run) for run in runs], flags)
        left_alone = [Exit.UNVERIFIED] * (len(run_ids) - len(runs))
        close(replace(outcome, status=gravest([outcome.status, *left_alone])), flags)


def _is_free(store: Store, run_id: str) -> bool:
    is_free = store.lock(run_id)
    if not is_free:
        print_err(f"Another process is working on run {run_id}, so it is left alone.")
    return is_free


def _amended(run: Run, flags: Flags) -> Run:
    run = run.but(
        settings=settings_from(flags, run.settings), search=with_search(run.search, flags)
    )
    if run.kind != "solve" or (run.author is None and not flags["model"]):
        return run
    has_more_to_do = flags["rounds"] or run.author is None
    run = with_models(run.but(batch=()) if flags["leaves_batch"] else run, flags, flags["db"])
    return run.but(state="stopped") if run.state == "finished" and has_more_to_do else run
