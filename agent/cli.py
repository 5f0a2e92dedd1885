"""The `agent` command. It imports only the subcommand that is run."""

import functools
import gc
import importlib
import io
import os
import signal
import sys
from types import ModuleType
from typing import Any

import click

from agent.errors import Exit, explain
from agent.text import printable

# Each is the click command of the same name in agent/commands/<name>.py.
COMMANDS = {
    "solve": "Find a fast, verified kernel for each problem.",
    "eval": "Judge candidate files, with no model.",
    "inspect": "Measure a problem, and show what a model would be told.",
    "resume": "Go on after a stop, a crash or a batch.",
    "runs": "List the stored runs.",
    "show": "Show a run, or one attempt of it.",
    "replay": "Play a transcript, judging its replies afresh.",
    "analyze": "Compare a run's attempts, or files, and say why they differ.",
    "export": "Write verified kernels as a dataset, or runs as transcripts.",
    "import": "Judge a KernelBench run or a transcript again, or merge a database.",
    "report": "Print scores, or write a page of all runs.",
    "doctor": "Say what works on this machine, and how to mend what does not.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return next(
            value
            for value in vars(_module_of(cmd_name)).values()
            if isinstance(value, click.Command) and value.name == cmd_name
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(Exit.INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("AGENT_DEBUG"):
                raise
            status, message = explain(error)
            click.echo(f"Error: {printable(message)}", err=True)
            ctx.exit(status)


@functools.cache
def _module_of(command: str) -> ModuleType:
    name = "import_" if command == "import" else command
    # What imports make lives for ever. Searching it for garbage was a quarter of `agent show`.
    gc.disable()
    try:
        return importlib.import_module(f"agent.commands.{name}")
    finally:
        gc.freeze()
        gc.enable()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fuseloop", prog_name="fuseloop")
def cli() -> None:
    """Turns a PyTorch model into a fused kernel that is verified and timed."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    cli(prog_name="agent")
