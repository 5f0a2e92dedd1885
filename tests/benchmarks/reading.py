"""How long `agent --help`, `runs` and `show` take as the database grows.

Medians of wall-clock seconds, with the processor's in brackets.

python -m tests.benchmarks.reading [ATTEMPTS...]
"""

import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from agent.answerers.exchange import Message
from agent.store.store import Store
from tests.agent.stories import story, tried

ATTEMPTS_A_RUN = 10
REPEATS = 5
COMMANDS = ("--help", "runs", "runs --json", "show last", "show last 1")


def fill(path, attempts):
    """With prompts and kernels of a few kilobytes, as real ones have."""
    texts = {"messages": (Message(role="user", content="p" * 6000),), "code": "c" * 4000}
    rounds = [tried(n + 1, 1.0 + n, n or None, **texts) for n in range(ATTEMPTS_A_RUN)]
    told = story(*rounds)
    with Store(path, create=True) as store:
        store.save(told.run.but(state="finished", best=1), *told.attempts)
    with closing(sqlite3.connect(path)) as db, db:
        for table, key in (("runs", "id"), ("attempts", "run")):
            db.execute(f"CREATE TEMP TABLE copy AS SELECT * FROM {table}")
            for number in range(1, attempts // ATTEMPTS_A_RUN):
                db.execute(f"UPDATE copy SET {key} = ?", [f"{number:012x}"])
                db.execute(f"INSERT INTO {table} SELECT * FROM copy")
            db.execute("DROP TABLE copy")


def seconds(command, database):
    arguments = command.split() + ["--db", database] * (command != "--help")
    walls, cpus = [], []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), children_cpu_s()
        subprocess.run([sys.executable, "-m", "agent", *arguments], check=True, capture_output=True)
        walls.append(time.perf_counter() - wall)
        cpus.append(children_cpu_s() - cpu)
    return f"{statistics.median(walls):.2f} ({statistics.median(cpus):.2f})"


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    print("attempts", *COMMANDS, sep=" | ")
    for attempts in map(int, sys.argv[1:] or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as folder:
            database = Path(folder, "runs.db")
            fill(database, attempts)
            times = (seconds(command, database) for command in COMMANDS)
            print(f"{attempts:,}", *times, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
