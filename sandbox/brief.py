"""What is measured of a problem before any candidate is asked for."""

from statistics import geometric_mean
from typing import Literal

from sandbox.graph.records import Graph
from sandbox.record import Record


class Environment(Record):
    """The hardware and software behind a measurement."""

    device: str
    """The card's or the processor's name."""
    arch: str
    """`sm_90`, or `x86_64`."""
    cores: int
    """Multiprocessors on a GPU, threads on a CPU."""
    memory_bytes: int
    features: tuple[str, ...] = ()
    """A CPU's vector extensions."""
    versions: dict[str, str]


class TensorSpec(Record):
    name: str
    shape: tuple[int, ...]
    dtype: str


class Operation(Record):
    """One step of the reference. Repeats of one step are counted, and their times summed."""

    name: str
    inputs: tuple[tuple[int, ...], ...]
    outputs: tuple[tuple[int, ...], ...]
    time_ms: float
    flops: int = 0
    calls: int = 1


class Flaw(Record):
    """Why a problem's speedups mean little, and stay out of scores and datasets."""

    kind: Literal["constant", "random", "non_finite"]
    text: str


class SizeBrief(Record):
    """One of several sizes."""

    size: str
    init_inputs: str
    inputs: tuple[TensorSpec, ...]
    baseline_ms: float
    floor_ms: float


class Brief(Record):
    environment: Environment
    init_inputs: str
    """The constructor's arguments, as Python shows them."""
    inputs: tuple[TensorSpec, ...]
    weights: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    operations: tuple[Operation, ...]
    baselines_ms: dict[str, float]
    """`eager`, `compile` and `max-autotune` at the run's precision; `default` is plain eager."""
    baseline: str
    """The one that speedups are against: the fastest at the run's precision."""
    moved_bytes: int
    """Inputs, weights and outputs."""
    flops: int
    bandwidth_gb_s: float
    """Of a large copy on this device."""
    peak_tflop_s: float
    """Of a large matrix product on this device, at the run's precision."""
    sizes: tuple[SizeBrief, ...] = ()
    """Where there are several. Baselines and the floor are then geometric means over them, and
    the other fields are of the last."""
    graph: Graph | None = None
    untraceable: str | None = None
    """Why there is no graph."""
    rewrites: tuple[str, ...] = ()
    """Exact simplifications found in the graph, a sentence each."""
    flaws: tuple[Flaw, ...] = ()
    notes: tuple[str, ...] = ()
    """What could not be measured or tried, and why."""

    @property
    def baseline_ms(self) -> float:
        if self.sizes:
            return geometric_mean(size.baseline_ms for size in self.sizes)
        return self.baselines_ms[self.baseline]

    @property
    def floor_ms(self) -> float:
        """No kernel is faster than moving its data once."""
        if self.sizes and all(size.floor_ms for size in self.sizes):
            return geometric_mean(size.floor_ms for size in self.sizes)
        return self.moved_bytes / self.bandwidth_gb_s / 1e6

    @property
    def flops_ms(self) -> float:
        """The arithmetic as written. It is no bound: algebra beats it."""
        return self.flops / self.peak_tflop_s / 1e9
