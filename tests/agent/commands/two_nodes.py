"""One job run here, and on a Ray cluster that loses a node in the middle. Then one is stopped.

With `cuda`, both nodes offer the machine's first GPU, and the command itself sees none.
"""

import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.agent.commands.test_end_to_end import BROKEN, PROBLEM, RIGHT, WRONG
from tests.scripted_server import ScriptedServer

HEAD = "127.0.0.1:6379"
NAMES = ("first", "second")
# It is still being judged when the node goes.
SLOW_RIGHT = RIGHT.replace("import torch\n", "import time\nimport torch\ntime.sleep(3)\n")
REPLIES = (WRONG, SLOW_RIGHT, BROKEN)
SECOND_ATTEMPT = re.compile(r"\w+: judging attempt 2")


def in_cuda(reply):
    loop = re.search(r"for \(.*\) (to.*;)", reply)
    kernel = (
        "__global__ void kernel(const float* in, float* to, int n) {\n"
        "    int i = blockIdx.x * 256 + threadIdx.x;\n"
        f"    if (i < n) {loop[1].replace('std::max', 'fmaxf')}\n"
        "}\n"
    )
    return (
        reply.replace(loop[0], "kernel<<<(x.numel() + 255) / 256, 256>>>(in, to, x.numel());")
        .replace("torch::Tensor fused", f"{kernel}torch::Tensor fused")
        .replace("=SOURCE", '="torch::Tensor fused(torch::Tensor x);", cuda_sources=SOURCE')
    )


def start_node(stack, device, address, *options):
    """In a namespace of its own, so that to kill it is to pull the plug."""
    command = [
        *("unshare", "--pid", "--mount-proc", "--kill-child"),
        *(sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block", *options),
        *("--disable-usage-stats", f"--node-ip-address={address}"),
        *("--num-cpus=1", f"--num-gpus={int(device == 'cuda')}", "--object-store-memory=100000000"),
    ]
    node = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(node.kill)
    assert any("Ray runtime started" in line for line in node.stdout)
    return node


def solve(replies, *options, midway=lambda process: None, **variables):
    asked, in_step = Counter(), threading.Barrier(len(NAMES), timeout=300)

    def script(body):
        name = next(each for each in NAMES if f"# {each}!" in body["messages"][0]["content"])
        asked[name] += 1
        in_step.wait()
        return replies[asked[name] - 1]

    with ScriptedServer(script) as server:
        command = [
            *(sys.executable, "-m", "agent", "solve", *(f"{name}.py" for name in NAMES), *options),
            *("--model=m", f"--base-url={server.url}", "--samples=1", "--rounds=3", "--json"),
            *("--no-draft", "--no-review", "--no-confirm", "--baseline=eager"),
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
            log = ""
            while len(SECOND_ATTEMPT.findall(log)) < len(NAMES) and process.poll() is None:
                log += process.stderr.readline()
            midway(process)
            out, rest = process.communicate()
    runs = [json.loads(line) for line in out.splitlines()]
    return {"status": process.returncode, "log": log + rest, "runs": runs, "asked": asked.total()}


def main(device):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray probes outside addresses"
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)
    )
    for name in NAMES:
        Path(f"{name}.py").write_text(f"NAME = '# {name}!'\n{PROBLEM}")
    replies = REPLIES if device == "cpu" else tuple(map(in_cuda, REPLIES))
    on_ray = partial(solve, replies, f"--ray={HEAD}", CUDA_VISIBLE_DEVICES="")
    jobs = {"local": solve(replies, f"--device={device}"), "no head": on_ray()}
    with ExitStack() as stack:
        # Ray's sockets need a short path.
        os.environ["RAY_TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        start_node(stack, device, "127.0.0.1", "--head", "--include-dashboard=false")
        second = start_node(stack, device, "127.0.0.2", f"--address={HEAD}")
        jobs["wrong token"] = on_ray(RAY_AUTH_TOKEN=secrets.token_hex(32))
        jobs["cluster"] = on_ray(midway=lambda _: second.kill())
        jobs["stopped"] = on_ray(midway=lambda it: it.send_signal(signal.SIGTERM))
    print(json.dumps(jobs))


if __name__ == "__main__":
    main(*sys.argv[1:])
