"""Our traces as Chrome trace JSON: a process per device, a thread per lane, an event per span.

What the format has no place for goes where other viewers pass it over: in each event's args, and
in a top-level "workbench" object. The graph is there too, as a binary GraphDef in base64.
"""

import base64
import copy
import gzip
import json
import os
from typing import Any, get_args

from google.protobuf.message import DecodeError

from workbench.base.checks import warn_the_caller
from workbench.base.files import as_path, write_atomically
from workbench.errors import InvalidArgumentError, UnimplementedError, WorkbenchError
from workbench.formats.graphdef.reader import from_graph_def
from workbench.formats.graphdef.writer import to_graph_def
from workbench.formats.protobuf import check_records
from workbench.formats.traces.events import Events, Slice, text
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, is_only_task
from workbench.ir.node import Node
from workbench.trace.devices import AbsentDevice, ForeignDevice
from workbench.trace.span import Buffer, Span, Timing
from workbench.trace.trace import Context, Trace

VERSION = 1
"""Of our own fields: the top-level "workbench" object, and the events' args."""
MAX_CONSTANT_BYTES = 4_000_000
"""For all of a graph's constants together, so that a model's weights do not swamp its trace."""

_ARGS = {
    "step": int,
    "cold": bool,
    "timing": str,
    "nbytes": int,
    "nodes": list,
    "op": str,
    "detail": str,
    "direction": str,
}
"""The fields of a span that travel as args, and their types in JSON."""
_BUFFER = dict(zip(Buffer._fields, (int, str, str, int, str, list, bool, bool), strict=True))
_TIMINGS = get_args(Timing)


def chrome_trace(trace: Trace) -> dict[str, Any]:
    origin = trace.spans[0].start_ns if trace.spans else 0
    pids = {device.name: pid for pid, device in enumerate(trace.devices, 1)}
    lanes = sorted({(span.device, span.lane) for span in trace.spans})
    tids = {lane: tid for tid, lane in enumerate(lanes, 1)}
    buffers: dict[Buffer, int] = {}  # steps repeat theirs, so each is written once
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": pids[device], "args": {"name": device.label}}
        for device in trace.devices
    ]
    events += [
        {"ph": "M", "name": "thread_name", "pid": pids[device], "tid": tid, "args": {"name": lane}}
        for (device, lane), tid in tids.items()
    ]
    events += [
        {
            "ph": "X",
            "name": span.name,
            "cat": span.kind,
            "pid": pids[span.device],
            "tid": tids[span.device, span.lane],
            "ts": (span.start_ns - origin) / 1000,
            "dur": span.duration_ns / 1000,
            "args": {field: getattr(span, field) for field in _ARGS}
            | {"buffers": [buffers.setdefault(b, len(buffers)) for b in span.buffers]},
        }
        for span in trace.spans
    ]
    ours = {
        "version": VERSION,
        "origin_ns": origin,
        "devices": [{"pid": pids[device]} | _describe(device) for device in trace.devices],
        "buffers": [buffer._asdict() for buffer in buffers],
        "graph": None if trace.graph is None else _embed_graph(trace.graph),
    }
    if trace.context.assumptions:
        ours["assumptions"] = list(trace.context.assumptions)
    if trace.context.fed_shapes:
        ours["fed_shapes"] = {
            tensor: list(shape) for tensor, shape in trace.context.fed_shapes.items()
        }
    return {"traceEvents": events, "displayTimeUnit": "ns", "workbench": ours}


def save_chrome_trace(trace: Trace, path: str | os.PathLike[str]) -> None:
    content = json.dumps(chrome_trace(trace), separators=(",", ":")).encode()
    compress = as_path(path).name.lower().endswith(".gz")
    write_atomically(path, gzip.compress(content, 6) if compress else content)


