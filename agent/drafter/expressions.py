"""What a kernel computes for one element."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from agent.drafter.indexing import Index, Var


@dataclass(frozen=True)
class Buffer:
    """A dense tensor that exists in the draft's `forward`."""

    python: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element: str = "float"
    """Or an accumulator's type, for the partial results of a reduction that was split."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Load:
    buffer: Buffer
    offset: Index


@dataclass(frozen=True, eq=False)
class Call:
    formula: str
    """C++, with `{0}`, `{1}`... for the arguments."""
    arguments: tuple["Expression | Index", ...]


@dataclass(frozen=True, eq=False)
class Fold:
    """Adds `source` to an accumulator for every value of `variables`."""

    accumulator: str
    source: "Expression"
    variables: tuple[Var, ...]
    finish: str | None
    """The arguments of the accumulator's `result`, or None to keep the accumulator itself."""


Expression = Load | Call | Fold


def walk(roots: Iterable[Expression]) -> list[Expression | Index]:
    """Everything that the roots depend on, each once, and after what it depends on."""
    seen: dict[Expression | Index, None] = {}

    def visit(item: Expression | Index) -> None:
        if item in seen:
            return
        if isinstance(item, Call):
            for argument in item.arguments:
                visit(argument)
        elif not isinstance(item, Index):
            visit(item.offset if isinstance(item, Load) else item.source)
        seen[item] = None

    for root in roots:
        visit(root)
    return list(seen)


def literal(number: float) -> str:
    if math.isnan(number):
        return "NAN"
    if abs(number) > 3.4028235e38:
        return "INFINITY" if number > 0 else "-INFINITY"
    return f"{float(number)!r}f"
