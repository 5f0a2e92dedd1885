"""The stock way to a verdict: one fresh process, PyTorch's own `load_inline`, `allclose`, a timing.

    python tests/benchmarks/stock_verdict.py PROBLEM ANSWER

It is what verdict_speed.py compares with. It confines nothing, and does not time the reference.
"""

import json
import runpy
import sys
import time

import torch
import torch.utils.cpp_extension


@torch.no_grad()
def main(problem_path, answer_path):
    problem = runpy.run_path(problem_path)
    started = time.monotonic()
    answer = runpy.run_path(answer_path)
    build_s = time.monotonic() - started
    models = []
    for model_class in (problem["Model"], answer["ModelNew"]):
        torch.manual_seed(0)
        models.append(model_class(*problem["get_init_inputs"]()).cuda())
    close = []
    for _ in range(5):
        inputs = [tensor.cuda() for tensor in problem["get_inputs"]()]
        close.append(torch.allclose(*(model(*inputs) for model in models), atol=1e-4, rtol=1e-4))
    for _ in range(100):
        models[1](*inputs)
        torch.cuda.synchronize()
    print(json.dumps({"build_s": build_s, "allclose": all(close)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
