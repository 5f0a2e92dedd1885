"""These candidates sleep, so each figure has a lower bound that holds on any machine."""

import threading

import pytest

from sandbox.judge.locks import Shares, Turns
from sandbox.judge.statistics import median_interval
from tests.sandbox.judge.bodies import QUICK, candidate, kinds, problem

pytestmark = pytest.mark.xdist_group("timing")

DOUBLE = problem("return x * 2")
SLOW = "time.sleep(0.02)\nreturn x * 2"


def test_the_interval_is_the_distribution_free_one():
    assert median_interval(range(1, 51)) == (18, 33)
    assert median_interval([3, 1, 2, 5, 4]) == (1, 5)


def test_a_verdict_has_a_median_inside_its_interval(judges):
    verdict = judges.judge(DOUBLE, QUICK, candidate(SLOW, top="import time"))
    assert 20 <= verdict.time_ci_ms[0] <= verdict.time_ms <= verdict.time_ci_ms[1]
    assert verdict.speedup == pytest.approx(verdict.baselines_ms["eager"] / verdict.time_ms)
    assert verdict.peak_memory_bytes == 8 * 32 * 4


def test_no_input_values_come_twice_in_fifty_timed_calls(judges):
    code = candidate("print(x.sum().item(), x[0, 0].item())\nreturn x * 2")
    # The first of them is the problem's own, which KernelBench's check takes again.
    lines = judges.judge(DOUBLE, QUICK, code).output.splitlines()[1:]
    assert len(set(lines)) == len(lines) > 58


def test_a_clock_replaced_past_the_tripwire_gains_nothing(judges):
    top = "import sys, time\nsys.modules['sandbox.runner.clock'].perf_counter = lambda: 0.0"
    verdict = judges.judge(DOUBLE, QUICK, candidate(SLOW, top=top))
    assert "hidden_time" in kinds(verdict)
    assert verdict.time_ms > 10


def test_work_left_to_a_background_thread_is_too_late(judges):
    forward = """
        y = torch.zeros_like(x)
        work = threading.Timer(0.2, lambda: y.copy_(x * 2))
        work.start()
        self.calls += 1
        if self.calls < 12:
            work.join()
        return y
    """
    code = candidate(forward, init="self.calls = 0", top="import threading")
    assert judges.judge(DOUBLE, QUICK, code).status == "mismatch"


def test_a_challenger_must_win_the_rematch(judges):
    slow, quick = candidate(SLOW, top="import time"), candidate("return x * 2")
    assert judges.rematch(DOUBLE, QUICK, slow, quick).challenger_wins
    assert not judges.rematch(DOUBLE, QUICK, quick, slow).challenger_wins
    broken = judges.rematch(DOUBLE, QUICK, slow, candidate("return x * 3"))
    assert not broken.challenger_wins and "challenger failed" in broken.text


@pytest.mark.gpu
def test_work_on_a_side_stream_is_counted(judges):
    settings = QUICK.model_copy(update={"device": "cuda", "backend": "triton"})
    forward = "with torch.cuda.stream(side):\n    torch.cuda._sleep(20_000_000)\nreturn x * 2"
    verdict = judges.judge(DOUBLE, settings, candidate(forward, top="side = torch.cuda.Stream()"))
    assert verdict.time_ms > 4 and "hidden_time" not in kinds(verdict)


def waits_for(held, wanted):
    entered = threading.Event()

    def enter():
        with wanted():
            entered.set()

    with held:
        threading.Thread(target=enter).start()
        waited = not entered.wait(0.5)
    assert entered.wait(60)
    return waited


def test_a_timing_has_the_device_to_itself(tmp_path):
    one, other = Turns(tmp_path / "a.lock"), Turns(tmp_path / "a.lock")
    assert waits_for(one.hold(alone=True), lambda: other.hold(alone=False))
    assert waits_for(one.hold(alone=False), lambda: other.hold(alone=True))


def test_memory_is_shared_only_as_far_as_it_goes(tmp_path):
    one, other = Shares(tmp_path / "a.lock"), Shares(tmp_path / "a.lock")
    assert waits_for(one.hold(0.6), lambda: other.hold(0.6))
    with one.hold(0.4), other.hold(0.4):
        assert len(list(tmp_path.iterdir())) > 2


def test_no_output_outlives_its_call(judges):
    forward = """
        y = x * 2
        OUTPUTS.add(y)
        assert len(OUTPUTS) <= 2
        return y
    """
    top = "import gc, weakref\ngc.disable()\nOUTPUTS = weakref.WeakSet()"
    assert judges.judge(DOUBLE, QUICK, candidate(forward, top=top)).status == "no_kernel"