def own_trace(raw_events: list[Any], ours: Any) -> Trace:
    """The trace that `chrome_trace` wrote these two parts of a file from."""
    try:
        if _typed(ours["version"], int) > VERSION:
            raise UnimplementedError(
                f"Its format has version {ours['version']}, and this release reads up to "
                f"{VERSION}. Upgrade dataflow-workbench."
            )
        events, origin = Events(raw_events), _typed(ours["origin_ns"], int)
        devices = {str(entry["pid"]): _device(entry) for entry in ours["devices"]}
        buffers = dict(enumerate(map(_buffer, ours.get("buffers", ()))))
        assumptions = tuple(_typed(line, str) for line in _typed(ours.get("assumptions", []), list))
        fed = {t: _shape(sizes) for t, sizes in _typed(ours.get("fed_shapes", {}), dict).items()}
        lanes = events.thread_names
        spans = [
            _span(piece, devices[piece.pid], lanes[piece.pid, piece.tid], origin, buffers)
            for piece in events.slices
        ]
    except (KeyError, TypeError) as error:
        raise InvalidArgumentError(
            f"The workbench's own fields in it are missing or damaged ({error}). Without its "
            '"workbench" entry, it opens as a plain Chrome trace.'
        ) from None
    graph = None if ours.get("graph") is None else _embedded_graph(ours["graph"])
    context = Context(assumptions=assumptions, fed_shapes=fed)
    return Trace(spans, devices.values(), graph=graph, context=context)


def _describe(device: DeviceInfo) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": device.name, "emulated": device.emulated}
    if is_only_task(device):
        entry["only_task"] = True
    if isinstance(device, AbsentDevice):
        entry["predicted"] = device.model
    if isinstance(device, ForeignDevice):
        entry |= {"label": device.label, "type": device.type, "number": device.number}
    return entry


def _device(entry: Any) -> DeviceInfo:
    name = _typed(entry["name"], str)
    if "predicted" in entry:
        return AbsentDevice(name, _typed(entry["predicted"], str))
    if "label" not in entry:
        only_task = _typed(entry.get("only_task", False), bool)
        return DeviceInfo(name, _typed(entry["emulated"], bool), only_task)
    label, kind = _typed(entry["label"], str), _typed(entry["type"], str)
    return ForeignDevice(name, label, kind, _typed(entry["number"], int))


def _buffer(entry: Any) -> Buffer:
    fields = {field: _typed(entry[field], kind) for field, kind in _BUFFER.items()}
    if fields["nbytes"] < 0:
        raise TypeError("a buffer has a negative size")
    fields["nodes"] = tuple(_typed(name, str) for name in fields["nodes"])
    return Buffer(**fields)


def _shape(entry: Any) -> tuple[int, ...]:
    if any(_typed(size, int) < 0 for size in _typed(entry, list)):
        raise TypeError("a feed has a negative size")
    return tuple(entry)


def _span(
    piece: Slice, device: DeviceInfo, lane: str, origin: int, buffers: dict[int, Buffer]
) -> Span:
    args = {field: _typed(piece.args[field], kind) for field, kind in _ARGS.items()}
    args["nodes"] = tuple(_typed(name, str) for name in args["nodes"])
    args["buffers"] = tuple(buffers[index] for index in piece.args.get("buffers", ()))
    if args["timing"] not in _TIMINGS:
        raise TypeError(f"no timing is called {args['timing'][:40]!r}")
    args["start_ns"], args["duration_ns"] = origin + piece.start_ns, piece.duration_ns
    return Span(piece.name, piece.category, device, lane, **args)


def _typed(value: Any, kind: Any) -> Any:
    if type(value) is not kind or (kind is int and abs(value) >= 2**62):
        raise TypeError(f"{str(value)[:40]!r} stands in place of a value of type {kind.__name__}")
    return text(value) if kind is str else value


def _embed_graph(graph: Graph) -> str | None:
    """The graph as text. None, with a warning, if it cannot be saved: the spans still can."""
    try:
        content = to_graph_def(_lightened(graph)).SerializeToString(deterministic=True)
    except WorkbenchError as error:
        warn_the_caller(UserWarning, f"The trace is saved without its graph. {error}")
        return None
    return base64.b64encode(content).decode()


def _embedded_graph(text: str) -> Graph:
    try:
        content = base64.b64decode(text, validate=True)
        check_records(content, GraphDef)
        message = GraphDef.FromString(content)
    except (DecodeError, ValueError, TypeError):
        raise InvalidArgumentError("The graph inside it is damaged. Save it again.") from None
    return from_graph_def(message)


def _lightened(graph: Graph) -> Graph:
    """The smallest constants keep their values. The rest become placeholders of the same shape."""
    light, total = copy.copy(graph), 0
    for node in sorted((node for node in light if node.op == "Const"), key=_size):
        total += _size(node)
        if total > MAX_CONSTANT_BYTES:
            dtype, shape = node.outputs[0]
            light.store.nodes[node.name] = node._replace(
                op="Placeholder", attrs={"dtype": dtype, "shape": shape}, record=None
            )
    return light


def _size(constant: Node) -> int:
    return (constant.outputs[0].nbytes or 0) if constant.outputs else 0
