"""Live bytes over time, from the buffers that a trace's spans name.

A buffer lives from the start of the first span that names it to the end of the last. A step's curve
includes what the steps beside it held at the time.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from workbench.analysis.spans import by_step
from workbench.base.tables import html_table
from workbench.base.units import format_bytes
from workbench.ir.device_names import DeviceInfo
from workbench.trace.span import Buffer, Span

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
        from workbench.views.memory import memory_figure

        return memory_figure(self)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "No memory was held."

    def _repr_html_(self) -> str:
        parts = []
        for usage in self.values():
            table = html_table([("tensor", "size", "what it is"), *_rows(usage)])
            parts.append(f"<p>{escape(_headline(usage))}</p>{table}")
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
    steps = by_step(span for span in spans if span.kind != "plan")  # planning is not counted
    held = [_held_in(step, members) for step, members in sorted(steps.items())]
    known, beside = {str(device): device for device in devices}, _side_by_side(held)
    return Memory(
        _step_memory(known.get(name) or DeviceInfo(name), own, beside[own.step])
        for own in held
        for name in sorted(own.lives)
    )


class _Life(NamedTuple):
    """When one buffer is live."""

    born: int
    dropped: int | None
    """None if it outlasts the step."""
    uses: Sequence[tuple[Span, Buffer]]

    @property
    def buffer(self) -> Buffer:
        return self.uses[0][1]


class _Held(NamedTuple):
    """One step's buffers."""

    step: int
    start: int
    end: int
    lives: Mapping[str, list[_Life]]
    """By device."""


def _held_in(step: int, spans: Sequence[Span]) -> _Held:
    start, end = spans[0].start_ns, max(s.start_ns + s.duration_ns for s in spans)
    uses_of: defaultdict[tuple[str, int], list[tuple[Span, Buffer]]] = defaultdict(list)
    for span in spans:
        for buffer in span.buffers:
            uses_of[buffer.device, buffer.id].append((span, buffer))
    lives = defaultdict(list)
    for (device, _), uses in uses_of.items():
        first, buffer = uses[0]
        born = start if buffer.from_start else first.start_ns
        ends = (span.start_ns + span.duration_ns for span, _ in uses)
        lives[device].append(_Life(born, None if buffer.to_end else max(born + 1, *ends), uses))
    return _Held(step, start, end, dict(lives))


def _side_by_side(steps: Iterable[_Held]) -> Mapping[int, list[_Held]]:
    """For each step, the others that ran during some of it."""
    beside, running = defaultdict(list), list[_Held]()
    for step in sorted(steps, key=lambda step: step.start):
        running = [other for other in running if other.end > step.start]
        for other in running:
            beside[step.step].append(other)
            beside[other.step].append(step)
        running.append(step)
    return beside


def _of_others(device: str, own: _Held, others: Iterable[_Held]) -> Iterator[_Life]:
    """What they held during `own`. Steps share the constants and variables that a session keeps."""
    counted = {_kept_as(life.buffer) for life in own.lives[device]}
    for other in others:
        for life in other.lives.get(device, ()):
            born, dropped = max(life.born, own.start), life.dropped or other.end
            if (kept := _kept_as(life.buffer)) is not None:
                if kept not in counted:
                    counted.add(kept)
                    yield life._replace(born=own.start, dropped=None)
            elif life.buffer.role != "feed" and born < min(dropped, own.end):
                yield life._replace(born=born, dropped=dropped if dropped < own.end else None)


def _kept_as(buffer: Buffer) -> tuple[str, int] | None:
    is_kept = buffer.from_start and buffer.role in ("constant", "variable")
    return (buffer.name, buffer.nbytes) if is_kept else None


def _step_memory(device: DeviceInfo, own: _Held, others: Iterable[_Held]) -> StepMemory:
    fed = sum(life.buffer.nbytes for life in own.lives[device] if life.buffer.role == "feed")
    lives = [life for life in own.lives[device] if life.buffer.role != "feed"]
    lives += _of_others(device, own, others)
    # At one moment, what is dropped and what is made are one change: no peak lies between them.
    extent = own.start, own.end
    changes = defaultdict(int, dict.fromkeys(extent, 0))
    for life in lives:
        changes[life.born] += life.buffer.nbytes
        if life.dropped is not None:
            changes[life.dropped] -= life.buffer.nbytes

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
        device, own.step, max(levels), peak, during, tuple(alive), tuple(times), tuple(levels), fed
    )
