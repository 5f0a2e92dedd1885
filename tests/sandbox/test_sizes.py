from statistics import geometric_mean

import pytest

from agent.problems.sizes import as_shapes, resized
from sandbox.errors import ProblemError
from sandbox.sizes import AtEachSize
from tests.sandbox.judge.bodies import QUICK, candidate, kinds, problem

pytestmark = pytest.mark.xdist_group("sizes")

DOUBLE = problem("return x * 2", "[torch.rand(rows, 32)]", top="rows = 4")
SIZED = resized(DOUBLE, {}, as_shapes({"rows": "1,8"}))
TWICE = '''
from torch.utils.cpp_extension import load_inline
extension = load_inline("twice", """
torch::Tensor twice(torch::Tensor x) {
    auto out = torch::empty_like(x);
    for (int64_t i = 0; i < x.numel(); ++i) out.data_ptr<float>()[i] = 2 * x.data_ptr<float>()[i];
    return out;
}""", functions=["twice"])
'''


@pytest.fixture
def sized(judges):
    return AtEachSize(judges)


def test_the_brief_has_each_size(sized):
    brief = sized.brief(SIZED, QUICK)
    shapes = {each.size: each.inputs[0].shape for each in brief.sizes}
    assert shapes == {"rows=1": (1, 32), "rows=8": (8, 32)}
    assert brief.baseline_ms == geometric_mean(each.baseline_ms for each in brief.sizes)


def test_sizes_rank_by_their_geometric_mean_and_a_fallback_is_reported(sized):
    code = candidate("return extension.twice(x) if len(x) == 1 else x * 2", top=TWICE)
    verdict = sized.judge(SIZED, QUICK, code)
    assert (verdict.status, "falls_back" in kinds(verdict)) == ("ok", True)
    assert [each.falls_back for each in verdict.sizes] == [False, True]
    assert verdict.speedup == geometric_mean(each.speedup for each in verdict.sizes)
    assert any(kernel.own for kernel in verdict.kernels)


def test_with_no_kernel_at_any_size_there_is_none(sized):
    assert sized.judge(SIZED, QUICK, candidate("return x + x")).status == "no_kernel"


def test_a_candidate_that_is_wrong_at_one_size_is_told_which(sized):
    verdict = sized.judge(SIZED, QUICK, candidate("return x * (2 if len(x) == 1 else 3)"))
    assert verdict.status == "mismatch"
    assert verdict.summary.startswith("At rows=8: ") and "right at rows=1" in verdict.summary


def test_one_instance_must_serve_every_size(sized):
    forward = "self.rows = getattr(self, 'rows', len(x))\nreturn x * 2 * len(x) / self.rows"
    verdict = sized.judge(SIZED, QUICK, candidate(forward))
    assert verdict.status == "mismatch"
    assert "depends on the size of an earlier call" in verdict.detail


def test_a_rematch_covers_every_size(sized):
    slow = candidate("time.sleep(0.005 * (len(x) == 1))\nreturn x * 2", top="import time")
    assert not sized.rematch(SIZED, QUICK, candidate("return x * 2"), slow).challenger_wins
    broken = candidate("return x * (2 if len(x) == 1 else 3)")
    assert "challenger failed" in sized.rematch(SIZED, QUICK, slow, broken).text


def test_a_size_that_the_problem_cannot_take_is_named(sized):
    with pytest.raises(ProblemError, match="At rows=-1: "):
        sized.brief(resized(DOUBLE, {}, as_shapes({"rows": "-1,8"})), QUICK)
