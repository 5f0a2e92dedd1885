"""Problems and candidates from a line or two each."""

import textwrap

from sandbox.problem import Problem
from sandbox.settings import Settings

QUICK = Settings(baseline="eager")


def module(name, forward, init="pass", arguments="x", top=""):
    init, forward = (textwrap.indent(textwrap.dedent(text), " " * 8) for text in (init, forward))
    return (
        f"import torch\nfrom torch import nn\n{textwrap.dedent(top)}\n\n"
        f"class {name}(nn.Module):\n    def __init__(self):\n        super().__init__()\n{init}\n\n"
        f"    def forward(self, {arguments}):\n{forward}\n"
    )


def problem(forward, inputs="[torch.rand(8, 32)]", **parts):
    tail = f"\ndef get_inputs():\n    return {inputs}\n\ndef get_init_inputs():\n    return []\n"
    return Problem(name="small", source=module("Model", forward, **parts) + tail)


def candidate(forward, **parts):
    return module("ModelNew", forward, **parts)


def kinds(verdict):
    return {finding.kind for finding in verdict.findings}
