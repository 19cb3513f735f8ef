"""What `sweep` gives: a step's time against its size, for each of several placements."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.analysis.comparison import LEAST_CHANGE
from workbench.base.units import format_ns
from workbench.errors import NotFoundError
from workbench.trace.span import Timing

_MAX_RANGES = 2  # that a sentence spells out


class Curve(NamedTuple):
    times_ns: tuple[float, ...]
    """Of a warm step, at each size."""
    timing: Timing


class _Range(NamedTuple):
    """Of sizes. None stands for that end of the sweep."""

    start: float | None
    end: float | None


@dataclass(frozen=True, repr=False)
class Sweep:
    """As a cell's value it shows its plot."""

    sizes: tuple[float, ...]
    curves: dict[str, Curve]
    assumptions: tuple[str, ...] = ()
    """Those of the predicted curves."""

    def crossover(self, challenger: str, baseline: str | None = None) -> float | None:
        """The size from which `challenger` stays quicker than `baseline`, by default the first.

        It is None if that is slower at the last size. Between sizes, times follow a power law.

        >>> cpu, gpu = Curve((1, 100), "measured"), Curve((10, 10), "predicted")
        >>> round(Sweep((10, 1000), {"CPU": cpu, "GPU": gpu}).crossover("GPU"))
        100
        """
        wins = self._wins(challenger, next(iter(self.curves)) if baseline is None else baseline)
        if not wins or wins[-1].end is not None:
            return None
        return self.sizes[0] if wins[-1].start is None else wins[-1].start

    def figure(self) -> Any:
        """Time against size, as a plotly Figure with logarithmic axes."""
        from workbench.views.sweep import sweep_figure

        return sweep_figure(self)

    def _times(self, name: str) -> tuple[float, ...]:
        if name not in self.curves:
            raise NotFoundError(f"There is no curve {name!r}. There are: {', '.join(self.curves)}.")
        return self.curves[name].times_ns

    def _leads(self, challenger: str, baseline: str) -> list[float]:
        """At each size, the logarithm of how many times as fast the challenger is."""
        pairs = zip(self._times(baseline), self._times(challenger), strict=True)
        return [math.log(max(theirs, 1) / max(ours, 1)) for theirs, ours in pairs]

    def _wins(self, challenger: str, baseline: str) -> list[_Range]:
        """Where the challenger's curve lies under the baseline's, on logarithmic axes."""
        leads = self._leads(challenger, baseline)
        wins = [_Range(None, None)] * (leads[0] > 0)
        for (small, before), (large, after) in pairwise(zip(self.sizes, leads, strict=True)):
            if (before > 0) != (after > 0):
                crossing = float(small * (large / small) ** (before / (before - after)))
                wins.append(
                    _Range(crossing, None) if after > 0 else wins.pop()._replace(end=crossing)
                )
        return wins

    def _outcome(self, name: str, first: str) -> str:
        leads, wins = self._leads(name, first), self._wins(name, first)
        if max(map(abs, leads)) <= math.log1p(LEAST_CHANGE):
            return f"is within {LEAST_CHANGE:.0%} of {first} at every size"
        if not wins:
            return f"does not beat {first} at any of these sizes"
        if len(wins) > _MAX_RANGES:
            count = sum(lead > 0 for lead in leads)
            return f"beats {first} on and off, at {count} of {len(leads)} sizes"
        only = "only " * (wins[-1].end is not None)
        return f"beats {first} {only}{', and '.join(map(self._in_words, wins))}"

    def _in_words(self, win: _Range) -> str:
        start, end = (size and self._roughly(size) for size in win)
        if start and end:
            return f"between sizes of about {start} and {end}"
        if end:
            return f"below a size of about {end}"
        return f"from a size of about {start}" if start else "at every size"

    def _roughly(self, size: float) -> str:
        """Two digits, or more where rounding would pass one of the plot's points."""
        for digits in range(2, 13):
            rounded = float(f"{size:.{digits}g}")
            low, high = sorted([size, rounded])
            if math.isclose(low, high) or not any(low <= point <= high for point in self.sizes):
                break
        return f"{rounded:,.12g}"

    def __repr__(self) -> str:
        columns = [["size", *(f"{size:,}" for size in self.sizes)]] + [
            [curve_label(self, name), *map(format_ns, curve.times_ns)]
            for name, curve in self.curves.items()
        ]
        assumed = [f"- {line}" for line in self.assumptions]
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        table = map("  ".join, zip(*aligned, strict=True))
        return "\n".join([*table, *verdicts_of(self), *assumed])

    def _repr_mimebundle_(self, **_: object) -> Any:
        from workbench.views.sweep import sweep_mimebundle

        return sweep_mimebundle(self)


def curve_label(sweep: Sweep, name: str) -> str:
    timing = sweep.curves[name].timing
    return name if timing in name else f"{name} ({timing})"


def verdicts_of(sweep: Sweep) -> list[str]:
    """A sentence for each curve but the first, on where it beats the first."""
    first, *others = sweep.curves
    return [f"{curve_label(sweep, name)} {sweep._outcome(name, first)}." for name in others]
