"""How a right candidate behaves away from what it was checked for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sandbox.check.draws import Draw
from sandbox.check.modules import is_out_of_memory
from sandbox.judge import ownership
from sandbox.judge.contestant import Contestant
from sandbox.judge.expectation import Expectation
from sandbox.judge.prepared import Prepared
from sandbox.judge.reference import Call, Reference
from sandbox.judge.refusal import Refusal
from sandbox.judge.trials import Sitting
from sandbox.settings import Mode
from sandbox.verdict import Status, Variation, VariationName, VariationOutcome

Shapes = tuple[tuple[int, ...], ...]


def vary(prepared: Prepared, code: str) -> tuple[Variation, ...]:
    def try_all() -> tuple[Variation, ...]:
        with prepared.reference.device.work.hold(alone=False):
            calls = _calls(prepared)
        return tuple(_try(prepared, code, name, call) for name, call in calls.items())

    return prepared.reference.device.with_room(try_all, prepared.needed_bytes)


def shape_refusal(variations: Sequence[Variation]) -> Refusal | None:
    for variation in variations:
        if variation.name != "other_mode" and variation.outcome in ("wrong", "refuses", "crashes"):
            status = Status.MISMATCH if variation.outcome == "wrong" else Status.VIOLATION
            summary = f"It must hold at any size, and does not. {variation.text}"
            return Refusal(status, summary, variation.text)
    return None


def _calls(prepared: Prepared) -> dict[VariationName, Call | None]:
    reference, exam = prepared.reference, prepared.exam
    usual = replace(exam.usual, history=())

    def resized(is_batch: bool) -> Call | None:
        shapes = _other_shapes(reference, usual.draw, is_batch)
        return replace(usual, draw=replace(usual.draw, shapes=shapes)) if shapes else None

    # Only changed running statistics tell a kernel that reads them from one that does not.
    weights = {trial.calls[0].call.weights for trial in exam.trials if trial.calls} - {"default"}
    mode: Mode = "eval" if reference.settings.mode == "train" else "train"
    return {
        "other_batch": resized(is_batch=True),
        "odd_sizes": resized(is_batch=False),
        "other_mode": Call(usual.draw, next(iter(weights), "default"), mode),
    }


def _other_shapes(reference: Reference, draw: Draw, is_batch: bool) -> Shapes | None:
    """Shrinks every size that the reference lets shrink."""
    tensors = reference.arguments(draw).tensors
    shapes = start = tuple(tuple(tensor.shape) for tensor in tensors)
    # An integer input may be an index into any dimension that is large enough for it.
    whole = (t for t in tensors if t.numel() and not (t.is_floating_point() or t.is_complex()))
    tops = [int(tensor.max()) for tensor in whole]
    del tensors
    for group in _groups(start, is_batch):
        size = start[group[0][0]][group[0][1]]
        smaller = size - 1 if is_batch or size < 6 else (size - 3) | 1
        is_new = all(shapes[i][dim] == size for i, dim in group)
        if is_new and smaller and not any(smaller <= top < size for top in tops):
            tried = tuple(
                tuple(smaller if (i, dim) in group else n for dim, n in enumerate(shape))
                for i, shape in enumerate(shapes)
            )
            shapes = tried if reference.takes(replace(draw, shapes=tried)) else shapes
    return shapes if shapes != start else None


def _groups(shapes: Shapes, is_batch: bool) -> Iterator[list[tuple[int, int]]]:
    """Dimensions that may have to change together: equal ones, then those in one position."""
    places = [(i, dim) for i, shape in enumerate(shapes) for dim in range(len(shape))]
    for i, dim in places[:1] if is_batch else [place for place in places if place[1]]:
        equal = [(j, d) for j, d in places if shapes[j][d] == shapes[i][dim]]
        aligned = [(j, d) for j, d in equal if d == dim]
        yield from (aligned, [(i, dim)], equal)


def _try(prepared: Prepared, code: str, name: VariationName, call: Call | None) -> Variation:
    if call is None:
        return Variation(name=name, outcome="not_tried", text="The reference takes no such size.")
    shapes = ", ".join(str(list(shape)) for shape in call.draw.shapes or ())
    where = f"At {shapes}" if shapes else f"In {call.mode} mode"
    reference, exam = prepared.reference, prepared.exam
    with (
        Contestant(prepared.venue, code, reference.settings.timeout_s) as runner,
        reference.device.work.hold(alone=False),
    ):
        try:
            answer = exam.answer(call)
            why_not = answer.why_unusable
        except (ValueError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            why_not = f"the reference raises {type(error).__name__}"
        if why_not:
            return Variation(name=name, outcome="not_tried", text=f"{where} {why_not}.")
        try:
            outcome, text = _outcome(Sitting(reference, exam, runner), prepared, answer)
        except Refusal as refusal:
            is_clean = refusal.status == Status.RUNTIME_ERROR and not refusal.fatal
            is_wrong = refusal.status == Status.VIOLATION
            outcome = "refuses" if is_clean else "wrong" if is_wrong else "crashes"
            text = f"it {outcome if not is_wrong else 'is wrong'}: {refusal.summary}"
    return Variation(name=name, outcome=outcome, text=f"{where} {text}")


def _outcome(
    sitting: Sitting, prepared: Prepared, answer: Expectation
) -> tuple[VariationOutcome, str]:
    runner, call, reference = sitting.contestant, answer.call, prepared.reference
    runner.load()
    runner.reserve("out", prepared.exam.benchmark.nbytes)
    runner.construct_with("varied", call.weights, call.mode)
    if call.draw.shapes and not reference.is_stateful:
        # Whatever it sizes on its first call is now of the wrong size.
        runner.call("varied", prepared.exam.usual.draw, "plain")
    result = sitting.call_and_check("", "varied", answer, "second")
    if result.outcome == "failed":
        return "wrong", f"it is wrong, and says nothing. {result.text}"
    profile = runner.call("varied", call.draw, "profile").returned
    if any(kernel.own for kernel in ownership.kernels_of(runner, profile, reference.device.on_gpu)):
        return "holds", "it is right, with its own kernels."
    return "falls_back", "it is right, through PyTorch."
