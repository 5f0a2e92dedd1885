"""How far from the truth one output may be: a few times as far as the reference itself is."""

import itertools
import math
from collections.abc import Iterable
from typing import Protocol

import torch

from sandbox.check.compare import Error, Scale, allclose, beyond, error_of, scale_of

LEAST = Error(1e-4, 1e-4)
OWN_ERRORS = 4
TRUNCATED_ERRORS = 1.5
ALLCLOSE_TOLERANCE = 1e-4

_ILL_CONDITIONED = 0.1
"""With an error above this, four times as much would let almost anything pass."""
_JUMP = 0.02
"""Noise that moves an element by this share of the scale has tipped it over an edge."""
_FEW = 0.25
_SMALL_OUTPUT = 4096
"""With fewer elements than this, one rounding's error is mostly luck."""


class Reruns(Protocol):
    """The same output of the reference, computed again with other rounding errors."""

    def truncated(self) -> Iterable[torch.Tensor]:
        """With operands truncated, as tensor cores do to raw float32, where that is allowed."""

    def rounded_otherwise(self) -> Iterable[torch.Tensor]:
        """With errors as large as the precision's."""

    def noisy(self) -> Iterable[torch.Tensor]:
        """Many times, with errors several times as large."""


class Allowance:
    """It holds no truth, which may be too large to keep.

    A result is held first to the cheap bound. The costly one, which rules out bad luck, is found
    when a result first needs it; the two are kept apart, so no verdict depends on an earlier one.
    """

    def __init__(
        self,
        truth: torch.Tensor,
        own: torch.Tensor,
        reruns: Reruns,
        *,
        is_gradient: bool = False,
        scale: Scale | None = None,
    ) -> None:
        self.scale: Scale = scale or scale_of(truth)
        self._is_gradient = is_gradient
        self._exact = not (truth.is_floating_point() or truth.is_complex())
        self._jump = 0 if self._exact else _JUMP
        self._lenient: Error | None = None
        self._jumpers: torch.Tensor | None = None
        self._surveyed = False
        self.left_out: torch.Tensor | None = None
        """Elements at which the reference's own rounding already changes the answer."""

        error = error_of(own, truth, self.scale)
        if self._jump < error.worst < math.inf:
            self.left_out = self._find_jumpers(truth, reruns, own)
            error = error_of(own, truth, self.scale, self.left_out)
        unforeseen = self._unforeseen_jumps(truth, reruns)
        error |= unforeseen
        self.allowed = Error(0, 0) if self._exact else error * OWN_ERRORS | LEAST
        is_lost = max(error.l2, unforeseen.worst) > (0 if self._exact else _ILL_CONDITIONED)
        self.by_allclose = (is_lost or not self.scale.peak) and not self._exact
        """The truth is zero, or lost in rounding, so that no relative error means anything."""
        self.usable = allclose(own, truth, ALLCLOSE_TOLERANCE) if self.by_allclose else not is_lost

    def judge(
        self, got: torch.Tensor, truth: torch.Tensor, reruns: Reruns
    ) -> tuple[bool, Error, Error]:
        """Whether it passes, its error, and what was allowed."""
        error = error_of(got, truth, self.scale, self.left_out)
        if self.by_allclose:
            return allclose(got, truth, ALLCLOSE_TOLERANCE), error, self.allowed
        if error.within(self.allowed) or math.isinf(error.worst):
            return error.within(self.allowed), error, self.allowed
        allowed = self._lenient_bound(truth, reruns)
        if not error.within(allowed) and self._may_be_jumps(got, truth, error, allowed):
            error = error_of(got, truth, self.scale, self._find_jumpers(truth, reruns))
        return error.within(allowed), error, allowed

    def without_jumps(self, got: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        """With the truth where an element is left out, so that no report blames that one."""
        return got if self.left_out is None else truth.where(self.left_out & got.isfinite(), got)

    def _unforeseen_jumps(self, truth: torch.Tensor, reruns: Reruns) -> Error:
        """A chaotic reference jumps in new places with each rounding, and not only near ties."""
        found = Error(0, 0)
        if self.left_out is not None:
            for output in itertools.chain(reruns.truncated(), reruns.rounded_otherwise()):
                error = error_of(output, truth, self.scale, self.left_out)
                if self._jump < error.worst < math.inf:
                    found |= error
                if found.worst > _ILL_CONDITIONED:
                    break
        return found

    def _lenient_bound(self, truth: torch.Tensor, reruns: Reruns) -> Error:
        if self._lenient is None:
            runs = [] if self._exact else [(TRUNCATED_ERRORS, reruns.truncated())]
            if truth.numel() < _SMALL_OUTPUT and not self._exact:
                runs.append((OWN_ERRORS, reruns.rounded_otherwise()))
            bound = self.allowed
            for factor, outputs in runs:
                for output in outputs:
                    error = error_of(output, truth, self.scale, self.left_out)
                    # A run that itself jumped, or overflowed, is no measure of rounding.
                    if error.worst <= max(_JUMP, self.allowed.worst):
                        bound |= error * factor
            # At a kink, such as ReLU's, any rounding may tip one term of a gradient's sum.
            for output in reruns.rounded_otherwise() if self._is_gradient else ():
                error = error_of(output, truth, self.scale, self.left_out)
                if error.l2 <= _ILL_CONDITIONED:
                    bound |= error * TRUNCATED_ERRORS
            self._lenient = bound
        return self._lenient

    def _may_be_jumps(
        self, got: torch.Tensor, truth: torch.Tensor, error: Error, allowed: Error
    ) -> bool:
        if not self._exact and error.worst <= _JUMP:
            return False
        return _are_few(beyond(got, truth, self.scale, allowed.worst))

    def _find_jumpers(
        self, truth: torch.Tensor, reruns: Reruns, own: torch.Tensor | None = None
    ) -> torch.Tensor | None:
        """None where there are too many to leave out."""
        if not self._surveyed:
            marks = beyond(truth if own is None else own, truth, self.scale, self._jump)
            for output in reruns.noisy():
                marks |= beyond(output, truth, self.scale, self._jump)
                if not _are_few(marks):
                    break
            self._jumpers = marks if _are_few(marks) else None
            self._surveyed = True
        return self._jumpers


def _are_few(marks: torch.Tensor) -> bool:
    return int(marks.count_nonzero()) <= _FEW * marks.numel()
