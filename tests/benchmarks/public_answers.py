"""Judges other people's answers on the GPU, and compares with the verdicts that they recorded.

    python tests/benchmarks/public_answers.py PROBLEMS RUN... --only 2/1,2/7 --both-builds 50

PROBLEMS holds KernelBench's levels. A RUN holds generated_kernels/level_L/problem_N.py and
per_problem/level_L/problem_N.json. It prints a JSON line for each answer, and then the counts.
"""

import argparse
import json
import random
import statistics
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent.problems.load import load_problem
from sandbox.errors import SandboxError
from sandbox.local import LocalJudges
from sandbox.settings import Settings


def recorded(path):
    result = json.loads(path.read_text()).get("eval_result") or {}
    if result.get("correctness"):
        return "correct"
    if "out of memory" in str(result.get("metadata")):
        return "out of memory"
    return "wrong" if result.get("compiled") else "not compiled"


def find_answers(problems, runs, name):
    level, number = name.split("/")
    problem = load_problem(str(next(problems.glob(f"level{level}/{number}_*.py"))), {})
    for run in runs:
        place = f"level_{level}/problem_{number}"
        path = run / "generated_kernels" / f"{place}.py"
        if path.exists() and (code := path.read_text()).strip():
            claim = recorded(run / "per_problem" / f"{place}.json")
            yield problem, code, {"answer": f"{run.name}/{name}", "recorded": claim}


def outcome(judges, *question, **options):
    try:
        verdict = judges.judge(*question, **options)
    except SandboxError as error:
        return {"status": "not judged", "summary": str(error)}
    wanted = {"status", "summary", "detail", "kernelbench_pass", "build", "build_s", "time_ms"}
    return verdict.model_dump(mode="json", include=wanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--only", required=True, help="LEVEL/NUMBER, with commas between")
    parser.add_argument("--both-builds", type=int, default=0, help="how many to judge with each")
    parser.add_argument("--jobs", type=int, default=16)
    parser.add_argument("--timeout", type=float, default=30)
    options = parser.parse_args()
    settings = Settings(device="cuda", backend="cuda", baseline="eager", timeout_s=options.timeout)
    groups = [
        list(find_answers(options.problems, options.runs, n)) for n in options.only.split(",")
    ]
    random.Random(0).shuffle(groups)
    tickets = iter(range(options.both_builds))

    def judge(answer):
        problem, code, row = answer
        row |= outcome(judges, problem, settings, code)
        if row.get("build") == "fast" and next(tickets, None) is not None:
            row["stock"] = outcome(judges, problem, settings, code, stock_build=True)
        print(f"{json.dumps(row)}\n", end="", flush=True)  # in one write, beside other threads
        return row

    with LocalJudges() as judges, ThreadPoolExecutor(options.jobs) as pool:
        rows = list(pool.map(judge, (answer for group in groups for answer in group)))
    for (claim, status), count in sorted(
        Counter((r["recorded"], r["status"]) for r in rows).items()
    ):
        print(f"recorded {claim}, judged {status}: {count}", file=sys.stderr)
    twice = [row for row in rows if "stock" in row]
    differ = [row["answer"] for row in twice if row["stock"]["status"] != row["status"]]
    print(f"{len(differ)} of {len(twice)} differ between the builds", *differ, file=sys.stderr)
    if built := [(row, row["stock"]) for row in twice if row["stock"].get("build_s")]:
        fast, stock = (statistics.median(it[side]["build_s"] for it in built) for side in (0, 1))
        print(f"median build: fast {fast:.1f} s, stock {stock:.1f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
