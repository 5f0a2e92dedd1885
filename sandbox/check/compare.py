"""How far a tensor is from the truth, relative to the truth's own size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

_CHUNK = 1 << 26
"""Elements compared at a time. Outputs can fill a good part of the device."""
_FILL_SIZE, _FILL_GAP = 1e4, 1e3
"""A mask's fill is at least this large, and this many times anything that is not one."""


@dataclass(frozen=True)
class Error:
    worst: float
    """The largest difference, over the truth's largest element."""
    l2: float

    def within(self, allowed: "Error") -> bool:
        return self.worst <= allowed.worst and self.l2 <= allowed.l2

    def __or__(self, other: "Error") -> "Error":
        return Error(max(self.worst, other.worst), max(self.l2, other.l2))

    def __mul__(self, factor: float) -> "Error":
        return Error(self.worst * factor, self.l2 * factor)


@dataclass(frozen=True)
class Scale:
    """The size of a truth, its infinities and mask fills aside."""

    peak: float
    norm: float
    fills_from: float | None = None
    """Elements this large are infinities or fills. Each is its own scale."""


def _chunks(*tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    flat = [tensor.reshape(-1) for tensor in tensors]
    for start in range(0, len(flat[0]), _CHUNK):
        yield tuple(tensor[start : start + _CHUNK] for tensor in flat)


def _numbers(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_floating_point() or tensor.is_complex():
        return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
    return tensor.double()


def _size(pieces: Iterator[torch.Tensor]) -> tuple[float, float]:
    """The largest magnitude and the L2 norm. A NaN makes both infinite."""
    peak, norm = 0.0, 0.0
    for piece in pieces:
        largest = float(torch.linalg.vector_norm(piece, math.inf))
        if not math.isfinite(largest):
            return math.inf, math.inf
        if largest:
            # Divided first, or the squares could leave float32's range.
            unit = piece / largest if largest > 1e-30 else piece.double() / largest
            peak = max(peak, largest)
            norm = math.hypot(norm, largest * math.sqrt(float(unit.abs().square_().sum())))
    return peak, norm


def scale_of(truth: torch.Tensor) -> Scale:
    def below(limit: float) -> tuple[float, float]:
        pieces = (_numbers(piece) for (piece,) in _chunks(truth))
        return _size(piece.where(piece.abs() < limit, 0) for piece in pieces)

    scale = Scale(*_size(_numbers(piece) for (piece,) in _chunks(truth)))
    if math.isinf(scale.peak):
        scale = Scale(*below(math.inf), fills_from=math.inf)
    if scale.peak >= _FILL_SIZE and truth.is_floating_point():
        rest = Scale(*below(scale.peak / 2), fills_from=scale.peak / 2)
        if rest.peak and rest.peak * _FILL_GAP < scale.peak:
            return rest
    return scale


def has_nan(tensor: torch.Tensor) -> bool:
    return any(bool(piece.isnan().any()) for (piece,) in _chunks(tensor))


def _difference(got: torch.Tensor, truth: torch.Tensor, scale: Scale) -> torch.Tensor:
    got, truth = _numbers(got), _numbers(truth)
    difference = got - truth
    if scale.fills_from is None:
        return difference
    relative = (difference / truth).where(got != truth, 0) * (scale.peak or 1)
    return difference.where(truth.abs() < scale.fills_from, relative)


def error_of(
    got: torch.Tensor, truth: torch.Tensor, scale: Scale, left_out: torch.Tensor | None = None
) -> Error:
    """An element that is left out may be anything but NaN or infinite."""
    if left_out is None:
        pieces = (_difference(g, t, scale) for g, t in _chunks(got, truth))
    else:
        chunks = _chunks(got, truth, left_out)
        pieces = (_difference(g, t, scale) * ~out for g, t, out in chunks)
    peak, norm = _size(pieces)
    return Error(_ratio(peak, scale.peak), _ratio(norm, scale.norm))


def _ratio(error: float, size: float) -> float:
    return error / size if size else math.inf if error else 0.0


def beyond(got: torch.Tensor, truth: torch.Tensor, scale: Scale, limit: float) -> torch.Tensor:
    """Marks each element that is off by more than `limit`, relative to the scale."""
    marks = torch.empty(truth.shape, dtype=torch.bool, device=truth.device)
    for g, t, mark in _chunks(got, truth, marks):
        mark.copy_(~(_difference(g, t, scale).abs() <= limit * scale.peak))
    return marks


def allclose(got: torch.Tensor, truth: torch.Tensor, tolerance: float) -> bool:
    return all(
        bool(torch.isclose(g.to(t.dtype), t, tolerance, tolerance).all())
        for g, t in _chunks(got, truth)
    )


def identical(one: torch.Tensor, other: torch.Tensor) -> bool:
    return torch.equal(one, other) or all(
        bool(((a == b) | (a.isnan() & b.isnan())).all()) for a, b in _chunks(one, other)
    )
