"""`agent doctor`."""

from pathlib import Path

import click

from agent.commands.options import db_option, json_option, option
from agent.display.json_lines import print_json
from agent.display.tables import plain, print_out, table
from agent.doctor.model import check_model
from agent.doctor.software import check_software
from agent.doctor.storage import check_storage
from agent.errors import Exit

STYLES = {"ok": "green", "note": "yellow", "failed": "bold red"}


@click.command("doctor")
@option("--model", help="Check that the server offers it.")
@option("--base-url", metavar="URL", help="The server.  [default: OPENAI_BASE_URL]")
@db_option
@json_option
@click.pass_context
def doctor(
    ctx: click.Context, model: str | None, base_url: str | None, db: Path, as_json: bool
) -> None:
    """Say what works on this machine, and how to mend what does not.

    It spends no token. It exits with 3 if something that `agent solve` needs has failed.
    """
    checks = [*check_software(), *check_storage(db), check_model(model, base_url)]
    if as_json:
        for check in checks:
            print_json(check.model_dump())
    else:
        rows = [(each.name, plain(each.state, STYLES[each.state]), each.text) for each in checks]
        print_out(table(("check", "state", "found"), rows))
    if any(check.state == "failed" for check in checks):
        ctx.exit(Exit.FAILURE)
