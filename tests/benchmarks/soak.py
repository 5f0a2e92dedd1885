"""What one long `agent solve` holds as it goes, and what it leaves behind.

    python -m tests.benchmarks.soak [ATTEMPTS]

A scripted server answers, and the real judge judges on the CPU. Each row has the medians of the
samples taken in a fifth of the attempts.
"""

import ctypes
import itertools
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from tests.agent.commands.test_end_to_end import BROKEN, PROBLEM, RIGHT
from tests.sandbox.judge.bodies import candidate
from tests.scripted_server import ScriptedServer

SAMPLES, ROUNDS, PARTS = 10, 10, 5
BODIES = (
    "return torch.relu(x * 2 - 1)",
    "return x * 2 - 1",
    "return x.view(7)",
    "return torch.relu(x * 2)",
    "import ctypes; ctypes.string_at(0)",
    "return x[:1]",
    "import os; os._exit(1)",
)
COLUMNS = ("agent MB", "agent fds", "all MB", "all fds", "processes", "scratch")
PR_SET_CHILD_SUBREAPER = 36


def answer(number):
    """Each differs from all others, or it would not be judged. One in 25 has C++."""
    if number % 25 == 0:
        compiled = RIGHT if number % 50 else BROKEN
        return compiled.replace("import torch\n", f"import torch\nNUMBER = {number}\n")
    return f"```python\n{candidate(BODIES[number % len(BODIES)], top=f'NUMBER = {number}')}```"


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def holdings(pid):
    """Megabytes, with shared pages divided among their users, and descriptors."""
    with suppress(OSError, TypeError):
        kilobytes = re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]
        return int(kilobytes) * 1024 / 1e6, len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return 0, 0


def sample(agent, scratch):
    everyone = descendants(os.getpid())
    megabytes, descriptors = map(sum, zip(*map(holdings, everyone), strict=True))
    return *holdings(agent), megabytes, descriptors, len(everyone), len(list(scratch.iterdir()))


def start(folder, attempts, server):
    for number in range(attempts // (SAMPLES * ROUNDS)):
        (folder / f"p{number}.py").write_text(f"# {number}\n{PROBLEM}")
    command = [
        *(sys.executable, "-m", "agent", "solve", folder, f"--db={folder}/runs.db", "--jobs=4"),
        *("--model=m", f"--base-url={server.url}", f"--samples={SAMPLES}", f"--rounds={ROUNDS}"),
        *("--no-draft", "--no-review", "--no-confirm", "--device=cpu", "--baseline=eager"),
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env={**os.environ, "TMPDIR": f"{folder}/scratch"}, **quiet)


def watch(agent, server, attempts, scratch):
    """Until it ends: which fifth of the attempts it is at, and a sample."""
    while agent.poll() is None:
        part = min(len(server.received) * PARTS // attempts + 1, PARTS)
        with suppress(OSError):  # A process ended while it was being read.
            yield part, sample(agent.pid, scratch)
        time.sleep(1)


def main(attempts):
    # So that a process which outlives its parent is still counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    numbers, started = itertools.count(1), time.monotonic()
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedServer(lambda body: answer(next(numbers))) as server,
    ):
        folder, scratch = Path(name), Path(name, "scratch")
        scratch.mkdir()
        print("attempts", *COLUMNS, sep=" | ")
        with start(folder, attempts, server) as agent:
            samples = watch(agent, server, attempts, scratch)
            for part, group in itertools.groupby(samples, key=lambda each: each[0]):
                columns = zip(*(row for _, row in group), strict=True)
                medians = (f"{statistics.median(column):.0f}" for column in columns)
                print(f"to {part * attempts // PARTS:,}", *medians, sep=" | ", flush=True)
        with closing(sqlite3.connect(folder / "runs.db")) as db:
            statuses = Counter(status for [status] in db.execute("SELECT status FROM attempts"))
            reasons = Counter(reason for [reason] in db.execute("SELECT reason FROM runs"))
        print(f"Exit status {agent.returncode} in {time.monotonic() - started:.0f} s.")
        print(f"Attempts: {dict(statuses)}\nRuns: {dict(reasons)}")
        left = len(descendants(os.getpid())), [path.name for path in scratch.iterdir()]
        print("Left behind: {} processes, and these scratch files: {}".format(*left))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
