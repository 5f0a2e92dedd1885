"""The time from code to a verdict, and verdicts a minute, against the stock way. It needs a GPU.

    python tests/benchmarks/verdict_speed.py runs/recorded/conv*.jsonl

The answers are the best of each transcript, each with a comment of its own so that no cache has
it. The stock way runs them unconfined, so give only transcripts that you trust.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent.transcript import read_transcripts
from sandbox.build.toolchain import find_cuda
from sandbox.local import LocalJudges
from sandbox.settings import Settings

SETTINGS = Settings(device="cuda", backend="cuda", baseline="eager")


def made_new(code):
    marked = code.replace("__global__", f"/* {uuid.uuid4()} */ __global__", 1)
    assert marked != code, "the answer holds no CUDA kernel"
    return marked


def ours(judges, problem, code):
    verdict = judges.judge(problem, SETTINGS, made_new(code))
    assert (verdict.status, verdict.build) == ("ok", "fast"), verdict.summary
    return verdict.build_s


def stock(problem, code):
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, "problem.py"), Path(name, "answer.py")]
        for path, text in zip(paths, (problem.source, made_new(code)), strict=True):
            path.write_text(text)
        env = os.environ | {"TORCH_EXTENSIONS_DIR": name, "CUDA_HOME": str(find_cuda().home)}
        command = [sys.executable, Path(__file__).with_name("stock_verdict.py"), *paths]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1])["build_s"]


def figures(label, way, answers, quiet_jobs, count, jobs):
    """The seconds between verdicts with `count` answers queued, then medians on a quiet machine."""

    def one(answer):
        started = time.monotonic()
        return way(*answer), time.monotonic() - started

    started = time.monotonic()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(one, itertools.islice(itertools.cycle(answers), count)))
    gap_s = (time.monotonic() - started) / count
    print(f"{label}: {60 / gap_s:.1f} verdicts a minute", flush=True)
    with ThreadPoolExecutor(quiet_jobs) as pool:
        times = list(pool.map(one, answers))
    for (problem, _), (build_s, verdict_s) in zip(answers, times, strict=True):
        print(f"  {problem.name}: build {build_s:.2f} s, verdict {verdict_s:.2f} s")
    build_s, verdict_s = map(statistics.median, zip(*times, strict=True))
    print(f"{label}: build {build_s:.2f} s, verdict {verdict_s:.2f} s", flush=True)
    return build_s, verdict_s, gap_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--no-stock", action="store_true", help="time only our side")
    options = parser.parse_args()
    runs = [run for path in options.transcripts for run in read_transcripts(path)]
    answers = [(run.run.problem, run.best.code) for run in runs]

    with LocalJudges() as judges:
        started = time.monotonic()
        with ThreadPoolExecutor(len(answers)) as pool:
            # An answer in PyTorch, so that the truths of the timed calls are there too.
            warm = [(each, f"{each.source}\nModelNew = Model\n") for each, _ in answers]
            verdicts = list(pool.map(lambda it: judges.judge(it[0], SETTINGS, it[1]), warm))
        print(verdicts[0].environment, f"with {os.cpu_count()} cores")
        print(f"preparing {len(answers)} problems, once: {time.monotonic() - started:.1f} s")

        def way(problem, code):
            return ours(judges, problem, code)

        mine = figures("ours", way, answers, 1, 3 * options.jobs, options.jobs)
    if not options.no_stock:
        # A stock build keeps two cores busy, so a third as many as cores do not slow each other.
        theirs = figures("stock", stock, answers, options.jobs // 3, options.jobs, options.jobs)
        build, verdict, gap = (a / b for a, b in zip(theirs, mine, strict=True))
        print(f"ratios: build {build:.1f}x, verdict {verdict:.1f}x, throughput {gap:.1f}x")


if __name__ == "__main__":
    main()
