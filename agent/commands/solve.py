"""`agent solve`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from agent.answerers.prices import price_of
from agent.commands.candidates import read_candidates
from agent.commands.closing import check_output, close, output_option
from agent.commands.judge_options import Flags, judge_options, settings_from, sizing_from
from agent.commands.model_options import budget_options, model_options, review_options, with_models
from agent.commands.options import db_option, json_option, option
from agent.commands.repeating import earlier_job, new_job
from agent.commands.search_options import search_options, with_search
from agent.commands.shards import for_shard, shard_option, share_of
from agent.commands.working import check_server, gravest, work_on
from agent.display.tables import print_err
from agent.errors import Exit, InputError
from agent.problems.load import load_each
from agent.store.records import Run, Search, Transcript
from agent.store.store import Store
from sandbox.errors import ProblemError
from sandbox.problem import Problem


@click.command("solve")
@click.argument("names", metavar="PROBLEM...", nargs=-1, required=True)
@output_option
@model_options
@search_options
@option("--independent", is_flag=True, help="Plain samples of one prompt, for pass@k.")
@option("--from", "starts", multiple=True, metavar="FILE", help="A kernel to start from.")
@option("--no-draft", is_flag=True, help="Leave out the built-in drafter.")
@review_options
@budget_options
@judge_options
@shard_option
@db_option
@json_option
def solve(names: Sequence[str], **flags: Any) -> None:
    """Find a fast, verified kernel for each PROBLEM: a file, a folder or a bundled name.

    With no --model, the built-in drafter answers. Repeating a command that did not finish goes on
    where it stopped.
    """
    flags, shard = for_shard(flags), flags["shard"]
    loaded = share_of(load_each(names, *sizing_from(flags)), shard)
    if not loaded:
        print_err("There are fewer problems than shards, and this one has none.")
        return
    problems = [each for each in loaded if isinstance(each, Problem)]
    errors = [each for each in loaded if isinstance(each, ProblemError)]
    for error in errors:
        print_err(f"Error: {error}")
    if not problems:
        raise click.exceptions.Exit(Exit.BAD_INPUT)
    check_output(flags["output"], len(problems), flags["db"])
    if flags["output"] and any(_is_same_file(flags["output"], Path(name)) for name in names):
        raise InputError(f"-o {flags['output']} is a problem. Name another file.")
    transcripts = _new_job(problems, flags)
    check_server([transcripts[0].run], flags)
    with Store(flags["db"], create=True) as store:
        _advise(transcripts[0].run)
        # A job array is submitted again as a whole, though some of its shards have finished.
        earlier = earlier_job(store, transcripts[0].run, even_finished=shard is not None)
        outcome = work_on(store, earlier or transcripts, flags)
        status = gravest([outcome.status, *(Exit.BAD_INPUT for _ in errors)])
        close(replace(outcome, status=status), flags)


def _is_same_file(one: Path, other: Path) -> bool:
    return one.is_file() and one.resolve() == other.resolve()


def _new_job(problems: Sequence[Problem], flags: Flags) -> list[Transcript]:
    settings = settings_from(flags)
    starts = read_candidates(flags["starts"])
    if starts and (len(problems) > 1 or flags["shard"]):
        raise InputError("--from gives a kernel for one problem. Name only that problem.")
    drafts = not flags["no_draft"] and settings.protocol != "kernelbench"
    search = with_search(Search(draft=drafts), flags)
    run = Run(kind="solve", problem=problems[0], settings=settings, search=search)
    run = with_models(run, flags, flags["db"])
    if not (run.author or drafts or starts):
        raise InputError("With the drafter left out, nothing can answer. Give --model.")
    return new_job(run, problems, starts)


def _advise(run: Run) -> None:
    if run.author is None and run.search.draft:
        print_err(
            "No model is set, so the built-in drafter answers. For faster kernels, give --model"
            " with OPENAI_API_KEY, --base-url or --batch."
        )
    if run.author and run.budget.max_cost_usd and price_of(run.author) is None:
        print_err(
            f"The price of {run.author.model} is not known. Unless the server reports costs,"
            " --max-cost needs --input-price and --output-price."
        )
