"""One job run here, and on a Ray cluster that loses a node in the middle. Then one is stopped."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.agent.commands.test_end_to_end import BROKEN, PROBLEM, RIGHT, WRONG
from tests.scripted_server import ScriptedServer

HEAD = "127.0.0.1:6379"
NAMES = ("first", "second")
# It is still being judged when the node goes.
SLOW_RIGHT = RIGHT.replace("import torch\n", "import time\nimport torch\ntime.sleep(3)\n")
REPLIES = (WRONG, SLOW_RIGHT, BROKEN)
SECOND_ATTEMPT = re.compile(r"\w+: judging attempt 2")


def start_node(stack, address, *options):
    """In a namespace of its own, so that to kill it is to pull the plug."""
    command = [
        *("unshare", "--pid", "--mount-proc", "--kill-child"),
        *(sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block", *options),
        *("--disable-usage-stats", f"--node-ip-address={address}"),
        *("--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000"),
    ]
    node = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(node.kill)
    assert any("Ray runtime started" in line for line in node.stdout)
    return node


def solve(*options, midway=lambda process: None):
    asked, in_step = Counter(), threading.Barrier(len(NAMES))

    def script(body):
        name = next(each for each in NAMES if f"# {each}!" in body["messages"][0]["content"])
        asked[name] += 1
        in_step.wait()
        return REPLIES[asked[name] - 1]

    with ScriptedServer(script) as server:
        command = [
            *(sys.executable, "-m", "agent", "solve", *(f"{name}.py" for name in NAMES), *options),
            *("--model=m", f"--base-url={server.url}", "--samples=1", "--rounds=3", "--json"),
            *("--no-draft", "--no-review", "--no-confirm", "--baseline=eager"),
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as process:
            log = ""
            while len(SECOND_ATTEMPT.findall(log)) < len(NAMES) and process.poll() is None:
                log += process.stderr.readline()
            midway(process)
            out, rest = process.communicate()
    runs = [json.loads(line) for line in out.splitlines()]
    return {"status": process.returncode, "log": log + rest, "runs": runs, "asked": asked.total()}


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray probes outside addresses"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    for name in NAMES:
        Path(f"{name}.py").write_text(f"NAME = '# {name}!'\n{PROBLEM}")
    jobs = {"local": solve("--device=cpu"), "no head": solve(f"--ray={HEAD}")}
    with ExitStack() as stack:
        # Ray's sockets need a short path.
        os.environ["RAY_TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        start_node(stack, "127.0.0.1", "--head", "--include-dashboard=false")
        second = start_node(stack, "127.0.0.2", f"--address={HEAD}")
        jobs["cluster"] = solve(f"--ray={HEAD}", midway=lambda _: second.kill())
        jobs["stopped"] = solve(f"--ray={HEAD}", midway=lambda it: it.send_signal(signal.SIGTERM))
    print(json.dumps(jobs))


if __name__ == "__main__":
    main()
