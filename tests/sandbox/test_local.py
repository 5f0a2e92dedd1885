import pytest

from sandbox import local
from sandbox.local import LocalJudges
from tests.sandbox.judge.bodies import QUICK, problem

FIRST, SECOND = problem("return x * 2"), problem("return x * 3")


@pytest.mark.parametrize(("grace_s", "stays_prepared"), [(600, True), (0, False)])
def test_beyond_the_limit_only_a_stale_problem_is_let_go(monkeypatch, grace_s, stays_prepared):
    monkeypatch.setattr(local, "_MOST_JUDGES", 1)
    monkeypatch.setattr(local, "_GRACE_S", grace_s)
    with LocalJudges() as judges:
        brief = judges.brief(FIRST, QUICK)
        judges.brief(SECOND, QUICK)
        assert (judges.brief(FIRST, QUICK) is brief) == stays_prepared
