"""What one call must return."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from sandbox.check import arithmetic
from sandbox.check.allowance import ALLCLOSE_TOLERANCE, Allowance
from sandbox.check.arithmetic import HALF_TYPES, UNIT_ROUNDOFF
from sandbox.check.compare import Error, Scale, allclose, has_nan, scale_of
from sandbox.check.pattern import describe_mismatch
from sandbox.check.step import GRADIENT, named_tensors
from sandbox.judge.reference import Arithmetic, Call, Reference, Result
from sandbox.link.mailbox import extent, lay_out
from sandbox.link.values import Spec
from sandbox.verdict import TrialResult

LOST_IN_ROUNDING = "the reference's own result is lost in rounding, or overflows"

_NOISY_RUNS, _NOISE = 24, 6.0
_OTHER_ROUNDINGS = 8
_SKETCH = 1 << 16


class Expectation(Protocol):
    call: Call
    structure: Any
    specs: list[Spec]
    nbytes: int
    why_unusable: str | None
    in_float64: bool
    sketch: list[torch.Tensor]
    """Enough of each output to tell whether it depends on the input."""

    def check(self, name: str, tensors: Sequence[torch.Tensor | None]) -> TrialResult:
        """The outputs, then the inputs that the reference changes: None for one left as it was."""


class _Kept:
    """A result, computed again whenever it is wanted if the device has no room to keep it."""

    def __init__(self, reference: Reference, call: Call, result: Result) -> None:
        self._reference, self.call = reference, call
        self.nbytes = extent(lay_out(result.outputs, strided=False))
        has_room = reference.device.can_keep(self.nbytes)
        # Cloned, as the reference may return a buffer that it will write again.
        self._kept = [t.clone() for t in result.tensors] if has_room else None


class Truth(_Kept):
    """The float64 result, with an allowance for each of its tensors."""

    def __init__(self, reference: Reference, call: Call) -> None:
        self._reference, self.call = reference, call
        own = reference.run(call, own_arithmetic(reference))
        self.structure, self.specs = own.structure, [Spec.of(t) for t in own.outputs]
        self._names = named_tensors(own.structure) if reference.backward else {}
        self._exact = Arithmetic(torch.float64)
        try:
            truth = self._compute()
        except (RuntimeError, TypeError, MemoryError):
            truth = None
        if truth is None or [t.shape for t in truth.tensors] != [t.shape for t in own.tensors]:
            self._exact = Arithmetic()
            truth = self._compute()
        self.in_float64 = self._exact.dtype is not None
        self.why_unusable: str | None = None
        self._allowances: list[Allowance] = []
        if any(map(has_nan, own.tensors + truth.tensors)):
            self.why_unusable = "the reference gives NaN"
        else:
            self._allowances = [self._allowance(i, truth, own) for i in range(len(own.tensors))]
            if not all(allowance.usable for allowance in self._allowances):
                self.why_unusable = LOST_IN_ROUNDING
        self.sketch = [_sketch(tensor) for tensor in truth.outputs]
        nbytes = extent(lay_out(own.outputs, strided=False))
        del own
        super().__init__(reference, call, truth)
        self.nbytes = max(self.nbytes, nbytes)

    def _compute(self) -> Result:
        return self._reference.run(self.call, self._exact)

    def _allowance(self, index: int, truth: Result, own: Result) -> Allowance:
        pair = truth.tensors[index], own.tensors[index]
        reruns = _Reruns(self._reference, self.call, index)
        gradients = [i for i, name in self._names.items() if name.startswith(GRADIENT)]
        allowance = Allowance(*pair, reruns, is_gradient=index in gradients)
        if index not in gradients or not allowance.by_allclose:
            return allowance
        # Zero on paper, as a bias's is before a norm: it is measured against the other gradients.
        peak = max(scale_of(truth.tensors[i]).peak for i in gradients)
        scale = Scale(peak, peak * pair[0].numel() ** 0.5)
        return Allowance(*pair, reruns, is_gradient=True, scale=scale)

    def check(self, name: str, tensors: Sequence[torch.Tensor | None]) -> TrialResult:
        truths = self._kept or self._compute().tensors
        results = [TrialResult(name=name, outcome="passed")]
        for i, (got, truth) in enumerate(zip(tensors, truths, strict=True)):
            if got is None:
                continue
            allowance = self._allowances[i]
            passed, error, allowed = allowance.judge(
                got, truth, _Reruns(self._reference, self.call, i)
            )
            result = TrialResult(name=name, outcome="passed" if passed else "failed")
            if not allowance.by_allclose:
                result = result.model_copy(update=_figures(error, allowed))
            if not passed:
                scale = Scale(1, 1) if allowance.by_allclose else allowance.scale
                limit = ALLCLOSE_TOLERANCE if allowance.by_allclose else allowed.worst
                counted = allowance.without_jumps(got, truth)
                text = self._label(i) + describe_mismatch(counted, truth, scale, limit)
                return result.model_copy(update={"text": text})
            results.append(result)
        return max(results, key=closeness)

    def _label(self, index: int) -> str:
        if index >= len(self.specs):
            return "In an input, which the reference changes in another way: "
        if index in self._names:
            return f"In the {self._names[index]}: "
        return f"In output {index}: " if len(self.specs) > 1 else ""


class BenchmarkAnswer(_Kept):
    """KernelBench's rule: `allclose` to the reference as PyTorch runs it by default."""

    why_unusable: str | None = None
    in_float64 = False

    def __init__(self, reference: Reference, call: Call) -> None:
        self._reference, self.call = reference, call
        result = self._compute()
        super().__init__(reference, call, result)
        self.structure, self.specs = result.structure, [Spec.of(t) for t in result.outputs]
        self.sketch = [_sketch(tensor) for tensor in result.outputs]

    def _compute(self) -> Result:
        with self._reference.in_use(), arithmetic.default_flags():
            return self._reference.run(self.call, Arithmetic())

    def check(self, name: str, tensors: Sequence[torch.Tensor | None]) -> TrialResult:
        tolerance = 1e-2 if self._reference.settings.precision in HALF_TYPES else 1e-4
        answers = (self._kept or self._compute().tensors)[: len(self.specs)]
        for got, answer in zip(tensors, answers, strict=False):
            if got is not None and not allclose(got, answer, tolerance):
                pattern = describe_mismatch(got, answer, Scale(1, 1), tolerance)
                text = f"It is not within allclose at {tolerance:g}. {pattern}"
                return TrialResult(name=name, outcome="failed", text=text)
        return TrialResult(name=name, outcome="passed")


