"""A job whose database's disk fills while a reply is on its way, and is then cleared."""

import json
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from tests.agent import scripted_agent
from tests.agent.scripted_judges import PROBLEM, reply
from tests.scripted_server import ScriptedServer

FILLS_AT_REQUEST = 4
BALLAST = Path("disk/ballast")


def fill():
    with suppress(OSError), BALLAST.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def stage(server, *arguments):
    process = scripted_agent.start(*arguments, "--db", "disk/runs.db", "--jobs", 1)
    _, log = process.communicate()
    BALLAST.unlink(missing_ok=True)
    with closing(sqlite3.connect("disk/runs.db")) as db:
        replies = db.execute("SELECT run, number, reply FROM attempts WHERE reply IS NOT NULL")
        return {
            "status": process.returncode,
            "log": log,
            "asked": len(server.bodies),
            "replies": replies.fetchall(),
            "judged": db.execute("SELECT count(status) FROM attempts").fetchone()[0],
        }


def main():
    Path("disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", "disk"], check=True)
    for name in "pqr":
        Path(f"{name}.py").write_text(f"# {name}\n{PROBLEM}")

    def script(body):
        if len(server.bodies) == FILLS_AT_REQUEST:
            fill()
        return reply(10 / len(server.bodies))

    with ScriptedServer(script) as server:
        model = ("--model", "m", "--base-url", server.url, "--no-draft", "--no-review")
        search = ("--samples", 3, "--rounds", 2, "--device", "cpu")
        full = stage(server, "solve", "p.py", "q.py", "r.py", *model, *search)
        print(json.dumps([full, stage(server, "resume")]))


if __name__ == "__main__":
    main()
