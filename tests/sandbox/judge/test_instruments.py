from pathlib import Path

import pytest

from agent.problems.load import load_problem
from sandbox.judge import instruments
from sandbox.settings import Settings
from sandbox.tools import find_cuda_tool
from tests.sandbox.judge.bodies import QUICK, candidate, problem

CASES = Path(__file__).parents[2] / "cases" / "gpu_row_sum"
REPORT = """\
the candidate's own print
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at row_sum(const float *, float *, int)+0x80
=========     by thread (0,0,0) in block (7,0,0)
=========
========= ERROR SUMMARY: 4000 errors
"""


def test_the_sanitizers_first_error_becomes_one_line():
    assert instruments.read_sanitizer(REPORT, ran=False) == [
        "compute-sanitizer: Invalid __global__ write of size 4 bytes at "
        "row_sum(const float *, float *, int)+0x80 by thread (0,0,0) in block (7,0,0)"
    ]


def test_no_errors_count_only_if_the_candidate_ran():
    clean = "========= ERROR SUMMARY: 0 errors\n"
    assert "no invalid" in instruments.read_sanitizer(clean, ran=True)[0]
    assert instruments.read_sanitizer(clean, ran=False) == []


def test_a_profiler_that_was_refused_finds_nothing():
    assert instruments.read_counters('==ERROR== ERR_NVGPUCTRPERM\n"stray", "print"\n"1"\n') == []


def test_on_the_cpu_there_is_nothing_to_examine_with(judges):
    code = candidate("return x * 2")
    assert judges.examine(problem("return x * 2"), QUICK, code, "counters") == ()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "instrument", "case", "words"),
    [
        ("ncu", "counters", "right_block_a_row", "Counters for row_sum"),
        ("compute-sanitizer", "sanitizer", "right_block_a_row", "no invalid memory access"),
        ("compute-sanitizer", "sanitizer", "writes_far_out_of_bounds", "Invalid __global__ write"),
    ],
)
def test_the_real_tools_report_from_the_sandbox(judges, tool, instrument, case, words):
    if not find_cuda_tool(tool):
        pytest.skip(f"needs {tool}")
    task, code = load_problem(str(CASES / "problem.py"), {}), (CASES / f"{case}.py").read_text()
    settings = Settings(device="cuda", backend="cuda", baseline="eager")
    (finding,) = judges.examine(task, settings, code, instrument)
    assert words in finding.text
