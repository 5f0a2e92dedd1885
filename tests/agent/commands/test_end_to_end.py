"""The command itself, with the real judge and a real compiler, on a tiny problem."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agent.scripted_agent import ROOT

PROBLEM = """import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x * 2 - 1)


def get_inputs():
    return [torch.rand(32, 1024)]


def get_init_inputs():
    return []
"""

ANSWER = '''One pass.

```python
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
torch::Tensor fused(torch::Tensor x) {
    auto out = torch::empty_like(x);
    const float* in = x.data_ptr<float>();
    float* to = out.data_ptr<float>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) to[i] = EXPRESSION;
    return out;
}
"""
extension = load_inline(name="fused", cpp_sources=SOURCE, functions=["fused"], extra_cflags=["-O3"])


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return extension.fused(x.contiguous())
```
'''
BROKEN = ANSWER.replace("EXPRESSION", "rectify(in[i])")
WRONG = ANSWER.replace("EXPRESSION", "in[i] * 2 - 1")
RIGHT = ANSWER.replace("EXPRESSION", "std::max(in[i] * 2 - 1, 0.f)")


@pytest.fixture(autouse=True)
def problem(folder, monkeypatch):
    Path("p.py").write_text(PROBLEM)
    monkeypatch.setenv("AGENT_BASELINE", "eager")


def run(*arguments):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "agent", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_solve_mends_a_kernel_from_real_feedback_and_it_replays(serve):
    server = serve([BROKEN, WRONG, RIGHT])
    solved = run("solve", "p.py", "--samples", "1", "--rounds", "3", "--no-confirm")
    statuses = ["compile_error", "mismatch", "ok"]
    assert [each["status"] for each in solved["attempts"]] == statuses
    assert "to[i] = rectify(in[i]);" in server.bodies[1]["messages"][-1]["content"]
    assert solved["best"]["variations"]
    replayed = run("replay", solved["run"], "--no-confirm")
    assert [each["status"] for each in replayed["attempts"]] == statuses


@pytest.mark.slow
def test_with_no_model_solve_writes_a_confirmed_draft_that_works_alone(folder, monkeypatch):
    best = run("solve", "p.py", "-o", "best.py")["best"]
    assert best["origin"] == "draft"
    assert best["build"] == "stock" or best["confirmation"]["status"] == "ok"
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(folder / "extensions"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    check = (
        "import torch, best, p; torch.set_grad_enabled(False); [x] = p.get_inputs();"
        "torch.testing.assert_close(best.ModelNew()(x), p.Model()(x))"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
