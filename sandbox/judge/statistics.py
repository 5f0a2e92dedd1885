"""What a list of times says."""

import math
from collections.abc import Sequence


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """At least 95% sure to hold the median, whatever the distribution, from six values up."""
    ordered, count = sorted(values), len(values)
    rank, tail = 0, 1 / 2**count
    while (tail := tail + math.comb(count, rank + 1) / 2**count) <= 0.025:
        rank += 1
    return ordered[rank], ordered[-1 - rank]


def low_decile(values: Sequence[float]) -> float:
    """What it takes when nothing else is in the way."""
    return sorted(values)[len(values) // 10]
