"""What `sweep` gives: a step's time against its size, for each of several placements."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from workbench._seam import reach
from workbench.errors import NotFoundError
from workbench.trace.span import Timing
from workbench.trace.units import format_ns


class Curve(NamedTuple):
    times_ns: tuple[float, ...]
    """Of a warm step, at each size."""
    timing: Timing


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
        theirs = self._times(next(iter(self.curves)) if baseline is None else baseline)
        ours = self._times(challenger)
        leads = [math.log(max(a, 1) / max(b, 1)) for a, b in zip(theirs, ours, strict=True)]
        if leads[-1] <= 0:
            return None
        for (large, ahead), (small, behind) in pairwise(
            [*zip(self.sizes, leads, strict=True)][::-1]
        ):
            if behind <= 0:
                return float(small * (large / small) ** (behind / (behind - ahead)))
        return self.sizes[0]

    def figure(self) -> Any:
        """Time against size, as a plotly Figure with logarithmic axes."""
        return reach("sweep_figure")(self)

    def _times(self, name: str) -> tuple[float, ...]:
        if name not in self.curves:
            raise NotFoundError(f"There is no curve {name!r}. There are: {', '.join(self.curves)}.")
        return self.curves[name].times_ns

    def _label(self, name: str) -> str:
        timing = self.curves[name].timing
        return name if timing in name else f"{name} ({timing})"

    def _verdicts(self) -> list[str]:
        first, *others = self.curves
        sentences = []
        for name in others:
            size = self.crossover(name)
            lost = self.crossover(first, name)
            if size is None and lost in (None, self.sizes[0]):
                outcome = f"does not beat {first} at size {self.sizes[-1]:,}"
            elif size is None:
                outcome = f"beats {first} only below a size of about {_roughly(lost)}"
            elif size == self.sizes[0]:
                outcome = f"beats {first} at every size"
            else:
                outcome = f"beats {first} from a size of about {_roughly(size)}"
            sentences.append(f"{self._label(name)} {outcome}.")
        return sentences

    def __repr__(self) -> str:
        columns = [["size", *(f"{size:,}" for size in self.sizes)]] + [
            [self._label(name), *map(format_ns, curve.times_ns)]
            for name, curve in self.curves.items()
        ]
        assumed = [f"- {line}" for line in self.assumptions]
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join([*map("  ".join, zip(*aligned, strict=True)), *self._verdicts(), *assumed])

    def _repr_mimebundle_(self, **_: object) -> Any:
        return reach("sweep_mimebundle")(self)


def _roughly(size: float | None) -> str:
    return f"{float(f'{size:.2g}'):,.12g}"
