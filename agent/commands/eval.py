"""`agent eval`."""

from collections.abc import Sequence
from typing import Any

import click

from agent.commands.candidates import read_candidates, starting_with
from agent.commands.judge_options import Flags, judge_options, settings_from, sizing_from
from agent.commands.options import db_option, json_option, option
from agent.commands.working import work_on
from agent.display.attempts import attempts_table, evidence
from agent.display.json_lines import attempt_json, print_json
from agent.display.tables import heading, print_out
from agent.problems.captured import suited
from agent.problems.load import load_problem
from agent.store.records import Run, Search, Transcript
from agent.store.store import Store


@click.command("eval")
@click.argument("problem")
@click.argument("candidates", metavar="CANDIDATE...", nargs=-1, required=True)
@option(
    "--confirm",
    is_flag=True,
    help="Treat the best as a run's winner: judge it with the stock build, and at other sizes.",
)
@judge_options
@db_option
@json_option
def evaluate(problem: str, candidates: Sequence[str], **flags: Any) -> None:
    """Judge each CANDIDATE against PROBLEM, with no model.

    A candidate is a Python file that defines ModelNew, or a saved reply (.md or .txt).
    """
    new = evaluation(problem, candidates, flags)
    with Store(flags["db"], create=True) as store:
        outcome = work_on(store, [new], flags)
        [transcript] = outcome.transcripts
    judged = [each for each in transcript.attempts if each.verdict]
    for attempt in judged:
        if flags["as_json"]:
            print_json(attempt_json(attempt))
        else:
            print_out(heading(attempt.label or ""), *evidence(attempt))
    if judged and not flags["as_json"]:
        print_out(heading(f"Run {transcript.run.id}"), attempts_table(transcript, judged))
    raise click.exceptions.Exit(outcome.status)


def evaluation(problem: str, candidates: Sequence[str], flags: Flags) -> Transcript:
    confirm = bool(flags.get("confirm"))
    loaded = load_problem(problem, *sizing_from(flags))
    run = Run(
        kind="eval",
        problem=loaded,
        settings=suited(settings_from(flags), loaded),
        search=Search(
            confirm=confirm, vary=confirm, examine=confirm, allow_no_kernel=flags["allow_no_kernel"]
        ),
    )
    return starting_with(run, read_candidates(candidates))
