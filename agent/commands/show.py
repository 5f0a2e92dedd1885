"""`agent show`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
from rich.console import RenderableType

from agent.commands.options import db_option, json_option
from agent.display.attempts import attempts_table, evidence, name_of
from agent.display.json_lines import attempt_json, print_json, run_json
from agent.display.runs import latest_advice, run_header
from agent.display.tables import heading, print_out
from agent.errors import InputError
from agent.store.records import Attempt, Transcript
from agent.store.store import Store
from agent.text import printable

PARTS = ("prompt", "reasoning", "reply", "code", "verdict")


@click.command("show")
@click.argument("run")
@click.argument("number", metavar="[ATTEMPT]", required=False)
@click.option("--part", type=click.Choice(PARTS), help="Only this, of ATTEMPT or of the best.")
@db_option
@json_option
def show(run: str, number: str | None, part: str | None, db: Path, as_json: bool) -> None:
    """Show RUN, or one ATTEMPT of it, without running anything.

    RUN is an id, the start of one, a problem's name or `last`. ATTEMPT is a number or `best`.
    """
    if number is None and "/" in run:
        run, _, number = run.rpartition("/")
    with Store(db) as store:
        transcript = store.transcript(store.find(run))
    if number is None and part is None:
        if as_json:
            print_json(run_json(transcript))
        else:
            print_out(*_overview(transcript))
        return
    attempt = _find(transcript, number or "best")
    if as_json:
        print_json(attempt_json(attempt, whole=True))
    elif part == "code":
        # In a file it must be the very code that was judged.
        code = (attempt.code or "").rstrip("\n")
        click.echo(printable(code) if sys.stdout.isatty() else code, color=True)
    else:
        print_out(*(_part(attempt, part) if part else _whole(attempt)))


def _find(transcript: Transcript, name: str) -> Attempt:
    named = {str(each.number): each for each in transcript.attempts} | {"best": transcript.best}
    if attempt := named.get(name):
        return attempt
    run = transcript.run.id
    raise InputError(f"Run {run} has no attempt {name!r}. `agent show {run}` lists them.")


def _overview(transcript: Transcript) -> Iterator[RenderableType]:
    yield from run_header(transcript)
    if transcript.attempts:
        yield ""
        yield attempts_table(transcript, transcript.attempts)
    if best := transcript.best:
        yield heading(f"The best: attempt {best.number}")
        yield from evidence(best)
    yield from latest_advice(transcript)


def _whole(attempt: Attempt) -> Iterator[RenderableType]:
    parent = f", from attempt {attempt.parent}" if attempt.parent else ""
    yield f"Attempt {attempt.number}: round {attempt.round}, {name_of(attempt)}{parent}"
    for part in PARTS:
        if lines := list(_part(attempt, part)):
            yield heading(f"==== {part}")
            yield from lines


def _part(attempt: Attempt, part: str) -> Iterator[RenderableType]:
    reply = attempt.reply
    if part == "prompt":
        yield from (f"-- {message.role}\n{message.content}" for message in attempt.prompt)
    elif part == "verdict":
        yield from evidence(attempt)
        if attempt.verdict and attempt.verdict.output:
            yield f"It printed:\n{attempt.verdict.output}"
    elif part == "code" and attempt.code:
        yield attempt.code
    elif part == "reply" and reply:
        yield reply.content
    elif part == "reasoning" and reply and reply.reasoning:
        yield reply.reasoning
