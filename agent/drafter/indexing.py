"""Positions in tensors, as sums of loop variables, kept simple enough to read and to vectorise."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations


@dataclass(eq=False)
class Var:
    """A loop variable. One that has been merged into its neighbour has size 1."""

    name: str
    size: int

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Digit:
    """`inner / stride % size`."""

    inner: "Index"
    stride: int
    size: int

    def __str__(self) -> str:
        text = str(self.inner) if str(self.inner).isidentifier() else f"({self.inner})"
        text += f" / {self.stride}" if self.stride > 1 else ""
        return f"({text} % {self.size})" if self.wraps else f"({text})"

    @property
    def wraps(self) -> bool:
        return self.inner.largest >= self.stride * self.size


@dataclass(frozen=True)
class Clipped:
    """`inner - shift`, moved to the nearest of `0 ... size - 1`."""

    inner: "Index"
    shift: int
    size: int

    def __str__(self) -> str:
        return f"nearest({self.inner} - {self.shift}, {self.size})"


Term = Var | Digit | Clipped


@dataclass(frozen=True)
class Index:
    terms: frozenset[tuple[Term, int]] = frozenset()

    @staticmethod
    def of(term: Term) -> "Index":
        return Index(frozenset({(term, 1)} if term.size > 1 else ()))

    def __str__(self) -> str:
        terms = sorted((-factor, str(term)) for term, factor in self.terms if term.size > 1)
        return " + ".join(text if k == -1 else f"{text} * {-k}" for k, text in terms) or "0"

    @property
    def largest(self) -> int:
        return sum((term.size - 1) * factor for term, factor in self.terms)

    def parts(self) -> Iterator["Index"]:
        """Itself, and the indices inside its terms."""
        yield self
        for term, _ in self.terms:
            if not isinstance(term, Var):
                yield from term.inner.parts()

    @property
    def variables(self) -> set[Var]:
        return {term for part in self.parts() for term, _ in part.terms if isinstance(term, Var)}

    def factor(self, var: Var) -> int:
        return dict(self.terms).get(var, 0)

    def stride(self, var: Var) -> float:
        """About how far a step of `var` moves it."""
        inside = (
            factor * term.inner.stride(var) / (term.stride if isinstance(term, Digit) else 1)
            for term, factor in self.terms
            if not isinstance(term, Var)
        )
        return self.factor(var) or min(filter(None, inside), default=0)

    def without(self, var: Var) -> "Index":
        return Index(frozenset((term, factor) for term, factor in self.terms if term is not var))

    def digit(self, stride: int, size: int) -> "Index":
        rest = Index(frozenset((t, k) for t, k in self.terms if k % (stride * size)))
        # Terms that together stay below a unit of the stride never carry into the digit.
        for unit in sorted({stride, *(math.gcd(stride, k) for _, k in rest.terms)}, reverse=True):
            high = Index(frozenset((t, k // unit) for t, k in rest.terms if k % unit == 0))
            if rest.largest - high.largest * unit < unit:
                rest, stride = high, stride // unit
                break
        if rest.largest < stride:
            return Index()
        if stride == 1 and rest.largest < size:
            return rest
        return Index.of(Digit(rest, stride, size))


Point = tuple[Index, ...]


def dot(point: Sequence[Index], strides: Sequence[int]) -> Index:
    total: Counter[Term] = Counter()
    for index, stride in zip(point, strides, strict=True):
        total.update({term: factor * stride for term, factor in index.terms})
    # Digits that a reshape took apart go together again.
    for low, high in permutations([term for term in total if isinstance(term, Digit)], 2):
        adjacent = low.inner == high.inner and low.stride * low.size == high.stride
        if adjacent and total[low] * low.size == total[high]:
            whole = low.inner.digit(low.stride, low.size * high.size)
            rest = Index(frozenset((t, k) for t, k in total.items() if t not in (low, high)))
            return dot((rest, whole), (1, total[low]))
    return Index(frozenset(total.items()))


def dense_strides(shape: Sequence[int], order: Iterable[int] | None = None) -> tuple[int, ...]:
    """Of a tensor whose dimensions lie in memory in `order`, the slowest first."""
    dims = list(range(len(shape)) if order is None else order)
    return tuple(math.prod(shape[e] for e in dims[dims.index(d) + 1 :]) for d in sorted(dims))


def reshaped(point: Point, shape: Sequence[int], other: Sequence[int]) -> Point:
    """The same element of a tensor of `shape`, when that is viewed as `other`."""
    if tuple(shape) == tuple(other):
        return point
    flat = dot(point, dense_strides(shape))
    return tuple(map(flat.digit, dense_strides(other), other))
