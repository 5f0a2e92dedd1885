"""`--shard I/N`: one part of a job, which shares no file with the others."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import click

from agent.commands.judge_options import Flags
from agent.commands.options import option, together
from agent.errors import InputError

Item = TypeVar("Item")


class Shard(NamedTuple):
    number: int
    """From 1."""
    total: int

    @property
    def name(self) -> str:
        return f"{self.number}-of-{self.total}"


def _parse(_context: click.Context, _option: click.Parameter, text: str | None) -> Shard | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("give I/N with I from 1 to N, such as 3/8.")
    return Shard(int(match[1]), int(match[2]))


shard_option = together(
    option(
        "--shard",
        metavar="I/N",
        callback=_parse,
        help="The I-th of N parts of the problems and the budget, in a database of its own.",
    )
)


def share_of(items: Sequence[Item], shard: Shard | None) -> Sequence[Item]:
    """Dealt like cards, since neighbours in a benchmark cost about the same."""
    return items[shard.number - 1 :: shard.total] if shard else items


def for_shard(flags: Flags) -> dict[str, Any]:
    """The flags with the shard's own files, and its part of the budget."""
    own, shard, database = dict(flags), flags["shard"], flags["db"]
    if shard is None:
        return own
    own["db"] = database.parent / "shards" / f"{database.stem}-{shard.name}.db"
    if flags["batch"]:
        own["batch"] = flags["batch"] / shard.name
    if flags["max_cost_usd"]:
        own["max_cost_usd"] = flags["max_cost_usd"] / shard.total
    if flags["max_tokens"]:
        own["max_tokens"] = max(1, flags["max_tokens"] // shard.total)
    if output := flags["output"]:
        if output.suffix == ".py" or output.is_file():
            raise InputError(f"-o {output} is one file, for all the shards. Name a folder.")
        output.mkdir(parents=True, exist_ok=True)
    return own
