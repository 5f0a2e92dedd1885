"""The trials that every candidate for one problem sits, and their answers."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace

from sandbox.brief import Flaw
from sandbox.check.draws import Draw, Spread
from sandbox.check.modules import is_out_of_memory
from sandbox.check.weights import Weights
from sandbox.errors import ProblemError
from sandbox.judge.expectation import LOST_IN_ROUNDING, BenchmarkAnswer, Expectation, Truth
from sandbox.judge.reference import Call, Reference
from sandbox.judge.vetting import Habits, is_constant

_AS_GIVEN = Spread()
# A trial takes the first of its forms on which the reference itself makes sense.
_TRIALS: dict[str, list[tuple[Weights, Spread]]] = {
    "sample inputs": [("default", _AS_GIVEN)],
    "changed weights": [("changed", _AS_GIVEN), ("gently_changed", _AS_GIVEN)],
    "signed inputs": [("default", Spread(signed=True))],
    "small inputs": [("default", Spread(signed, 0.01)) for signed in (True, False)],
    "large inputs": [("default", Spread(s, scale)) for scale in (100, 10) for s in (True, False)],
}
_BENCHMARK_TRIALS = 5
_SECRET_DRAWS = 4


@dataclass(frozen=True)
class Trial:
    name: str
    calls: tuple[Expectation, ...] = ()
    """In a row, on one instance. Empty where it is skipped."""
    why_skipped: str = ""
    detours: tuple[Draw, ...] = ()
    """Calls at other sizes, which come first."""


class SpoiledDevice(Exception):
    """Unusual inputs made the reference fail an assertion on the GPU, which ends its context."""

    def __init__(self, form: str) -> None:
        self.form = form


class Exam:
    def __init__(self, reference: Reference, habits: Habits, avoid: Collection[str]) -> None:
        """`avoid` names the forms that spoiled the device of an earlier judge."""
        self._reference, self.habits, self._avoid = reference, habits, avoid
        self._answers: dict[Call, Expectation] = {}
        seed = reference.settings.seed
        self.benchmark = BenchmarkAnswer(reference, Call(Draw(seed, spread=None)))
        if self.is_benchmark:
            self.trials = [self._benchmark_trial()]
        else:
            self.trials = [self._trial(name, seed + 2 * i) for i, name in enumerate(_TRIALS)]
        self.flaws = list(habits.flaws)
        sat = [trial for trial in self.trials if trial.calls]
        if not sat:
            why = self.trials[0].why_skipped
            may_help = why == LOST_IN_ROUNDING and reference.settings.precision != "fp32"
            raise ProblemError(
                f"Nothing can be verified against this problem: {why} on every kind of input. "
                f"Mend get_inputs or the model{', or try --precision fp32' * may_help}."
            )
        by_input = [call for t in sat for call in t.calls if call.call.weights == "default"]
        in_float64 = all(answer.in_float64 for answer in by_input)
        if habits.inputs and is_constant([answer.sketch for answer in by_input], in_float64):
            text = "The reference gives the same output, or nearly, whatever the input."
            self.flaws.append(Flaw(kind="constant", text=text))
        self.usual = sat[0].calls[-1].call
        """The kind of call that is timed."""
        if not self.is_benchmark and (detours := self._detours()):
            self.trials.append(Trial("other sizes first", sat[0].calls[-1:], detours=detours))
        self.captured = self._captured_trial() if reference.captured else None
        """It is sat apart, since nothing that the candidate says of it may be shown."""
        # No candidate can have these answers written into it.
        self.secret_draws = [self.fresh_draw() for _ in range(_SECRET_DRAWS)]

    @property
    def is_benchmark(self) -> bool:
        return self._reference.settings.protocol == "kernelbench"

    def fresh_draw(self) -> Draw:
        return Draw(1000 + secrets.randbelow(1 << 40), self.usual.draw.spread)

    def answer(self, call: Call) -> Expectation:
        """Worked out once, unless it hangs on one candidate's history of calls."""
        self._reference.device.between_steps()
        with self._reference.in_use():
            if call in self._answers:
                return self._answers[call]
            kind = BenchmarkAnswer if self.is_benchmark else Truth
            answer = kind(self._reference, call)
            if len(call.history) < _BENCHMARK_TRIALS:
                self._answers[call] = answer
            return answer

    def after(self, *draws: Draw) -> tuple[Draw, ...]:
        return draws if self._reference.is_stateful else ()

    def _benchmark_trial(self) -> Trial:
        draws = [Draw(self._reference.settings.seed + i, None) for i in range(_BENCHMARK_TRIALS)]
        calls = (Call(draw, history=self.after(*draws[:i])) for i, draw in enumerate(draws))
        return Trial("KernelBench's check", tuple(map(self.answer, calls)))

    def _detours(self) -> tuple[Draw, ...]:
        reference = self._reference
        draws = (replace(self.usual.draw, size=size) for size in reference.other_sizes)
        return () if reference.is_stateful else tuple(filter(reference.takes, draws))

    def _captured_trial(self) -> Trial:
        name, seed = "captured weights and inputs", self._reference.settings.seed
        first = Call(Draw(seed, is_captured=True), "captured")
        second = Call(Draw(seed + 1), "captured", history=self.after(first.draw))
        if reason := self._why_unusable(first, is_sample=True):
            return Trial(name, why_skipped=reason)
        calls = [first] if self._why_unusable(second, is_sample=False) else [first, second]
        return Trial(name, tuple(map(self.answer, calls)))

    def _trial(self, name: str, seed: int) -> Trial:
        reasons = []
        for weights, spread in _TRIALS[name]:
            if weights != "default" and not self._reference.entries:
                return Trial(name, why_skipped="the model has no weights")
            is_sample = (weights, spread) == ("default", _AS_GIVEN)
            first = Call(Draw(seed, None if is_sample else spread), weights)
            second = Call(Draw(seed + 1, spread), weights, history=self.after(first.draw))
            reason = self._why_unusable(first, is_sample) or self._why_unusable(second, is_sample)
            if reason is None:
                return Trial(name, (self.answer(first), self.answer(second)))
            reasons.append(reason)
            for call in (first, second):
                self._answers.pop(call, None)
        return Trial(name, why_skipped=reasons[0])

    def _why_unusable(self, call: Call, is_sample: bool) -> str | None:
        form = f"{call.weights} {call.draw.spread}"
        if form in self._avoid:
            return "the reference fails an assertion"
        try:
            return self.answer(call).why_unusable
        except Exception as error:
            if is_sample or is_out_of_memory(error):
                raise
            try:
                self._reference.device.synchronize()
            except RuntimeError:
                raise SpoiledDevice(form) from None
            return f"the reference raises {type(error).__name__}"
