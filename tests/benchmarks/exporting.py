"""Times each export, and the report, on databases of 10,000 and of 100,000 attempts.

    python -m tests.benchmarks.exporting FOLDER

The folder needs 5 GB. Databases that are already in it are used again.
"""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from agent.answerers.exchange import Message, Reply
from tests.agent.stored_runs import finished, save, timed
from tests.agent.stories import tried

SIZES = (10_000, 100_000)
ROUNDS, SAMPLES = 10, 2
COMMANDS = (
    "export -o {out}.jsonl",
    "export --format transcript -o {out}.jsonl",
    "report",
    "export --top 100 -o {out}.parquet",
    "export --format dpo -o {out}.jsonl",
    "export --format sft --whole-path -o {out}.jsonl",
)
BODY = "".join(f"    sum += tile[{n}][threadIdx.x] * weights[row + {n}];\n" for n in range(100))
PROMPT = (Message(role="user", content="Make it fast. " * 500),)


def attempts():
    """Half are right. Each has 5 kB of code, a reply that repeats it, and a 7 kB prompt."""
    for round_ in range(1, ROUNDS + 1):
        parent = SAMPLES * (round_ - 1) - 1 if round_ > 1 else None
        pair = (timed(round_, 10 / round_, parent=parent), tried(round_, "mismatch", parent))
        for attempt in pair:
            code = f'SOURCE = """\n{BODY}"""\nROUND = {round_}\n{attempt.code}'
            reply = Reply(content=f"My plan.\n\n```python\n{code}```")
            yield attempt.but(code=code, reply=reply, messages=PROMPT)


def fill(path, size):
    """SQLite copies the first run's attempts, which is quicker than storing each."""
    first = finished(*attempts())
    runs = [
        finished(name=f"problem{number}", run={"best": first.run.best})
        for number in range(1, size // len(first.attempts))
    ]
    save(first, *runs, db=path)
    with closing(sqlite3.connect(path)) as db, db:
        columns = [row[1] for row in db.execute("PRAGMA table_info(attempts)")]
        copied = ", ".join("?" if name == "run" else name for name in columns)
        db.executemany(
            f"INSERT INTO attempts SELECT {copied} FROM attempts WHERE run = ?",
            [(each.run.id, first.run.id) for each in runs],
        )


def measure(arguments):
    """Processor seconds, and peak megabytes."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "agent", *arguments], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main(folder):
    databases = [folder / f"{size}.db" for size in SIZES]
    # A child's peak starts from its parent's size, so this process must stay small.
    with ProcessPoolExecutor(1) as pool:
        for path, size in zip(databases, SIZES, strict=True):
            if not path.exists():
                pool.submit(fill, path, size).result()
    for command in COMMANDS:
        arguments = [each.format(out=folder / "out") for each in command.split()]
        (few_s, _), (many_s, peak) = (measure([*arguments, "--db", each]) for each in databases)
        print(
            f"{command:50} {few_s:6.1f} s {many_s:6.1f} s {many_s / few_s:5.1f}x {peak:5.0f} MB",
            flush=True,
        )
        for path in folder.glob("out.*"):
            path.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
