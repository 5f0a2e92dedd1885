"""Measures a problem: its baselines, its operations and its floor."""

import inspect
from collections.abc import Sequence

from torch import nn

from sandbox.brief import Brief, Operation, TensorSpec
from sandbox.check.arithmetic import tf32_for
from sandbox.check.step import TrainingStep
from sandbox.graph.records import Graph
from sandbox.graph.rewrites import rewrites
from sandbox.graph.trace import Untraceable, trace
from sandbox.judge import hardware
from sandbox.judge.baselines import COMPILE_BUDGET_S, Baselines
from sandbox.judge.contestant import Contestant
from sandbox.judge.exam import Exam
from sandbox.judge.expectation import Truth
from sandbox.judge.operations import count_flops, time_backward, time_operations
from sandbox.judge.reference import Reference
from sandbox.judge.venue import Venue
from sandbox.link.values import Spec


def write_brief(venue: Venue, exam: Exam) -> tuple[Brief, float]:
    """Also gives what the harness adds to an honest call, in ms by the judge's clock."""
    reference, habits = venue.reference, exam.habits
    device, precision = reference.device, reference.settings.precision
    with Contestant(venue, None, COMPILE_BUDGET_S) as runner:
        baselines = Baselines(reference, exam, runner)
        with device.work.hold(alone=False):
            baselines.construct()
            model, arguments = reference.model(), reference.arguments(exam.usual.draw).arguments
        with device.host.hold(alone=False):
            graph, untraceable = _trace(model, arguments)
        with device.work.hold(alone=False):
            baselines.warm_up()
            with tf32_for(precision):
                flops = count_flops(lambda: model(*arguments))
                hardware.peak_tflop_s(device, precision)  # loads its library, while others work
        with device.work.hold(alone=True):
            baselines.time()
            with tf32_for(precision):
                operations = time_operations(lambda: model(*arguments), flops, device)
                operations += _backward_pass(reference, exam, model)
                peak_tflop_s = hardware.peak_tflop_s(device, precision)
            bandwidth_gb_s = hardware.bandwidth_gb_s(device)
    names = list(inspect.signature(model.forward).parameters)
    is_flat = len(names) >= len(arguments) == len(habits.inputs)
    moved_bytes = habits.input_bytes + reference.weight_bytes + habits.output_bytes
    if reference.backward:  # a gradient comes in for each output, and they all go out
        moved_bytes += exam.benchmark.nbytes
    brief = Brief(
        environment=hardware.describe_environment(device),
        init_inputs=reference.init_inputs(),
        inputs=_named(habits.inputs, names if is_flat else _numbered("input", habits.inputs)),
        weights=_named(reference.entries, [entry.name for entry in reference.entries]),
        outputs=_named(habits.outputs, _numbered("output", habits.outputs)),
        operations=operations,
        baselines_ms=baselines.times_ms,
        baseline=baselines.fastest,
        moved_bytes=moved_bytes,
        flops=sum(operation.flops for operation in operations),
        bandwidth_gb_s=bandwidth_gb_s,
        peak_tflop_s=peak_tflop_s,
        graph=graph,
        untraceable=untraceable,
        rewrites=rewrites(graph) if graph else (),
        flaws=tuple(exam.flaws),
        notes=(*baselines.notes, *_notes(reference, exam)),
    )
    return brief, baselines.overhead_ms


def _backward_pass(reference: Reference, exam: Exam, model: nn.Module) -> tuple[Operation, ...]:
    if (plan := reference.backward) is None:
        return ()
    inputs = reference.inputs(exam.usual.draw)
    return (time_backward(lambda: TrainingStep(model, inputs, plan), reference.device),)


def _trace(model: nn.Module, arguments: Sequence[object]) -> tuple[Graph | None, str | None]:
    try:
        return trace(model, arguments), None
    except Untraceable as error:
        return None, str(error)


def _notes(reference: Reference, exam: Exam) -> list[str]:
    trials = filter(None, [*exam.trials, exam.captured])
    skipped = [each for each in trials if not each.calls and "no weights" not in each.why_skipped]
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
