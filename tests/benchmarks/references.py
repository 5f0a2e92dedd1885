"""Judges each problem's reference against itself: it must come out right, and at 1.00x.

    python tests/benchmarks/references.py KernelBench/level1 KernelBench/level2 KernelBench/level3

With --shapes-only it needs no GPU, and only runs each model on tensors that hold no data.
It prints a JSON line for each problem, and then the counts.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from agent.problems.load import load_problems
from sandbox.devices import default_device
from sandbox.errors import SandboxError
from sandbox.local import LocalJudges
from sandbox.settings import Settings


def run_for_shapes(problem):
    import torch
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.utils._pytree import tree_leaves

    from sandbox.check import modules

    cpu = torch.device("cpu")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), torch.no_grad():
        module = modules.load_problem(problem, cpu, 0)
        try:
            with torch.device("meta"):
                output = module.Model(*module.get_init_inputs())(*module.get_inputs())
        except RuntimeError:  # its constructor reads a tensor's value
            model = modules.construct(module.Model, module, cpu, 0, "train")
            with FakeTensorMode(allow_non_fake_inputs=True):
                output = model(*module.get_inputs())
    return {"status": "ran", "outputs": [tensor.shape for tensor in tree_leaves(output)]}


def judge_itself(judges, problem, settings):
    try:
        brief = judges.brief(problem, settings)
        verdict = judges.judge(problem, settings, f"{problem.source}\nModelNew = Model\n")
    except SandboxError as error:
        return {"status": "not judged", "summary": str(error)}
    finally:
        judges.release(problem, settings)
    wanted = {"status", "summary", "detail", "time_ms", "speedup"}
    extra = {"flaws": [flaw.kind for flaw in brief.flaws], "notes": brief.notes}
    extra["launch_bound"] = any(finding.kind == "launch_bound" for finding in verdict.findings)
    return verdict.model_dump(mode="json", include=wanted) | extra


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="+")
    parser.add_argument("--shapes-only", action="store_true")
    parser.add_argument("--jobs", type=int, default=12)
    options = parser.parse_args()
    # The Triton backend, as it has no headers to prepare.
    device = default_device()
    backend = "cpp" if device == "cpu" else "triton"
    settings = Settings(device=device, backend=backend, baseline="eager")

    def one(problem):
        started = time.monotonic()
        row = (
            run_for_shapes(problem)
            if options.shapes_only
            else judge_itself(judges, problem, settings)
        )
        name = "/".join(filter(None, [problem.suite, problem.name]))
        row |= {"problem": name, "seconds": time.monotonic() - started}
        print(f"{json.dumps(row)}\n", end="", flush=True)  # in one write, beside other threads
        return row

    with (
        LocalJudges() as judges,
        ThreadPoolExecutor(1 if options.shapes_only else options.jobs) as pool,
    ):
        rows = list(pool.map(one, load_problems(options.problems, {})))
    right = [row for row in rows if row["status"] in ("ran", "no_kernel")]
    print(f"{len(right)} of {len(rows)} are right", file=sys.stderr)
    if speedups := [row["speedup"] for row in right if row.get("time_ms", 0) >= 0.1]:
        near = sum(abs(speedup - 1) <= 0.02 for speedup in speedups)
        print(
            f"of {len(speedups)} that take 0.1 ms or more, {near} read 1.00 ± 0.02; median "
            f"{statistics.median(speedups):.3f}, from {min(speedups):.3f} to {max(speedups):.3f}",
            file=sys.stderr,
        )


if __name__ == "__main__":
    main()
