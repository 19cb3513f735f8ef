"""Live bytes over time, from the buffers that a trace's spans name.

A buffer lives from the start of the first span that names it to the end of the last. Each step is
counted by itself, so steps that ran side by side are not added up.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from workbench._seam import reach
from workbench.graph.device_names import DeviceInfo
from workbench.trace.span import Buffer, Span
from workbench.trace.units import format_bytes

NOT_RECORDED = (
    "This trace does not say which buffers its ops used, so its memory is unknown. That needs the "
    "graph and its plan: run the graph with session.trace(...)."
)
_ROWS_SHOWN = 10


class StepMemory(NamedTuple):
    """One device's memory during one step."""

    device: DeviceInfo
    step: int
    peak_bytes: int
    peak_ns: int
    """When the peak is first reached, on the spans' clock."""
    during: str
    """The name of the span that reaches it. Empty if the step never goes above its start."""
    alive: tuple[Buffer, ...]
    """What makes up the peak, largest first. Each is named after the tensor that it then holds."""
    times_ns: tuple[int, ...]
    live_bytes: tuple[int, ...]
    """From each of `times_ns` until the next."""
    fed_bytes: int
    """The feeds that are read where they lie. They are the caller's, and are not counted."""

    def __repr__(self) -> str:
        rows = [f"  {size:>8}  {name}  ({role})" for name, size, role in _rows(self)]
        return "\n".join([_headline(self), *rows])


class Memory(Mapping[str, StepMemory]):
    """By device, the step with the highest peak. A short name such as "GPU:0" finds it too."""

    def __init__(self, steps: Iterable[StepMemory]) -> None:
        self.steps = tuple(steps)
        """Every device in every step."""
        self._highest: dict[str, StepMemory] = {}
        for usage in self.steps:
            if usage.peak_bytes >= self._highest.get(usage.device, usage).peak_bytes:
                self._highest[usage.device] = usage

    def __getitem__(self, device: str) -> StepMemory:
        by_short_name = {usage.device.short_name: usage for usage in self._highest.values()}
        if (usage := (by_short_name | self._highest).get(device)) is None:
            raise KeyError(f"No memory was held on {device!r}, only on {list(by_short_name)}.")
        return usage

    def __iter__(self) -> Iterator[str]:
        return iter(self._highest)

    def __len__(self) -> int:
        return len(self._highest)

    def figure(self) -> Any:
        """Live bytes against time, as a plotly Figure."""
        return reach("memory_figure")(self)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "No memory was held."

    def _repr_html_(self) -> str:
        parts = []
        for usage in self.values():
            rows = [("tensor", "size", "what it is"), *_rows(usage)]
            cells = [
                "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
                for row, tag in zip(rows, ["th", *["td"] * len(rows)], strict=False)
            ]
            table = "".join(f"<tr>{row}</tr>" for row in cells)
            parts.append(f"<p>{escape(_headline(usage))}</p><table>{table}</table>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts) or repr(self)}</div>'


def _headline(usage: StepMemory) -> str:
    text = f"{usage.device.label} peaks at {format_bytes(usage.peak_bytes)}"
    text += f", during {usage.during} in step {usage.step}." if usage.during else "."
    if usage.fed_bytes:
        text += f" It also reads {format_bytes(usage.fed_bytes)} of feeds, which are the caller's."
    return text


def _rows(usage: StepMemory) -> list[tuple[str, str, str]]:
    rows = [(b.name, format_bytes(b.nbytes), b.role) for b in usage.alive[:_ROWS_SHOWN]]
    if rest := usage.alive[_ROWS_SHOWN:]:
        rows.append((f"{len(rest):,} more", format_bytes(sum(b.nbytes for b in rest)), "smaller"))
    return rows


def memory_of(spans: Iterable[Span], devices: Sequence[DeviceInfo]) -> Memory:
    """`spans` are sorted by start. The result is empty if none names a buffer.

    >>> a, b = Buffer(0, "/device:CPU:0", "a", 80), Buffer(1, "/device:CPU:0", "b", 16)
    >>> make = Span("a", "op", a.device, "ops", 0, 0, 5, buffers=(a,))
    >>> memory_of([make, make._replace(name="b", start_ns=5, buffers=(a, b))], [])
    CPU:0 peaks at 96 B, during b in step 0.
          80 B  a  (tensor)
          16 B  b  (tensor)
    """
    steps: defaultdict[int, list[Span]] = defaultdict(list)
    for span in spans:
        steps[span.step].append(span)
    known = {str(device): device for device in devices}
    found = []
    for step, members in sorted(steps.items()):
        uses: defaultdict[str, defaultdict[int, list[tuple[Span, Buffer]]]]
        uses = defaultdict(lambda: defaultdict(list))
        for span in members:
            for buffer in span.buffers:
                uses[buffer.device][buffer.id].append((span, buffer))
        extent = members[0].start_ns, max(s.start_ns + s.duration_ns for s in members)
        for name in sorted(uses):
            device = known.get(name) or DeviceInfo(name)
            found.append(_step_memory(device, step, extent, uses[name].values()))
    return Memory(found)


def _step_memory(
    device: DeviceInfo,
    step: int,
    extent: tuple[int, int],
    buffers: Iterable[Sequence[tuple[Span, Buffer]]],
) -> StepMemory:
    # At one moment, what is dropped and what is made are one change: no peak lies between them.
    changes = defaultdict(int, dict.fromkeys(extent, 0))
    lives, fed = [], 0
    for uses in buffers:
        first, buffer = uses[0]
        if buffer.role == "feed":
            fed += buffer.nbytes
            continue
        born = extent[0] if buffer.from_start else first.start_ns
        changes[born] += buffer.nbytes
        dropped = None
        if not buffer.to_end:
            dropped = max(born + 1, *[span.start_ns + span.duration_ns for span, _ in uses])
            changes[dropped] -= buffer.nbytes
        lives.append((born, dropped, uses))

    times, levels, level = list[int](), list[int](), 0
    for time, change in sorted(changes.items()):
        level += change
        if change or time in extent:
            times.append(time)
            levels.append(level)
    peak = times[levels.index(max(levels))]
    alive, during = [], ""
    for born, dropped, uses in lives:
        if born <= peak and (dropped is None or peak < dropped):
            first, buffer = uses[0]
            alive.append(next((b for s, b in reversed(uses) if s.start_ns <= peak), buffer))
            if born == peak and not buffer.from_start:
                during = first.name.removesuffix(":0")
    alive.sort(key=lambda buffer: -buffer.nbytes)
    return StepMemory(
        device, step, max(levels), peak, during, tuple(alive), tuple(times), tuple(levels), fed
    )
