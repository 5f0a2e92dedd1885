"""Tensors that are not computed until a kernel asks for one of their elements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from agent.drafter.expressions import Buffer, Call, Expression, literal
from agent.drafter.indexing import Index, Point, reshaped

Reader = Callable[["Field", Point], Expression]


@dataclass(eq=False)
class Field:
    """It is read from `buffer` once it has one; until then by `reduction`, or else `element`."""

    shape: tuple[int, ...]
    parents: tuple["Field", ...] = ()
    element: Callable[[Reader, Point], Expression] | None = None
    reduction: "Reduction | None" = None
    buffer: Buffer | None = None
    label: str = ""
    """The operation that it is the result of, for kernels' names."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def upstream(self, *, through_reductions: bool) -> list["Field"]:
        """Itself and what it is computed from, the nearest first, as far as stored fields."""
        found = [self]
        for item in found:
            if not item.buffer and (through_reductions or not item.reduction):
                found += [parent for parent in dict.fromkeys(item.parents) if parent not in found]
        return found


@dataclass(eq=False)
class Reduction:
    accumulator: str
    """One of those in `templates/accumulators.h`."""
    source: Field
    dims: tuple[int, ...]
    finish: str = ""
    """The arguments of the accumulator's `result`."""
    names: Sequence[str] | None = None
    """For the loop variables."""
    is_window: bool = False
    label: str = ""
    results: dict[Field, str] = field(default_factory=dict)
    """With the member of the accumulator's result that each is."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if d in self.dims else n for d, n in enumerate(self.source.shape))

    @property
    def count(self) -> int:
        return math.prod(self.source.shape[d] for d in self.dims)

    def result(self, member: str = "") -> Field:
        made = Field(self.shape, (self.source,), reduction=self, label=self.label)
        self.results[made] = member
        return made


def stored(buffer: Buffer) -> Field:
    return Field(buffer.shape, buffer=buffer)


def view(source: Field, shape: Sequence[int], locate: Callable[[Point], Point]) -> Field:
    """`locate` takes a point of the view to the source's point."""
    return Field(tuple(shape), (source,), lambda read, point: read(source, locate(point)))


def reshape(source: Field, shape: Sequence[int]) -> Field:
    return view(source, shape, lambda point: reshaped(point, shape, source.shape))


def pointwise(formula: str, *operands: Field | float) -> Field:
    """`formula` has `{0}`, `{1}`... for the operands, which are broadcast."""
    parents = tuple(operand for operand in operands if isinstance(operand, Field))
    sides = zip_longest(*(reversed(parent.shape) for parent in parents), fillvalue=1)

    def element(read: Reader, point: Point) -> Expression:
        arguments = (
            read(x, _broadcast(point, x.shape)) if isinstance(x, Field) else Call(literal(x), ())
            for x in operands
        )
        return Call(formula, tuple(arguments))

    return Field(tuple(max(side) for side in sides)[::-1], parents, element)


def dimension_names(rank: int) -> list[str]:
    if rank > 5:
        return [f"i{d}" for d in range(rank)]
    return list("nc"[:rank] + "dhw"[5 - rank :])


def _broadcast(point: Point, shape: tuple[int, ...]) -> Point:
    trailing = point[len(point) - len(shape) :]
    return tuple(index if n > 1 else Index() for index, n in zip(trailing, shape, strict=True))
