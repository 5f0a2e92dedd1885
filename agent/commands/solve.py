"""`agent solve`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from agent.answerers.prices import price_of
from agent.commands.candidates import read_candidates, starting_with
from agent.commands.closing import check_output, close, output_option
from agent.commands.judge_options import Flags, judge_options, overrides_from, settings_from
from agent.commands.model_options import budget_options, model_options, review_options, with_models
from agent.commands.options import db_option, json_option, option
from agent.commands.search_options import search_options, with_search
from agent.commands.working import check_server, gravest, work_on
from agent.display.tables import print_err
from agent.errors import Exit, InputError
from agent.problems.load import load_each
from agent.store.records import Run, Search, Transcript, new_id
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
@db_option
@json_option
def solve(names: Sequence[str], **flags: Any) -> None:
    """Find a fast, verified kernel for each PROBLEM: a file, a folder or a bundled name.

    With no --model, the built-in drafter answers. Repeating a command that did not finish goes on
    where it stopped.
    """
    loaded = load_each(names, overrides_from(flags["overrides"]))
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
        outcome = work_on(store, _unfinished_job(store, transcripts[0].run) or transcripts, flags)
        status = gravest([outcome.status, *(Exit.BAD_INPUT for _ in errors)])
        close(replace(outcome, status=status), flags)


def _is_same_file(one: Path, other: Path) -> bool:
    return one.is_file() and one.resolve() == other.resolve()


def _new_job(problems: Sequence[Problem], flags: Flags) -> list[Transcript]:
    settings = settings_from(flags)
    starts = read_candidates(flags["starts"])
    if starts and len(problems) > 1:
        raise InputError("--from gives a kernel for one problem. Name only that problem.")
    drafts = not flags["no_draft"] and settings.protocol != "kernelbench"
    search = with_search(Search(draft=drafts), flags)
    run = Run(kind="solve", problem=problems[0], settings=settings, search=search)
    run = with_models(run, flags, flags["db"])
    if not (run.author or drafts or starts):
        raise InputError("With the drafter left out, nothing can answer. Give --model.")
    run = run.but(command=_command_hash(run, problems, starts))
    return [starting_with(run.but(id=new_id(), problem=each), starts) for each in problems]


def _command_hash(run: Run, problems: Sequence[Problem], starts: object) -> str:
    """Of what is asked for. A budget, a price or a server's address may be mended in between."""
    mendable = {"base_url", "input_price", "output_price"}
    asked = [
        [(each.name, each.digest) for each in problems],
        run.model_dump(include={"settings", "search"}),
        [
            options and options.model_dump(exclude=mendable)
            for options in (run.author, run.reviewer)
        ],
        starts,
    ]
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:32]


def _unfinished_job(store: Store, wanted: Run) -> list[Transcript]:
    """The runs of the same command, if it did not finish and no other process is at it."""
    unfinished = set(store.unfinished())
    earlier = [
        each for each in store.run_ids("command = ?", [wanted.command]) if each in unfinished
    ]
    if not earlier:
        return []
    run_ids = store.run_ids("job = ?", [store.run(earlier[-1]).job])
    if not all(store.lock(each) for each in run_ids):
        print_err("Another process is working on the same command. This one starts new runs.")
        return []
    print_err(f"Going on with the unfinished runs of the same command: {len(earlier)}.")
    mendable = ("author", "reviewer", "url_from_environment", "budget", "batch")
    mended = {name: getattr(wanted, name) for name in mendable}
    return [Transcript(run=store.run(each).but(**mended)) for each in run_ids]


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
