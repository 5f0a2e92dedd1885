"""A forward pass as a list of ATen operations, at one set of sizes."""

import math
from collections.abc import Iterator
from typing import Any, Literal

from typing_extensions import TypeAliasType

from sandbox.record import Record


class Value(Record):
    """A tensor. Each is assigned once."""

    name: str
    """A weight's name is the Python that reaches it: `self.conv.weight`."""
    shape: tuple[int, ...]
    dtype: str
    elsewhere: bool = False
    """It is not on the device that the inputs are on."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Symbol(Record):
    """A string, dtype, layout or device, as Python spells it. `device` is the inputs' device."""

    python: str


Argument = TypeAliasType(
    "Argument", "Value | Symbol | bool | int | float | tuple[Argument, ...] | None"
)


class Node(Record):
    """One call of `torch.ops.aten.<op>.<overload>`, or of one of two operations of our own.

    `constant(data)` is `torch.tensor(data)`. `tap_sums` is described where a rewrite makes it.
    """

    op: str
    overload: str = "default"
    arguments: dict[str, Argument]
    """By the names in the operation's schema, in its order, with defaults filled in."""
    results: tuple[Value, ...]
    packed: bool = False
    """The results come in a tuple or list, even if there is only one."""
    effect: bool = False
    """It changes a weight or an input, or draws random numbers, so it runs even if unused."""

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def operands(self) -> tuple[Value, ...]:
        return tuple(_values_in(tuple(self.arguments.values())))


class Graph(Record):
    inputs: tuple[Argument, ...]
    weights: tuple[Value, ...]
    """Parameters, buffers and tensors kept as plain attributes."""
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]
    returns: Literal["tensor", "tuple", "list"] = "tensor"
    modes: tuple[bool, ...] | None = None
    """Each module's `training` flag, or None where training and evaluation do the same."""


def _values_in(argument: Argument) -> Iterator[Value]:
    if isinstance(argument, Value):
        yield argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from _values_in(item)
