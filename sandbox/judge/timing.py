"""Times runners call by call, each call with inputs that it has never seen."""

import secrets
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandbox.check.draws import Draw
from sandbox.judge.contestant import Contestant
from sandbox.judge.exam import Exam
from sandbox.judge.reference import Call, Reference
from sandbox.judge.refusal import Refusal
from sandbox.judge.statistics import low_decile, median_interval
from sandbox.judge.trials import Sitting
from sandbox.verdict import Status

_WARM_UPS = 2
_CALLS, _BENCHMARK_CALLS, _FEWEST_CALLS = 50, 100, 5


@dataclass
class Entrant:
    contestant: Contestant
    instance: str
    sitting: Sitting | None = None
    """None for a baseline, whose outputs are trusted."""
    default_flags: bool = False
    times_ms: list[float] = field(default_factory=list)
    overheads_ms: list[float] = field(default_factory=list)
    """How much longer each call took by the judge's clock."""
    refusal: Refusal | None = None

    def time_ms(self, exam: Exam) -> float:
        return (statistics.fmean if exam.is_benchmark else statistics.median)(self.times_ms)

    def interval_ms(self, exam: Exam) -> tuple[float, float]:
        if not exam.is_benchmark:
            return median_interval(self.times_ms)
        margin = 1.96 * statistics.stdev(self.times_ms) / len(self.times_ms) ** 0.5
        return max(self.time_ms(exam) - margin, 0), self.time_ms(exam) + margin

    def bound_by_judges_clock(self, honest_overhead_ms: float, on_gpu: bool) -> float:
        """Adds to its times, and returns, what the runner cannot account for."""
        hidden = low_decile(self.overheads_ms) - honest_overhead_ms
        slack_ms = 0.5 if on_gpu else 2.0  # a busy machine slows the round trip too
        if hidden <= honest_overhead_ms / 2 + slack_ms + statistics.median(self.times_ms) / 4:
            return 0.0
        self.times_ms = [time_ms + hidden for time_ms in self.times_ms]
        return hidden


class Race:
    """Construct it while sharing the device, and run it alone."""

    def __init__(self, reference: Reference, exam: Exam, entrants: Sequence[Entrant]) -> None:
        self._reference, self._exam, self._entrants = reference, exam, entrants
        self._history: list[Draw] = []
        self._is_checked = not exam.is_benchmark and any(entrant.sitting for entrant in entrants)
        if self._is_checked and not reference.is_stateful:
            nbytes = max(exam.answer(self._call(draw)).nbytes for draw in exam.secret_draws)
            for entrant in entrants:
                entrant.contestant.reserve("out", nbytes)

    def run(self) -> None:
        """An entrant that fails gets its `refusal`, and ends the race."""
        for _ in range(_WARM_UPS):
            if not self._round(self._exam.fresh_draw(), is_checked=False):
                return
        count = self._count()
        for entrant in self._entrants:
            entrant.times_ms.clear()
            entrant.overheads_ms.clear()
        secret = self._exam.secret_draws if self._is_checked else []
        places = secrets.SystemRandom().sample(range(count - 1), max(len(secret) - 1, 0))
        checked = dict(zip([count - 1, *places], secret, strict=False))
        for i in range(count):
            if not self._round(checked.get(i) or self._exam.fresh_draw(), is_checked=i in checked):
                return

    def _count(self) -> int:
        """Fewer where a call is so slow that they would use up its time."""
        wanted = _BENCHMARK_CALLS if self._exam.is_benchmark else _CALLS
        affordable = min(
            entrant.contestant.seconds_left / 2 / (entrant.times_ms[-1] + entrant.overheads_ms[-1])
            for entrant in self._entrants
        )
        return max(_FEWEST_CALLS, min(wanted, int(affordable * 1e3)))

    def _round(self, draw: Draw, *, is_checked: bool) -> bool:
        answer = self._exam.answer(self._call(draw)) if is_checked else None
        # Each goes first in turn.
        for entrant in self._entrants[:: -1 if len(self._history) % 2 else 1]:
            try:
                outcome = entrant.contestant.call(
                    entrant.instance, draw, "time", default_flags=entrant.default_flags
                )
                entrant.times_ms.append(max(outcome.returned.time_ms, 1e-6))
                entrant.overheads_ms.append(outcome.round_trip_ms - entrant.times_ms[-1])
                if answer and entrant.sitting and not answer.why_unusable:
                    result = entrant.sitting.check("timed calls", answer, outcome)
                    if result.outcome == "failed":
                        entrant.sitting.results.append(result)
                        summary = "It passes the trials, but is wrong when called again and again."
                        raise Refusal(Status.MISMATCH, summary, result.text)
                del outcome
            except Refusal as refusal:
                entrant.refusal = refusal
                return False
        self._history.append(draw)
        return True

    def _call(self, draw: Draw) -> Call:
        return Call(draw, self._exam.usual.weights, history=self._exam.after(*self._history))
