"""`agent` as a process of its own, with the scripted judges."""

import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start(*arguments, **options):
    launch = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import {__name__} as me; me.main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", launch, *map(str, arguments)], **pipes | options)


def main():
    from agent import cli
    from agent.commands import working
    from tests.agent.scripted_judges import ScriptedJudges

    # A shell starts its background jobs with SIGINT ignored, and the tests may be one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    working.local_judges = lambda flags: ScriptedJudges()
    cli.main()
