"""Whether two sets of timings differ by more than timings do anyway.

A test of significance would not do. Steps are not independent, since a machine has fast and slow
spells, so with enough steps it would find a difference between any two runs.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

Verdict: TypeAlias = Literal["faster", "slower", "within noise", "too few steps"]

FEWEST_STEPS = 5
LEAST_CHANGE = 0.1  # of the quicker one: clock speed and memory layout alone do that much


class Band(NamedTuple):
    """A median, and the range in which another run of the same work would probably put it."""

    low: float
    median: float
    high: float


def band_of(times: Iterable[float], count: int) -> Band:
    """The middle half of `count` times, or the median's 95% interval if that is wider.

    Where `times` has fewer, the others are zero.

    >>> band_of([5, 1, 4, 2, 3], 5), band_of(range(101), 101)
    (Band(low=1, median=3.0, high=5), Band(low=25, median=50.0, high=75))
    """
    ordered = sorted(times)
    zeros = count - len(ordered)
    outside = max(min(count // 4, int((count - 1.96 * math.sqrt(count)) / 2) - 1), 0)
    low, below, above, high = (
        ordered[rank - zeros] if rank >= zeros else 0
        for rank in (outside, (count - 1) // 2, count // 2, count - 1 - outside)
    )
    return Band(low, (below + above) / 2, high)


def judge(before: Band, after: Band) -> Verdict:
    """
    >>> judge(Band(9, 10, 11), Band(4, 5, 6)), judge(Band(9, 10, 11), Band(4, 5, 9))
    ('faster', 'within noise')
    """
    quick, slow = sorted([before, after], key=lambda band: band.median)
    if quick.high >= slow.low or slow.median <= quick.median * (1 + LEAST_CHANGE):
        return "within noise"
    return "faster" if quick is after else "slower"