def closeness(result: TrialResult) -> float:
    """How much of its allowance a result used."""
    pairs = ((result.max_error, result.max_allowed), (result.l2_error, result.l2_allowed))
    return max(-1 if error is None else error / (allowed or 1) for error, allowed in pairs)


def own_arithmetic(reference: Reference) -> Arithmetic:
    """The reference at the run's precision, whatever kernels a library would pick."""
    precision = reference.settings.precision
    if precision == "tf32":
        return Arithmetic(operands=arithmetic.round_to_tf32)
    return Arithmetic(reference.half)


def _figures(error: Error, allowed: Error) -> dict[str, float]:
    return {
        "max_error": error.worst,
        "max_allowed": allowed.worst,
        "l2_error": error.l2,
        "l2_allowed": allowed.l2,
    }


def _sketch(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.reshape(-1)
    sample = flat[:: len(flat) // _SKETCH | 1].cpu()
    sample = (sample.abs() if sample.is_complex() else sample).double()
    root_mean_square = scale_of(tensor).norm / max(len(flat), 1) ** 0.5
    return torch.cat([sample, sample.new_tensor([root_mean_square])])


@dataclass(frozen=True)
class _Reruns:
    reference: Reference
    call: Call
    index: int

    def truncated(self) -> Iterator[torch.Tensor]:
        if self.reference.settings.precision == "tf32":
            how = Arithmetic(operands=arithmetic.truncate_to_tf32)
            yield self.reference.run(self.call, how).tensors[self.index]

    def rounded_otherwise(self) -> Iterator[torch.Tensor]:
        # Uniform noise of this size has the same mean square as rounding.
        return itertools.islice(self._dithered(0.75), _OTHER_ROUNDINGS)

    def noisy(self) -> Iterator[torch.Tensor]:
        return itertools.islice(self._dithered(_NOISE), _NOISY_RUNS)

    def _dithered(self, size: float) -> Iterator[torch.Tensor]:
        precision = self.reference.settings.precision
        generator = torch.Generator(self.reference.device.torch).manual_seed(self.call.draw.seed)
        of_inputs = UNIT_ROUNDOFF[precision if precision in HALF_TYPES else "fp32"]
        how = Arithmetic(
            self.reference.half,
            operands=arithmetic.dither(size * UNIT_ROUNDOFF[precision], generator),
            inputs=arithmetic.dither(size * of_inputs, generator),
        )
        while True:
            yield self.reference.run(self.call, how).tensors[self.index]
