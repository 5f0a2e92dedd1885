"""Options that many commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def option(*names: str, **details: Any) -> Callable[[Command], Command]:
    """`--some-name`, which the variable AGENT_SOME_NAME sets too."""
    flag = next(name for name in names if name.startswith("--"))
    variable = "AGENT_" + flag.removeprefix("--").replace("-", "_").upper()
    details.setdefault("show_default", "default" in details)
    return click.option(*names, envvar=variable, **details)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


db_option = together(
    option("--db", type=click.Path(path_type=Path), default="runs/runs.db", help="The database.")
)
json_option = together(
    option("--json", "as_json", is_flag=True, help="Print JSON Lines, and nothing else.")
)
