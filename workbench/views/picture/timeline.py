"""How a trace looks in a picture: its typical step, in the styles of `styles/timeline.css`."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from workbench.base.units import format_bytes, format_ns
from workbench.views.documents.traces import Activity, TimelineDocument, TimelineStep
from workbench.views.picture import svg
from workbench.views.picture.svg import INK, MUTED, PAPER, Panel, mix, number, rect, tag, text
from workbench.views.timeline import Bar, activity_of, bar_of, lane_devices, merged

_MAX_LANES = 12
_MAX_ROWS = 24
_MAX_ARROWS = 40
_ROW, _PADDING, _TOP = 18, 4, 42
_LETTER = 6.4
_NOTE_LETTERS = 135
_KINDS = "op plan compile launch copy network wait feed fetch annotation"  # in the legend's order
_CAVEATS = {
    "emulated": "Emulated: the GPU's times are the host's, and say nothing of a real one.",
    "predicted": "Predicted: these times come from a model, and were not measured.",
}


def timeline_panel(timeline: TimelineDocument) -> Panel:
    if not timeline["steps"]:
        return svg.remark("This trace has no spans.")
    step, spans = timeline["steps"][timeline.get("typical", -1)], timeline["spans"]
    chosen = [span for span, within in enumerate(spans["step"]) if within == step["step"]]
    activities = [timeline["activities"][spans["activity"][span]] for span in chosen]
    bars = defaultdict(list)  # by lane and row
    for span, activity in zip(chosen, activities, strict=True):
        bars[activity["lane"], spans["row"][span]].append(bar_of(timeline, span))
    rows = _rows_shown(bars)
    shown = {(lane, row): each for (lane, row), each in bars.items() if row < rows.get(lane, 0)}
    heights = [count * _ROW + 2 * _PADDING for count in rows.values()]
    *lane_tops, bottom = accumulate(heights, initial=_TOP)
    tops = dict(zip(rows, lane_tops, strict=True))
    names, left = _lane_names(timeline, tops, heights)
    length = max(step["end"] - step["start"], 1)
    scale = (svg.WIDTH - left) / length

    marks = [rect(left, _TOP, svg.WIDTH - left, bottom - _TOP, fill=mix(INK, 0.035)), names]
    for time in svg.ticks(length, min(7, length)):
        x = left + time * scale
        anchor = "end" if x > svg.WIDTH - 24 else "middle"
        label = format_ns(time) if time else "0"
        marks.append(tag("path", d=f"M{number(x)} {_TOP}V{bottom + 4}", stroke=svg.LINE))
        marks.append(text(label, x, bottom + 16, font_size=11, fill=MUTED, text_anchor=anchor))
    marks.append(svg.moved(_drawn(timeline, shown, tops, step["start"], scale), left, 0))

    timings = sorted({activity["timing"] for activity in activities})
    heading = _heading(timeline["steps"], step, timings)
    present = {activity["kind"] for activity in activities}
    kinds = [kind for kind in dict.fromkeys(_KINDS.split() + sorted(present)) if kind in present]
    colour = timeline["devices"][0]["colour"]
    legend, _ = svg.legend(((svg.shortened(k, 12), _looks(k, colour)) for k in kinds[:8]), 31)
    marks += [text(heading, 0, 10, font_weight=600), legend]

    notes = [_CAVEATS[timing] for timing in timings if timing in _CAVEATS]
    if hidden := len(chosen) - sum(map(len, shown.values())):
        notes.append(f"Left out: {svg.count(hidden, 'span')} in further lanes and deeper rows.")
    notes += textwrap.wrap(" ".join(timeline.get("assumptions", ())), _NOTE_LETTERS, max_lines=12)
    for line, note in enumerate(notes):
        marks.append(text(note, 0, bottom + 36 + 16 * line, font_size=11, fill=MUTED))
    height = bottom + 20 + 17 * len(notes)
    return Panel("".join(marks), svg.WIDTH, height, f"A timeline. {heading}.")


def _heading(steps: Sequence[TimelineStep], step: TimelineStep, timings: Sequence[str]) -> str:
    which = f"Step {step['step']}" if len(steps) > 1 or step["cold"] else "The trace"
    warm = sum(not other["cold"] for other in steps)
    if step["cold"]:
        which += ", a cold first run"
    elif warm > 2:
        which += f", the median of {warm:,} warm steps"
    unmeasured = " and ".join(timing for timing in timings if timing != "measured")
    label = f"partly {unmeasured}" if unmeasured and "measured" in timings else unmeasured
    return f"{which}: {format_ns(step['end'] - step['start'])} ({label or 'measured'})"


def _rows_shown(bars: dict[tuple[int, int], list[Bar]]) -> dict[int, int]:
    """The lanes with the most spans, in their own order, and how many rows each is given."""
    counts: Counter[int] = Counter()
    needed: Counter[int] = Counter()
    for (lane, row), in_row in bars.items():
        counts[lane] += len(in_row)
        needed[lane] = max(needed[lane], row + 1)
    lanes = sorted(lane for lane, _ in counts.most_common(_MAX_LANES))
    deepest = _MAX_ROWS
    while sum(min(needed[lane], deepest) for lane in lanes) > _MAX_ROWS:
        deepest -= 1
    return {lane: min(needed[lane], deepest) for lane in lanes}


def _lane_names(
    timeline: TimelineDocument, tops: dict[int, int], heights: list[int]
) -> tuple[str, float]:
    """Their markup, and their width."""
    devices = [device for lane, device in enumerate(lane_devices(timeline)) if lane in tops]
    owners = [
        svg.shortened(device["label"], 24) if at == 0 or device is not devices[at - 1] else ""
        for at, device in enumerate(devices)
    ]
    labels = [svg.shortened(timeline["lanes"][lane]["label"], 22) for lane in tops]
    width = 30 + max(
        svg.width_of(owner, 12, bold=True) + svg.width_of(label, 11)
        for owner, label in zip(owners, labels, strict=True)
    )
    marks = []
    for at, top in enumerate(tops.values()):
        if at and devices[at].get("task") != devices[at - 1].get("task"):
            marks.append(tag("path", d=f"M0 {top}H{svg.WIDTH}", stroke=svg.GREY))
        marks += [
            rect(0, top, 3, heights[at], fill=devices[at]["colour"]),
            text(owners[at], 10, top + 17, font_weight=600),
            text(labels[at], width - 8, top + 17, font_size=11, fill=MUTED, text_anchor="end"),
        ]
    return "".join(marks), width


def _drawn(
    timeline: TimelineDocument,
    bars: dict[tuple[int, int], list[Bar]],
    tops: dict[int, int],
    origin: int,
    scale: float,
) -> Iterator[str]:
    """`bars` are by lane and row. All those of one kind and colour become one path."""
    devices, durations = lane_devices(timeline), timeline["spans"]["duration"]
    paths, captions, arrows = defaultdict(list), [], []
    for (lane, row), in_row in bars.items():
        y, colour = tops[lane] + _PADDING + row * _ROW, devices[lane]["colour"]
        for bar in merged(in_row, 1 / scale):
            activity = activity_of(timeline, max(bar.spans, key=durations.__getitem__))
            left, width = (bar.start - origin) * scale, max((bar.end - bar.start) * scale, 1)
            x = number(left)
            paths[activity["kind"], colour].append(f"M{x} {y}h{number(width)}v{_ROW - 2}H{x}z")
            if (sender := activity.get("sender")) in tops:
                arrows.append(_arrow(left, tops[sender] + _PADDING, y))
            caption = _caption(activity, int((width - 6) / _LETTER))
            captions.append(text(caption, left + width / 2, y + 12))
    if 0 < len(arrows) <= _MAX_ARROWS:
        yield tag("path", d="".join(arrows), stroke=svg.NETWORK, fill=svg.NETWORK)
    for (kind, colour), parts in paths.items():
        yield tag("path", d="".join(parts), stroke_width=0.7, **_looks(kind, colour))
    yield tag("g", *captions, font_size=11, text_anchor="middle")


def _arrow(x: float, sender: int, receiver: int) -> str:
    """From the row whose top is `sender` to that whose top is `receiver`."""
    down = sender < receiver
    tail, tip = (sender + _ROW - 2, receiver) if down else (sender, receiver + _ROW - 2)
    return f"M{number(x)} {tail}V{tip}" + svg.arrowhead(complex(x, tip), 1j if down else -1j)


def _caption(activity: Activity, letters: int) -> str:
    """The longest that fits, or else a part of the name: a node's end, or a kernel's start."""
    kind, name, ours = activity["kind"], activity["name"], bool(activity["nodes"])
    if kind == "op":
        choices = [activity["detail"], name]
    elif not ours:
        choices = [name]  # another program's names say what they do
    else:
        verb = {"wait": "wait for", "network": "receive"}.get(kind, kind)
        choices = [f"{verb} {name}", kind]
        if kind in ("copy", "network") and activity["nbytes"] is not None:
            size = format_bytes(activity["nbytes"])
            shorter = [f"{name} · {size}", size] if kind == "network" else choices
            choices = [f"{verb} {name} · {size}", *shorter]
    part = svg.shortened(name, letters, "end" if ours else "start") if letters >= 8 else ""
    return next((choice for choice in choices if len(choice) <= letters), part)


def _looks(kind: str, colour: str) -> dict[str, str]:
    """Ops are solid in their device's colour. Every other kind differs by more than its hue."""
    if kind == "wait":
        return {"fill": "none", "stroke": MUTED, "stroke_dasharray": "3 2"}
    stroke, share = {
        "op": (colour, 0.72),
        "copy": (svg.COPY, 0.65),
        "network": (svg.NETWORK, 0.22),
        "compile": (svg.COMPILED, 0.38),
        "plan": (svg.COMPILED, 0.12),
        "feed": (MUTED, 0),
        "fetch": (MUTED, 0.33),
        "annotation": (MUTED, 0.14),
    }.get(kind, (colour, 0.22))
    return {"fill": mix(stroke, share, PAPER), "stroke": stroke}
