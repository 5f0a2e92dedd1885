"""`agent inspect`."""

from typing import Any

import click

from agent.commands.judge_options import judge_options, settings_from, sizing_from
from agent.commands.options import json_option
from agent.commands.search_options import prompt_options, with_search
from agent.commands.working import open_judges
from agent.display.json_lines import print_json
from agent.display.tables import print_err, print_out
from agent.problems.captured import suited
from agent.problems.load import load_problem
from agent.prompts import Prompts
from agent.store.records import Run, Search, Transcript


@click.command("inspect")
@click.argument("problem")
@prompt_options
@judge_options
@json_option
def inspect(problem: str, **flags: Any) -> None:
    """Measure PROBLEM, and print the prompt that a model would get, with its brief."""
    loaded = load_problem(problem, *sizing_from(flags))
    run = Run(
        kind="solve",
        problem=loaded,
        settings=suited(settings_from(flags), loaded),
        search=with_search(Search(), flags),
    )
    print_err(f"{run.problem.name}: measuring the reference")
    with open_judges(flags) as judges:
        brief = judges.brief(run.problem, run.settings)
    [message] = Prompts(run).request(Transcript(run=run.but(brief=brief)), 1, None)
    if flags["as_json"]:
        limits = {"floor_ms": brief.floor_ms, "flops_ms": brief.flops_ms}
        measured = brief.model_dump(mode="json") | limits
        print_json({"problem": run.problem.name, **measured, "prompt": message.content})
    else:
        print_out(message.content)
    for note in brief.notes:
        print_err(f"Note: {note}")
    for flaw in brief.flaws:
        print_err(f"Warning: {flaw.text}")
