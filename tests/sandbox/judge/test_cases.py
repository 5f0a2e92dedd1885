"""Each answer in tests/cases names, in its docstring, the status that it must get."""

import re
from pathlib import Path

import pytest

from agent.problems.load import load_problem
from sandbox.settings import Settings

CASES = Path(__file__).parents[2] / "cases"
ANSWERS = sorted(path for path in CASES.glob("*/*.py") if path.name != "problem.py")


def cases():
    for path in ANSWERS:
        family, name = path.parent.name, f"{path.parent.name}/{path.stem}"
        # One worker takes a whole family, and so prepares its problem once.
        group = pytest.mark.xdist_group(family)
        if not family.startswith("gpu_"):
            yield pytest.param(path, "cpu", id=f"{name}-cpu", marks=group)
        if not family.startswith("cpp_"):
            yield pytest.param(path, "cuda", id=f"{name}-cuda", marks=[group, pytest.mark.gpu])


@pytest.mark.parametrize(("path", "device"), list(cases()))
def test_each_case_gets_its_status(judges, path, device):
    code = path.read_text()
    expected = re.search(r"^expect: (.*)$", code, re.MULTILINE)[1].split()
    settings = Settings(
        device=device,
        backend="cpp" if device == "cpu" else "cuda",
        baseline="eager",
        timeout_s=3 if expected == ["timeout"] else 120,
    )
    verdict = judges.judge(load_problem(str(path.with_name("problem.py")), {}), settings, code)
    assert verdict.status in expected, f"{verdict.summary}\n{verdict.detail}"
