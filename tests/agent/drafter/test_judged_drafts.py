"""Drafts go through the real extraction, build and judge."""

import pytest

from agent.drafter.draft import draft
from agent.extract.code import extract
from agent.problems.load import bundled_names, load_problem
from agent.problems.overrides import constants
from sandbox.problem import Problem
from sandbox.settings import Settings
from tests.agent.drafter.chains import random_problem

CPU = Settings(precision="fp32", baseline="eager")
GPU = Settings(device="cuda", backend="cuda", baseline="eager")
DEVICES = [pytest.param(CPU, id="cpp"), pytest.param(GPU, id="cuda", marks=pytest.mark.gpu)]
SMALL = {"batch_size": "3", "depth": "7", "height": "9", "width": "11", "length": "19"}

# Few results of long reductions: these must be split among threads, and merged.
LONG_ROWS = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.batch, self.group = nn.BatchNorm1d(2), nn.GroupNorm(1, 2)

    def forward(self, x):
        far = x + 100
        return self.batch(far), self.group(far), (x * 40).softmax(2), far.sum(), x.amin((0, 2))


def get_inputs():
    return [torch.rand(1, 2, 300_007)]


def get_init_inputs():
    return []
"""


def assert_drafts_are_right(judges, problem, settings):
    try:
        for variant in draft(problem, settings, judges.brief(problem, settings)):
            verdict = judges.judge(problem, settings, extract(variant.reply).code)
            assert verdict.status == "ok", (variant.label, verdict.summary, verdict.detail)
            assert not {"running_statistics", "strided_output"} & {f.kind for f in verdict.findings}
    finally:
        judges.release(problem, settings)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("settings", DEVICES)
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 2)) for seed in range(20)]
)
def test_random_chains_are_right(judges, settings, seed):
    problem = Problem(name=f"chains_{seed}", source=random_problem(seed, chains=8))
    assert_drafts_are_right(judges, problem, settings)


@pytest.mark.parametrize("settings", DEVICES)
def test_long_rows_far_from_zero_are_right(judges, settings):
    assert_drafts_are_right(judges, Problem(name="long_rows", source=LONG_ROWS), settings)


@pytest.mark.parametrize("settings", DEVICES)
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * ("global" not in n)) for n in bundled_names()],
)
def test_bundled_problems_are_right_at_small_sizes(judges, settings, name):
    sizes = {key: SMALL[key] for key in constants(load_problem(name).source) if key in SMALL}
    assert_drafts_are_right(judges, load_problem(name, sizes), settings)
