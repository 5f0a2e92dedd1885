"""Measures a problem: its baselines, its operations and its floor."""

import inspect
from collections.abc import Sequence

from torch import nn

from sandbox.brief import Brief, TensorSpec
from sandbox.check.arithmetic import tf32_for
from sandbox.errors import ProblemError
from sandbox.graph.records import Graph
from sandbox.graph.rewrites import rewrites
from sandbox.graph.trace import Untraceable, trace
from sandbox.judge import hardware
from sandbox.judge.contestant import Contestant, Venue
from sandbox.judge.exam import Exam
from sandbox.judge.expectation import Truth
from sandbox.judge.operations import count_flops, time_operations
from sandbox.judge.reference import Reference
from sandbox.judge.refusal import Refusal
from sandbox.judge.statistics import low_decile
from sandbox.judge.timing import Entrant, Race
from sandbox.link.values import Spec
from sandbox.settings import Baseline

_BASELINES: tuple[Baseline, ...] = ("eager", "compile", "max-autotune")
_COMPILE_BUDGET_S = 900


class Baselines:
    """Timed in a runner, exactly as candidates are."""

    def __init__(self, venue: Venue, exam: Exam) -> None:
        self._venue, self._exam = venue, exam
        self.times_ms: dict[str, float] = {}
        self.notes: list[str] = []
        settings = venue.reference.settings
        wanted = () if exam.is_benchmark else _BASELINES[: _BASELINES.index(settings.baseline) + 1]
        with Contestant(venue, None, _COMPILE_BUDGET_S) as runner:
            try:
                with venue.reference.device.work.hold(alone=False):
                    runner.load()
                    runner.reserve("out", exam.benchmark.nbytes)
                self.overhead_ms = self._time(runner, "default", None)
                """What the harness adds to a call by the judge's clock."""
            except Refusal as refusal:
                raise _as_error(refusal) from None
            for name in wanted:
                if name == "eager" and _flags_change_nothing(venue.reference, exam):
                    self.times_ms[name] = self.times_ms["default"]
                    continue
                try:
                    self._time(runner, name, name)
                except Refusal as refusal:
                    if name == "eager" or refusal.out_of_memory:
                        raise _as_error(refusal) from None
                    self.notes.append(f"The {name} baseline failed: {refusal.summary}")
                    break
        measured = [name for name in wanted if name in self.times_ms]
        self.fastest: str = min(measured, key=self.times_ms.__getitem__, default="default")

    def _time(self, runner: Contestant, name: str, baseline: Baseline | None) -> float:
        reference, exam = self._venue.reference, self._exam
        entrant = Entrant(runner, "baseline", default_flags=baseline is None)
        # Tuning is timing too.
        is_tuned = runner.keeps_device_while_compiling = baseline == "max-autotune"
        with reference.device.work.hold(alone=is_tuned):
            runner.construct("baseline", baseline=baseline)
            runner.seconds_left = _COMPILE_BUDGET_S
            for _ in range(3 if is_tuned else 1):
                runner.call("baseline", exam.fresh_draw(), "plain", default_flags=baseline is None)
        runner.seconds_left = max(reference.settings.timeout_s, 60)
        with reference.device.work.hold(alone=True):
            Race(reference, exam, [entrant]).run()
            if entrant.refusal:
                raise entrant.refusal
            runner.rest()
        self.times_ms[name] = entrant.time_ms(exam)
        return low_decile(entrant.overheads_ms)


def _flags_change_nothing(reference: Reference, exam: Exam) -> bool:
    """PyTorch's default is TF32 in convolutions, and float32 in matrix products."""
    precision = reference.settings.precision
    if not reference.device.on_gpu:
        return precision in ("fp32", "tf32")
    return precision == "tf32" and not exam.habits.has_products


def _as_error(refusal: Refusal) -> Exception:
    if refusal.out_of_memory:
        return MemoryError()
    return ProblemError(f"The reference cannot be timed: {refusal.summary}")


def write_brief(reference: Reference, exam: Exam, baselines: Baselines) -> Brief:
    device, precision, habits = reference.device, reference.settings.precision, exam.habits
    with device.work.hold(alone=False), reference.in_use(), tf32_for(precision):
        model, arguments = reference.model(), reference.inputs(exam.usual.draw).arguments
        flops = count_flops(lambda: model(*arguments))
        hardware.peak_tflop_s(device, precision)  # loads the library, while nobody waits for it
    with device.host.hold(alone=False), reference.in_use():
        graph, untraceable = _trace(model, arguments)
    with device.work.hold(alone=True), reference.in_use(), tf32_for(precision):
        operations = time_operations(lambda: model(*arguments), flops, device)
        peak_tflop_s = hardware.peak_tflop_s(device, precision)
        bandwidth_gb_s = hardware.bandwidth_gb_s(device)
    names = list(inspect.signature(model.forward).parameters)
    is_flat = len(names) >= len(arguments) == len(habits.inputs)
    return Brief(
        environment=hardware.describe_environment(device),
        init_inputs=reference.init_inputs(),
        inputs=_named(habits.inputs, names if is_flat else _numbered("input", habits.inputs)),
        weights=_named(reference.entries, [entry.name for entry in reference.entries]),
        outputs=_named(habits.outputs, _numbered("output", habits.outputs)),
        operations=operations,
        baselines_ms=baselines.times_ms,
        baseline=baselines.fastest,
        moved_bytes=habits.input_bytes + reference.weight_bytes + habits.output_bytes,
        flops=sum(operation.flops for operation in operations),
        bandwidth_gb_s=bandwidth_gb_s,
        peak_tflop_s=peak_tflop_s,
        graph=graph,
        untraceable=untraceable,
        rewrites=rewrites(graph) if graph else (),
        flaws=tuple(exam.flaws),
        notes=(*baselines.notes, *_notes(reference, exam)),
    )


def _trace(model: nn.Module, arguments: Sequence[object]) -> tuple[Graph | None, str | None]:
    try:
        return trace(model, arguments), None
    except Untraceable as error:
        return None, str(error)


def _notes(reference: Reference, exam: Exam) -> list[str]:
    skipped = [
        trial for trial in exam.trials if not trial.calls and "no weights" not in trial.why_skipped
    ]
    notes = [f"The trial with {trial.name} is skipped: {trial.why_skipped}." for trial in skipped]
    answers = (answer for trial in exam.trials for answer in trial.calls)
    if any(isinstance(answer, Truth) and not answer.in_float64 for answer in answers):
        notes.append("The reference cannot run or fit in float64, so the truth is strict float32.")
    if reference.is_stateful:
        notes.append("The reference keeps state from one call to the next, and so must a kernel.")
    if reference.mutated:
        notes.append("The reference changes its input. A kernel may do the same, or leave it.")
    return notes


def _numbered(word: str, specs: Sequence[Spec]) -> list[str]:
    return [word] if len(specs) == 1 else [f"{word} {i}" for i in range(len(specs))]


def _named(specs: Sequence[Spec], names: Sequence[str]) -> tuple[TensorSpec, ...]:
    pairs = zip(specs, names, strict=False)
    return tuple(TensorSpec(name=name, shape=spec.shape, dtype=spec.dtype) for spec, name in pairs)
