"""Another program's Chrome trace as spans: a process becomes a device, and a thread a lane.

The format leaves open what a slice means. TensorFlow's and PyTorch's conventions are known here,
and any other slice is an op.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from workbench.errors import InvalidArgumentError
from workbench.formats.traces.events import Events, Slice, byte_count, text
from workbench.formats.traces.tensorflow import NodeRun, copy_direction, side_by_side, spans_of
from workbench.trace.devices import ForeignDevice
from workbench.trace.span import Span
from workbench.trace.trace import Trace

_KINDS = {
    "memcpy": "copy",
    "gpu_memcpy": "copy",
    "cuda_sync": "wait",
    "user_annotation": "annotation",
    "gpu_user_annotation": "annotation",
    "trace": "annotation",
}
_DRIVER_CALLS = ("runtime", "cuda_runtime", "cuda_driver")
_PROCESSOR = re.compile(r"(?:/(?:device|host):)?(CPU|GPU)(?:[ :](\d{1,9}))?(?: \(pid \d+\))?")


def foreign_trace(raw_events: Iterable[Any]) -> Trace:
    events = Events(raw_events)
    if not events.slices:
        raise InvalidArgumentError(
            "No event in it takes time, so there is nothing to draw. Check that the profiler was "
            "running while the work was done."
        )
    runs, others = [], []
    for piece in events.slices:
        process = events.process_names.get(piece.pid, "")
        if piece.category == "Op" and process.endswith(" Compute"):  # TensorFlow's timeline
            runs.append(_node_run(piece, process.removesuffix(" Compute")))
        else:
            others.append(piece)
    return Trace([*spans_of(runs), *_spans(others, events)])


def _node_run(piece: Slice, place: str) -> NodeRun:
    args = piece.args
    inputs = [text(args[key]) for i in range(len(args)) if (key := f"input{i}") in args]
    name, op = text(args.get("name", piece.name)), text(args.get("op", piece.name))
    return NodeRun(place, name, op, ", ".join(inputs), piece.start_ns, piece.duration_ns)


def _spans(slices: list[Slice], events: Events) -> Iterator[Span]:
    devices = _devices(dict.fromkeys(piece.pid for piece in slices), events)
    lanes = _lanes({(piece.pid, piece.tid) for piece in slices}, events)
    asynchronous = []
    for piece in slices:
        kind = _kind(piece)
        # A wait for a stream is reported on it, but is no part of the kernels that it overlaps.
        aside = ", waits" if piece.category.lower() == "cuda_sync" else ""
        span = Span(
            piece.name or "(no name)",
            kind,
            devices[piece.pid],
            lanes[piece.pid, piece.tid] + aside,
            start_ns=piece.start_ns,
            duration_ns=piece.duration_ns,
            nbytes=byte_count(piece.args.get("bytes")),
            detail="" if piece.finished else f"{piece.name} (still running when the trace ended)",
            direction=copy_direction(piece.name) if kind == "copy" else "",
        )
        if piece.tid is None:
            asynchronous.append(span)
        else:
            yield span
    yield from side_by_side(asynchronous)


def _kind(piece: Slice) -> str:
    category = piece.category.lower()
    if category in _DRIVER_CALLS:
        return "wait" if "Synchronize" in piece.name else "launch"
    if piece.name.startswith("ProfilerStep#"):
        return "annotation"
    return _KINDS.get(category, "op")


def _devices(pids: Iterable[str], events: Events) -> dict[str, ForeignDevice]:
    """A process that says which processor it is gets a device's name, unless others say so too."""
    found = {}
    for index, pid in enumerate(pids):
        name = events.process_names.get(pid) or _numbered("process", pid)
        said = _PROCESSOR.fullmatch(events.process_labels.get(pid, "")) or _PROCESSOR.fullmatch(
            name
        )
        if said:
            kind, number = said[1], int(said[2] or 0)
            found[pid] = ForeignDevice(f"/device:{kind}:{number}", f"{kind}:{number}", kind, number)
        else:
            found[pid] = ForeignDevice(name, number=index)
    uses = Counter(found.values())
    for pid, device in found.items():
        if uses[device] > 1:
            found[pid] = ForeignDevice(
                f"{device.label} (pid {pid})", "", device.type, device.number
            )
    return found


def _lanes(threads: set[tuple[str, str | None]], events: Events) -> dict[Any, str]:
    """Each thread's lane. Threads of one name stay apart, or their slices would seem to nest."""
    names = {
        (pid, tid): "async"
        if tid is None
        else events.thread_names.get((pid, tid), "").strip() or _numbered("thread", tid)
        for pid, tid in threads
    }
    uses = Counter((pid, name) for (pid, _), name in names.items())
    return {
        (pid, tid): name if uses[pid, name] == 1 else f"{name} ({tid})"
        for (pid, tid), name in names.items()
    }


def _numbered(noun: str, identifier: str) -> str:
    return f"{noun} {identifier}".strip() if re.fullmatch(r"-?\d*", identifier) else identifier
