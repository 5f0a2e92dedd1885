"""The reference as PyTorch runs it, timed in a runner exactly as candidates are."""

from collections.abc import Iterator
from contextlib import contextmanager

from sandbox.errors import ProblemError
from sandbox.judge.contestant import Contestant
from sandbox.judge.exam import Exam
from sandbox.judge.reference import Reference
from sandbox.judge.refusal import Refusal
from sandbox.judge.statistics import low_decile
from sandbox.judge.timing import Entrant, Race
from sandbox.settings import Baseline

COMPILE_BUDGET_S = 900
_BASELINES: tuple[Baseline, ...] = ("eager", "compile", "max-autotune")


class Baselines:
    """Its steps are apart because each needs more of the device than the one before."""

    def __init__(self, reference: Reference, exam: Exam, runner: Contestant) -> None:
        self._reference, self._exam, self._runner = reference, exam, runner
        last = _BASELINES.index(reference.settings.baseline)
        self._wanted = () if exam.is_benchmark else _BASELINES[: last + 1]
        self._entrants = {"default": Entrant(runner, "default", default_flags=True)}
        self.times_ms: dict[str, float] = {}
        self.overhead_ms = 0.0
        """What the harness adds to a call, by the judge's clock."""
        self.notes: list[str] = []

    @property
    def fastest(self) -> str:
        measured = (name for name in self._wanted if name in self.times_ms)
        return min(measured, key=self.times_ms.__getitem__, default="default")

    def construct(self) -> None:
        with self._failing_as("default"):
            self._runner.load()
            self._runner.reserve("out", self._exam.benchmark.nbytes)
            self._runner.construct("default")
        for name in self._wanted:
            if name != "eager" or self._flags_matter():
                with self._failing_as(name):
                    self._runner.construct(name, baseline=name)
                    self._entrants[name] = Entrant(self._runner, name)

    def warm_up(self) -> None:
        for name in [name for name in self._entrants if name != "max-autotune"]:
            self._call(name)

    def time(self) -> None:
        self._runner.keeps_device_while_compiling = True  # tuning is timing too
        for _ in range(3):
            self._call("max-autotune")
        entrants = list(self._entrants.values())
        self._runner.seconds_left = max(self._reference.settings.timeout_s, 60) * len(entrants)
        with self._failing_as("default"):
            Race(self._reference, self._exam, entrants).run()
            if refusal := next((each.refusal for each in entrants if each.refusal), None):
                raise refusal
            self._runner.rest()
        times = {name: each.time_ms(self._exam) for name, each in self._entrants.items()}
        eager = {"eager": times["default"]} if self._wanted else {}
        self.times_ms = {"default": times["default"]} | eager | times
        self.overhead_ms = low_decile(entrants[0].overheads_ms)

    def _call(self, name: str) -> None:
        if entrant := self._entrants.get(name):
            self._runner.seconds_left = COMPILE_BUDGET_S
            with self._failing_as(name):
                draw = self._exam.fresh_draw()
                self._runner.call(name, draw, "plain", default_flags=entrant.default_flags)

    def _flags_matter(self) -> bool:
        """PyTorch's default is TF32 in convolutions, and float32 in matrix products."""
        precision = self._reference.settings.precision
        if not self._reference.device.on_gpu:
            return precision not in ("fp32", "tf32")
        return precision != "tf32" or self._exam.habits.has_products

    @contextmanager
    def _failing_as(self, name: str) -> Iterator[None]:
        """A problem can do without `torch.compile`, but not without eager."""
        try:
            yield
        except Refusal as refusal:
            if refusal.out_of_memory:
                raise MemoryError from None
            if name in ("default", "eager") or refusal.fatal:
                advice = "" if name in ("default", "eager") else " Try --baseline eager."
                message = f"The {name} baseline failed: {refusal.summary}{advice}"
                raise ProblemError(message) from None
            self._entrants.pop(name, None)
            self.notes.append(f"The {name} baseline failed: {refusal.summary}")
