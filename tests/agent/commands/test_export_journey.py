"""From a user's own module to a package in a clean environment, with nothing scripted."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.agent.packages.environment import Environment
from tests.agent.scripted_agent import ROOT

BLOCKS = """import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x):
        return x * torch.sigmoid(x + self.bias)


class Block(nn.Module):
    def __init__(self, width, rate=0.1):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.gate = Gate(width)
        self.drop = nn.Dropout(rate)
        self.norm = nn.LayerNorm(width)

    def forward(self, x, *, skip, scale=1.0):
        return self.norm(self.drop(self.gate(self.linear(x))) * scale + skip)
"""

CAPTURE = """import torch
from agent import capture
from shop.blocks import Block

block = Block(64)
optimizer = torch.optim.Adam(block.parameters(), lr=0.05)
for _ in range(10):
    x = torch.randn(8, 64)
    optimizer.zero_grad()
    (block(x, skip=x) - x.cos()).square().mean().backward()
    optimizer.step()
block.eval()
calls = [(torch.randn(n, 64), {"skip": torch.randn(n, 64), "scale": 0.5}) for n in (32, 5)]
capture(block, "../block.py", args=calls[0][:1], kwargs=calls[0][1])
torch.save(block.state_dict(), "../checkpoint.pt")
torch.save([(x, named, block(x, **named).detach()) for x, named in calls], "../expected.pt")
"""

USE = """import importlib.util, sys, torch
import fused_block, fused_block.parity

assert not any(map(importlib.util.find_spec, ("agent", "sandbox", "shop")))
torch.set_grad_enabled(False)
checkpoint, (verified, other) = torch.load("../checkpoint.pt"), torch.load("../expected.pt")


def check(model, x, named, expected):
    torch.testing.assert_close(model(x, **named), expected, rtol=1e-4, atol=1e-4)


block = fused_block.Model().eval()
block(verified[0], **verified[1])
block.load_state_dict(checkpoint)
with torch.profiler.profile() as profile:
    check(block, *verified)
assert "aten::layer_norm" not in {each.name for each in profile.events()}
assert fused_block.counts(block) == {"kernel": 2, "reference": 0}
check(block, *other)
assert fused_block.counts(block) == {"kernel": 2, "reference": 1}

sys.path.append("..")
own = importlib.import_module("blocks").Block(64)
wrapped = fused_block.wrap(own).eval()
own.load_state_dict(checkpoint)
for model in (wrapped, torch.compile(wrapped, backend="aot_eager", fullgraph=True)):
    check(model, *verified)
    check(model, *other)
assert fused_block.counts(wrapped)["kernel"] == 2

fused_block.parity.test_parity()
assert "torch.utils.cpp_extension" not in sys.modules
"""


def run(*arguments, cwd=None):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_trained_block_is_captured_solved_installed_and_gives_the_originals_outputs(folder):
    Path("repository/shop").mkdir(parents=True)
    Path("repository/shop/__init__.py").touch()
    for path in ("repository/shop/blocks.py", "blocks.py"):
        Path(path).write_text(BLOCKS)
    run("-c", CAPTURE, cwd="repository")
    shutil.rmtree("repository")

    run("-m", "agent", "solve", "block.py", "--baseline", "eager", "--no-confirm")
    run("-m", "agent", "export", "--format", "package", "--with-data", "-o", "package")

    environment = Environment("clean")
    environment.install(folder / "package")
    shutil.rmtree("package")
    assert "captured data: error" in environment.python("-c", USE, CXX="/no/compiler")
