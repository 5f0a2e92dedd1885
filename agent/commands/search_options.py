"""Options that steer the search."""

from pathlib import Path
from typing import Any

import click

from agent.commands.judge_options import COUNT, Flags
from agent.commands.options import option, together
from agent.prompts import read_templates
from agent.store.records import Search
from agent.text import well_formed

prompt_options = together(
    option("--hint", metavar="TEXT", help="Added to every prompt."),
    option(
        "--prompts",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A folder of templates that replace ours of the same name.",
    ),
)
confirm_option = together(
    option("--no-confirm", is_flag=True, help="Do not judge the winner again with the stock build.")
)
search_options = together(
    option("--rounds", type=COUNT, help="[default: until near the floor, or on a plateau]"),
    option("--samples", type=COUNT, help="Requests a round, each with its strategy.  [default: 2]"),
    prompt_options,
    confirm_option,
    option("--no-vary", is_flag=True, help="Do not try the winner at other sizes and modes."),
    option("--no-examine", is_flag=True, help="Run neither Nsight Compute nor compute-sanitizer."),
)


def with_search(search: Search, flags: Flags) -> Search:
    """With those of the flags that were given."""
    names = ("rounds", "samples", "independent", "allow_no_kernel")
    changes: dict[str, Any] = {name: flags[name] for name in names if flags.get(name)}
    if flags.get("hint"):
        changes["hint"] = well_formed(flags["hint"])
    if flags.get("prompts"):
        changes["templates"] = read_templates(flags["prompts"])
    changes |= {step: False for step in ("confirm", "vary", "examine") if flags.get(f"no_{step}")}
    return search.but(**changes)
