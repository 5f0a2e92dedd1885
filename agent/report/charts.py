"""Where things go in the page's charts. Speedups are on a logarithmic scale throughout."""

import math
from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import NamedTuple, Self

WIDEST = (0.01, 10_000.0)
MOST_TICKS = 7
MOST_ROUND_LABELS = 12


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, speedups: Iterable[float]) -> Self:
        """It always shows the baseline, and leaves some room at both ends."""
        shown = [1, 1.5, *(min(max(each, WIDEST[0]), WIDEST[1]) for each in speedups if each > 0)]
        room = max(1.1, (max(shown) / min(shown)) ** 0.04)
        return cls(min(shown) / room, max(shown) * room)

    def at(self, speedup: float) -> float:
        """From 0 to 100."""
        within = min(max(speedup, self.low), self.high)
        return round(100 * math.log(within / self.low) / math.log(self.high / self.low), 2)

    @property
    def ticks(self) -> list[float]:
        for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            values = [step * 10.0**power for power in range(-2, 5) for step in steps]
            ticks = [each for each in values if self.low <= each <= self.high]
            if len(ticks) <= MOST_TICKS:
                break
        return ticks


class Rounds(NamedTuple):
    """A chart with rounds across and speedups upwards, in percent of its size."""

    scale: Scale
    first: int
    last: int

    @classmethod
    def of(cls, curves: Sequence[Sequence[float]], others: Iterable[float] = ()) -> Self:
        """It starts at round 0 only where that has something to show."""
        last = max((len(curve) - 1 for curve in curves), default=0)
        first = 0 if last == 0 or any(curve[0] for curve in curves) else 1
        return cls(Scale.around([*others, *(each for c in curves for each in c)]), first, last)

    def x(self, round_: float) -> float:
        return round(100 * (round_ - self.first + 0.5) / (self.last - self.first + 1), 2)

    def y(self, speedup: float) -> float:
        return round(100 - self.scale.at(speedup), 2)

    def points(self, curve: Sequence[float]) -> list[tuple[float, float, float]]:
        """Each with its speedup. A curve begins with its first right answer."""
        shown = [(n, each) for n, each in enumerate(curve) if each and n >= self.first]
        return [(self.x(n), self.y(each), each) for n, each in shown]

    @property
    def labelled(self) -> range:
        step = math.ceil((self.last - self.first + 1) / MOST_ROUND_LABELS)
        return range(self.first, self.last + 1, step)


def mean_curve(curves: Sequence[Sequence[float]]) -> list[float]:
    """A run that has ended keeps its best, and one with nothing faster keeps the baseline."""
    return [
        geometric_mean(max(1, curve[min(round_, len(curve) - 1)]) for curve in curves)
        for round_ in range(max(map(len, curves), default=0))
    ]
