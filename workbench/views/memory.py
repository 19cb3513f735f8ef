"""A trace's memory as a part of its timeline's document, and as a plotly figure."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from workbench.analysis.memory import Memory, StepMemory, memory_of
from workbench.trace.trace import Trace
from workbench.views.documents import colour_of, short_name
from workbench.views.documents.traces import MemoryCurve, MemoryRecord, Peak
from workbench.views.plots import plain_figure, plain_layout, plain_text

MAX_SPANS = 100_000  # a longer trace has curves for its last steps only
MAX_POINTS = 4000
MAX_TENSORS = 50


def memory_record(trace: Trace, origin: int) -> MemoryRecord:
    """Steps mostly peak alike, so each peak is described once and the curves point to it."""
    if len(spans := trace.spans) > MAX_SPANS:
        first = min(spans[-MAX_SPANS].step + 1, spans[-1].step)
        steps = memory_of((span for span in spans if span.step >= first), trace.devices).steps
    else:
        steps = trace.memory().steps if trace.peak_bytes else ()
    peaks: dict[object, tuple[int, StepMemory]] = {}
    curves: list[MemoryCurve] = []
    for usage in steps:
        key = usage.during, usage.alive, usage.fed_bytes
        times, levels = _thinned(usage.times_ns, usage.live_bytes)
        curves.append(
            {
                "device": short_name(usage.device),
                "step": usage.step,
                "times": [time - origin for time in times],
                "bytes": levels,
                "peakTime": usage.peak_ns - origin,
                "peak": peaks.setdefault(key, (len(peaks), usage))[0],
            }
        )
    return {"curves": curves, "peaks": [_peak(usage) for _, usage in peaks.values()]}


def _peak(usage: StepMemory) -> Peak:
    roles = Counter[str]()
    for buffer in usage.alive:
        roles[buffer.role] += buffer.nbytes
    return {
        "nbytes": usage.peak_bytes,
        "during": usage.during,
        "fed": usage.fed_bytes,
        "count": len(usage.alive),
        "roles": [{"role": role, "nbytes": nbytes} for role, nbytes in roles.items()],
        "tensors": [
            {"name": b.name, "nbytes": b.nbytes, "role": b.role, "nodes": list(b.nodes)}
            for b in usage.alive[:MAX_TENSORS]
        ],
    }


def _thinned(times: Sequence[int], levels: Sequence[int]) -> tuple[list[int], list[int]]:
    """Each run of neighbouring points becomes its highest level, so that no peak is lost."""
    run = math.ceil(len(times) / MAX_POINTS)
    if run == 1:
        return list(times), list(levels)
    starts = range(0, len(times) - 1, run)
    highest = [max(levels[start : start + run]) for start in starts]
    return [*(times[start] for start in starts), times[-1]], [*highest, levels[-1]]


def memory_figure(memory: Memory) -> Any:
    origin = min((usage.times_ns[0] for usage in memory.steps), default=0)
    data = []
    for device, highest in memory.items():
        x, y = list[float | None](), list[int | None]()
        for usage in (usage for usage in memory.steps if usage.device == device):
            times, levels = _thinned(usage.times_ns, usage.live_bytes)
            x += [*((time - origin) / 1e6 for time in times), None]
            y += [*levels, None]
        line = {"shape": "hv", "color": colour_of(highest.device)}
        name = plain_text(highest.device.label)
        data.append({"x": x, "y": y, "mode": "lines", "line": line, "name": name})
    layout = plain_layout(300, "time (ms)", "live bytes", rangemode="tozero")
    layout["yaxis"] |= {"tickformat": "~s", "ticksuffix": "B"}
    return plain_figure({"data": data, "layout": layout | {"hovermode": "x"}})
