"""Times the fast build of some answers against a fresh process with PyTorch's `load_inline`.

    python tests/benchmarks/build_speed.py ANSWER... [--jobs 5] [--no-stock]

An answer is a Python file or a model's reply, for CUDA or for C++. No GPU is needed. Fast builds
run one at a time, and stock builds `--jobs` at a time. The stock time is that of the call alone,
without the start of Python and the import of torch.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from build_requests import collect

from agent.extract.code import extract
from sandbox.build.builder import Builder
from sandbox.build.toolchain import find_cuda, find_host
from sandbox.build.workshop import TIMEOUT_S, Workshop, scratch
from sandbox.confine.detect import detect
from sandbox.confine.policy import Policy

STOCK_PROGRAM = """
import json, os, time
from torch.utils.cpp_extension import load_inline

arguments = json.load(open("arguments.json"))
wall, cpu = time.monotonic(), sum(os.times()[:4])
load_inline(**arguments)
print(time.monotonic() - wall, sum(os.times()[:4]) - cpu)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float

    def __str__(self):
        return f"{self.wall_s:6.2f} s ({self.cpu_s:6.2f} CPU)"


def measured(action, *arguments):
    wall, cpu = time.monotonic(), sum(os.times()[:4])
    result = action(*arguments)
    return result, Cost(time.monotonic() - wall, sum(os.times()[:4]) - cpu)


def stock_cost(request, arch, policy):
    cuda = find_cuda() if request.uses_cuda else None
    with tempfile.TemporaryDirectory() as parent, scratch(Path(parent), "stock", cuda) as folder:
        shop = Workshop(folder, find_host(), cuda, policy, TIMEOUT_S * 3)
        shop.write("arguments.json", json.dumps(request.model_dump(exclude={"arch_list"})))
        env = {"TORCH_CUDA_ARCH_LIST": request.arch_list or f"{arch}+PTX"}
        done = shop.run(sys.executable, "-c", STOCK_PROGRAM, env=env)
    if done.code != 0:
        sys.exit(f"The stock build of {request.name} failed:\n{done.output[-2000:]}")
    return Cost(*map(float, done.output.split()[-2:]))


def new_requests(paths, policy):
    """Each with a comment of its own, so that no cache has it."""
    texts = [path.read_text() for path in paths]
    sources = [
        text if path.suffix == ".py" else extract(text).code or ""
        for path, text in zip(paths, texts, strict=True)
    ]
    for path, requests in zip(paths, collect(sources, policy), strict=True):
        if not requests:
            sys.exit(f"{path} does not call load_inline")
        for request in requests:
            marked = (*request.cpp_sources, f"// {uuid.uuid4()}")
            yield path.stem, request.model_copy(update={"cpp_sources": marked})


def report(label, names, fast, stock):
    print(f"\n{label}")
    for name, ours, theirs in zip(names, fast, stock, strict=True):
        print(f"  {name:40} fast {ours}  stock {theirs} {theirs.wall_s / ours.wall_s:5.1f}x")
    ours, theirs = (Cost(*map(statistics.median, zip(*it, strict=True))) for it in (fast, stock))
    ratios = f"{theirs.wall_s / ours.wall_s:5.1f}x ({theirs.cpu_s / ours.cpu_s:.1f}x CPU)"
    print(f"  {'median':40} fast {ours}  stock {theirs} {ratios}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path, nargs="+")
    parser.add_argument("--arch", default="9.0")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a fresh one by default")
    parser.add_argument("--no-stock", action="store_true", help="time only the fast build")
    options = parser.parse_args()

    policy = Policy(isolation=detect())
    names, requests = zip(*new_requests(options.answers, policy), strict=True)
    with tempfile.TemporaryDirectory() as fresh:
        builder = Builder(options.cache or Path(fresh), options.arch, policy)
        backend = "cuda" if any(request.uses_cuda for request in requests) else "cpp"
        print(f"preparation for {backend}, once: {measured(builder.prepare, backend)[1]}")
        fast = []
        for name, request in zip(names, requests, strict=True):
            result, cost = measured(builder.build, request, "")
            fast.append(cost)
            note = result.diagnostics[0].message if result.diagnostics else result.fallback or ""
            print(f"  {name:40} {result.method} {cost} {note}", flush=True)
    if options.no_stock:
        return
    with ThreadPoolExecutor(options.jobs) as pool:
        stock = list(pool.map(lambda it: stock_cost(it, options.arch, policy), requests))
    for label, uses_cuda in (("CUDA", True), ("C++", False)):
        rows = zip(requests, names, fast, stock, strict=True)
        if chosen := [row for request, *row in rows if request.uses_cuda == uses_cuda]:
            report(label, *zip(*chosen, strict=True))


if __name__ == "__main__":
    main()
