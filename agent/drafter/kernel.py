"""What `templates/kernel.j2` needs to write one kernel and the function that launches it."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import count

from agent.drafter.expressions import Buffer, Call, Expression, Fold, Load
from agent.drafter.indexing import Index, Var
from agent.drafter.nest import Nest
from agent.drafter.tiling import (
    BLOCK,
    QUAD,
    SMALLEST_PARALLEL_JOB,
    Target,
    Tiling,
    is_aligned_run,
)


class Kernel:
    def __init__(self, name: str, nest: Nest, tiling: Tiling, target: Target) -> None:
        self.name, self.nest, self.tiling, self.cuda = name, nest, tiling, target.cuda
        self.inputs = list(dict.fromkeys(load.buffer for load in nest.loads))
        self.outputs = [store.buffer for store in nest.stores]
        self.names: dict[Buffer, str] = {}
        for buffer in self.inputs + self.outputs:
            word = re.sub(r"\W+", "_", buffer.python, flags=re.ASCII).strip("_")
            self.names[buffer] = (
                f"{word}_{len(self.names)}" if word in self.names.values() else word
            )
        self.kept = [nest.part, *nest.kept] if nest.part else nest.kept
        self.items, self.steps = tiling.count(self.kept), tiling.count(nest.reduced)
        self.lanes_are_kept = tiling.lane not in nest.reduced
        work = math.prod(var.size for var in nest.kept + nest.reduced)
        largest = max(buffer.size for buffer in self.names)
        self.parallel = max(work, largest) >= SMALLEST_PARALLEL_JOB
        narrow = target.cuda and max(work, largest) < 2**31 - 2**24
        self.integer, self.counter = ("int", "unsigned") if narrow else ("int64_t", "uint64_t")

    @property
    def summary(self) -> str:
        steps = ", ".join(dict.fromkeys(self.nest.labels)) or "a change of layout"
        share = f", in {self.nest.part.size} parts" if self.nest.part else ""
        shape = list(self.nest.largest_load.buffer.shape)
        return f"{steps}, over {shape}{share}"

    @property
    def declaration(self) -> str:
        tensors = ", ".join(["at::Tensor"] * len(self.outputs))
        parameters = ", ".join(f"at::Tensor {self.names[buffer]}" for buffer in self.inputs)
        returns = f"std::tuple<{tensors}>" if len(self.outputs) > 1 else tensors
        return f"{returns} {self.name}({parameters})"

    @property
    def first_step(self) -> str:
        return (
            " + ".join(["start"] * bool(self.nest.part) + ["member"] * (self.tiling.team > 1))
            or "0"
        )

    def mentions_lane(self, code: str) -> bool:
        return bool(re.search(rf"\b{self.tiling.lane}\b", code))

    @property
    def blocks(self) -> int:
        return -(-self.items // (BLOCK // self.tiling.team * self.tiling.repeat))

    @property
    def stretch(self) -> int:
        """The steps of one part."""
        parts, team = self.nest.part.size if self.nest.part else 1, self.tiling.team
        return -(-self.steps // (parts * team)) * team

    @property
    def columns(self) -> list[Var]:
        """For a transposition: the variables that move faster in the output than the lanes."""
        place = self.nest.stores[0].offset.factor
        faster = [var for var in self.kept if place(var) < place(self.tiling.lane)]
        return sorted(faster, key=place, reverse=True)

    @property
    def tiles(self) -> list[tuple[str, int, int]]:
        """For a transposition: the digits of a tile's number."""
        assert self.tiling.tile
        (rows, columns), lane = self.tiling.tile, self.tiling.lane
        outer = [var for var in self.kept if var is not lane and var not in self.columns]
        return [
            *self.digits(outer),
            ("first_column", -(-self.tiling.count(self.columns) // columns), columns),
            ("first_row", -(-lane.size // rows), rows),
        ]

    @property
    def tile_count(self) -> int:
        return math.prod(size for _, size, _ in self.tiles)

    @property
    def tile_offset(self) -> Index:
        offset = self.nest.stores[0].offset
        for var in [self.tiling.lane, *self.columns]:
            offset = offset.without(var)
        return offset

    def digits(self, variables: Sequence[Var]) -> list[tuple[str, int, int]]:
        """Each variable's name, how many values of a counter it takes, and its step."""
        lanes = self.tiling.lanes
        return [
            (f"{var}_base", self.tiling.count([var]), lanes)
            if var is self.tiling.lane and lanes > 1
            else (var.name, var.size, 1)
            for var in variables
        ]

    def decode(self, counter: str, digits: Sequence[tuple[str, int, int]]) -> Iterator[str]:
        for n, (name, size, step) in enumerate(digits):
            below = math.prod(size for _, size, _ in digits[n + 1 :])
            text = f"{counter} / {below}" if below > 1 else counter
            text += f" % {size}" * (n > 0) + f" * {step}" * (step > 1)
            yield f"const {self.integer} {name} = {text if size > 1 else 0};"

    def quad(self, buffer: Buffer, offset: Index) -> str | None:
        """The address of all four lanes, if one instruction can move them."""
        lane = self.tiling.lane
        if not (self.cuda and self.tiling.lanes == QUAD and is_aligned_run(buffer, offset, lane)):
            return None
        return f"&{self.names[buffer]}[{offset.without(lane)} + {lane}_base]".replace("[0 + ", "[")

    def body(self, *values: Expression, in_lanes: bool = True) -> "Body":
        return Body(self, values, in_lanes and self.tiling.lanes > 1, count())


class Body:
    """The C++ that computes some values for one element of each lane.

    `windows` and then `loads` serve all lanes at once. `lines` follow, for each lane.
    """

    def __init__(
        self, kernel: Kernel, values: Sequence[Expression], in_lanes: bool, numbers: Iterator[int]
    ) -> None:
        self.in_lanes = in_lanes
        self.windows: list[tuple[str, Fold, Body]] = []
        self.loads: list[str] = []
        self.lines: list[str] = []
        self._kernel, self._numbers = kernel, numbers
        self._lane = "[v]" if in_lanes else ""
        self._known: dict[Expression, str] = {
            fold: f"result{n}{self._lane * kernel.lanes_are_kept}"
            for n, fold in enumerate(kernel.nest.passes)
        }
        self.values = [self._spell(value) for value in values]

    def _spell(self, item: Expression | Index) -> str:
        if isinstance(item, Index):
            return str(item) if str(item).isalnum() else f"({item})"
        if item not in self._known:
            if isinstance(item, Load):
                self._known[item] = self._load(item)
            else:
                self._known[item] = self._call(item) if isinstance(item, Call) else self._fold(item)
        return self._known[item]

    def _load(self, load: Load) -> str:
        address = self._kernel.quad(load.buffer, load.offset)
        if address is None:
            return f"{self._kernel.names[load.buffer]}[{load.offset}]"
        name = f"q{next(self._numbers)}"
        self.loads.append(f"Quad {name} = load4({address});")
        return f"{name}[v]"

    def _fold(self, fold: Fold) -> str:
        name = f"window{next(self._numbers)}"
        inner = Body(self._kernel, [fold.source], self.in_lanes, self._numbers)
        self.windows.append((name, fold, inner))
        return f"{name}{self._lane}.result({fold.finish})"

    def _call(self, call: Call) -> str:
        text = call.formula.format(*map(self._spell, call.arguments))
        if all(isinstance(argument, Fold) for argument in call.arguments):
            return text  # a number, or a reduction's result
        name = f"t{next(self._numbers)}"
        self.lines.append(f"const float {name} = {text};")
        return name
