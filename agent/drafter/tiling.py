"""How a kernel's loops are shared among threads and vector lanes."""

import math
from dataclasses import dataclass, replace

from agent.drafter.expressions import Buffer
from agent.drafter.indexing import Index, Var
from agent.drafter.nest import Nest

BLOCK = 256
WARP = 32
QUAD = 4
TILE = 4096
"""Elements that a block transposes."""
FULL_CORE = 2048
"""Threads that a multiprocessor holds."""
LONGEST_CPU_STRETCH = 4096
SMALLEST_PARALLEL_JOB = 32768


@dataclass(frozen=True)
class Target:
    cuda: bool
    cores: int
    channels_last: bool = False
    """Convolutions take and give their tensors with the channels innermost."""
    elements: int = 16
    """How many a CUDA thread takes, where there is a choice."""


@dataclass(frozen=True)
class Tiling:
    """An item is one value of the kept variables, and a step is one of the reduced variables.

    Either covers `lanes` values of `lane` at once. In CUDA, `team` threads share an item's
    steps, and `abreast` neighbouring threads take neighbouring items.
    """

    lane: Var
    lanes: int
    abreast: int = 1
    team: int = 1
    repeat: int = 1
    """Items for each thread."""
    parts: int = 1
    """More than 1 if the items alone are too few to fill the device."""
    tile: tuple[int, int] | None = None
    """For a transposition: values of `lane`, by consecutive elements of the output."""

    def count(self, variables: list[Var]) -> int:
        return math.prod(-(-v.size // self.lanes) if v is self.lane else v.size for v in variables)


def choose_tiling(nest: Nest, target: Target) -> Tiling:
    if not nest.by_speed:
        return Tiling(Var("none", 1), 1)
    return _for_cuda(nest, target) if target.cuda else _for_cpu(nest, target)


def is_aligned_run(buffer: Buffer, offset: Index, lane: Var) -> bool:
    """Four lanes are four consecutive floats, on a 16-byte boundary."""
    rest = offset.without(lane)
    return (
        buffer.element == "float"
        and offset.factor(lane) == 1
        and lane.size % QUAD == 0
        and lane not in rest.variables
        and all(factor % QUAD == 0 for term, factor in rest.terms if term.size > 1)
    )


def _for_cuda(nest: Nest, target: Target) -> Tiling:
    lane, load = nest.by_speed[0], nest.largest_load
    is_broadcast = lane not in load.offset.variables and lane.size % QUAD == 0
    lanes = QUAD if is_broadcast or is_aligned_run(load.buffer, load.offset, lane) else 1
    tiling = Tiling(lane, lanes)
    if nest.passes:
        return _teams(nest, target, tiling)
    if nest.transposes:
        columns = min(_power_above(nest.stores[0].offset.factor(lane)), 64)
        rows = min(_power_above(lane.size), TILE // columns)
        return replace(tiling, tile=(rows, TILE // rows))
    # Several loads in flight for each thread, once there are threads enough.
    spare = tiling.count(nest.kept) // (target.cores * FULL_CORE)
    return replace(tiling, repeat=max(1, min(spare, target.elements // 2 // lanes)))


def _teams(nest: Nest, target: Target, tiling: Tiling) -> Tiling:
    items, steps = tiling.count(nest.kept), tiling.count(nest.reduced)
    if not nest.reduced:
        return tiling
    # A warp should read whole cache lines: along the reduced variables while those are
    # consecutive in memory, and from there on along the kept ones.
    strides = nest.strides
    between = [var for var in nest.kept if strides[var] < strides[nest.reduced[0]]]
    run = [var for var in nest.reduced if not nest.kept or strides[var] < strides[nest.kept[-1]]]
    line = WARP // tiling.lanes
    abreast = min(_power_above(tiling.count(between)), _power_below(line // tiling.count(run)))
    # Where a thread has its own column and reads it once, a team only costs a barrier.
    is_plentiful = items >= target.cores * FULL_CORE and len(nest.passes) == 1
    alone = not run and not nest.stores_all and is_plentiful
    each = 256 if alone else max(1, target.elements // tiling.lanes)
    least = min(tiling.count(run), line // 2)
    team = min(_power_below(max(steps // each, least)), BLOCK // abreast)
    threads, parts = items * team, 1
    if threads < target.cores * FULL_CORE // 2 and steps // team > 64:
        parts = min(4 * target.cores * FULL_CORE // threads, steps // team // 16, 2048)
    return replace(tiling, abreast=abreast, team=team, parts=parts)


def _for_cpu(nest: Nest, target: Target) -> Tiling:
    lane = next((var for var in nest.by_speed if var.size >= 8), nest.by_speed[0])
    if not nest.passes:
        if nest.transposes and lane is nest.by_speed[0]:
            rows = min(lane.size, 64)
            return Tiling(lane, rows, tile=(rows, 64))
        return Tiling(lane, min(lane.size, 1024))
    # Lanes along a row have an accumulator each, and those must be merged at its end.
    widest = 256 if lane in nest.kept else 64 if lane.size >= 1024 else 16
    tiling = Tiling(lane, min(lane.size, widest))
    items, steps = tiling.count(nest.kept), tiling.count(nest.reduced)
    parts = -(-steps // LONGEST_CPU_STRETCH)
    if items < 2 * target.cores and steps * tiling.lanes >= SMALLEST_PARALLEL_JOB:
        parts = max(parts, 4 * target.cores // items)
    return replace(tiling, parts=min(parts, steps))


def _power_above(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _power_below(n: int) -> int:
    return 1 << max(n.bit_length() - 1, 0)
