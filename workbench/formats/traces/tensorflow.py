"""TensorFlow's step stats as spans, whether they come as RunMetadata or as its timeline JSON.

It reports a GPU in several places. Under the device's own name is the host's time to launch each
node. Under "stream:N" is what each stream ran, and "stream:all" and "memcpy" repeat those.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from workbench.analysis.spans import rows_of
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.formats.protobuf import check_records, parse_text
from workbench.formats.traces.events import LATEST_NS, byte_count
from workbench.formats.wire.step_stats_pb2 import NodeExecStats, RunMetadata, StepStats
from workbench.ir.device_names import DeviceSpec, as_request
from workbench.trace.devices import ForeignDevice
from workbench.trace.span import Span
from workbench.trace.trace import Trace

MAX_TEXT_CHARACTERS = 20_000_000
"""Of a RunMetadata. The text parser is written in Python, and reads about a megabyte a second."""

_LABEL = re.compile(r"= (\w+)\((.*)\)$")
_PLACE = re.compile(r"(.*?)(?:/(stream[:#].*|memcpy.*))?", re.DOTALL)
_REPEATS = ("memcpy", "stream:all")
_SIDES = {"H": "host", "D": "device", "P": "device"}


class NodeRun(NamedTuple):
    place: str
    """A device's name, perhaps followed by a stream's."""
    name: str
    op: str
    inputs: str
    start_ns: int
    duration_ns: int
    nbytes: int = 0


def spans_of(runs: Sequence[NodeRun]) -> Iterator[Span]:
    places = _places({run.place for run in runs})
    with_streams = {device for device, stream in places.values() if stream}
    first_seen_in: dict[tuple[object, ...], str] = {}
    spans = []
    for run in sorted(runs, key=lambda run: places[run.place][1] in _REPEATS):
        device, stream = places[run.place]
        if stream:
            home = first_seen_in.setdefault(
                (device, run.name, run.start_ns, run.duration_ns), stream
            )
            if stream in _REPEATS and home != stream:
                continue
        launches = device in with_streams and not stream
        direction = copy_direction(run.op) if run.op.upper().startswith("MEMCPY") else ""
        spans.append(
            Span(
                run.name,
                "copy" if direction else "launch" if launches else "op",
                device,
                stream.replace(":", " ") or ("launches" if launches else "ops"),
                start_ns=run.start_ns,
                duration_ns=run.duration_ns,
                nbytes=run.nbytes,
                nodes=(re.sub(r"^edge_\d+_", "", run.name) if direction else run.name,),
                op=run.op,
                detail=f"{run.name} = {run.op}({run.inputs})" if run.op and not direction else "",
                direction=direction,
            )
        )
    return side_by_side(spans)


def side_by_side(spans: Sequence[Span]) -> Iterator[Span]:
    """Spread spans that only happen to run at once over more lanes, so that none seems nested."""
    for span, row in zip(spans, rows_of(spans), strict=True):
        yield span._replace(lane=f"{span.lane} #{row + 1}") if row else span


def copy_direction(name: str) -> str:
    """
    >>> copy_direction("MEMCPYDtoH"), copy_direction("Memcpy HtoD (Pageable -> Device)")
    ('device to host', 'host to device')
    """
    match = re.search(r"([HDP])(?:to|2)([HDP])", name)
    return f"{_SIDES[match[1]]} to {_SIDES[match[2]]}" if match else ""


def _places(names: Iterable[str]) -> dict[str, tuple[ForeignDevice, str]]:
    """Each place's device and stream. A stream names its GPU without the job and task."""
    parts = {name: match.groups("") for name in names if (match := _PLACE.fullmatch(name))}
    specs = {device: _spec(device) for device, _ in parts.values()}
    in_full = defaultdict(set)
    for spec in specs.values():
        if spec and spec.job:
            in_full[spec.type, spec.number].add(spec)

    def device_of(name: str) -> ForeignDevice:
        if (spec := specs[name]) is None:
            return ForeignDevice(name or "device")
        if not spec.job and len(owners := in_full[spec.type, spec.number]) == 1:
            (spec,) = owners
        task = "" if spec.job in (None, "localhost") else f"{spec.job}/{spec.task or 0} "
        kind, number = spec.type or "", spec.number or 0
        return ForeignDevice(str(spec), f"{task}{kind}:{number}", kind, number)

    return {name: (device_of(device), stream) for name, (device, stream) in parts.items()}


def _spec(name: str) -> DeviceSpec | None:
    try:
        spec = as_request(name)
    except InvalidArgumentError:
        return None
    return spec if spec.type else None


def binary_run_metadata(content: bytes) -> Trace | None:
    """None if it is something else. Protobuf has no signature, so only parsing can tell."""
    for kind in (RunMetadata, StepStats):
        check_records(content, kind)
        try:
            message = kind.FromString(content)
        except DecodeError:
            continue
        stats = message.step_stats if isinstance(message, RunMetadata) else message
        if any(_start_ns(node) for device in stats.dev_stats for node in device.node_stats):
            return _trace(stats)
    return None


def text_run_metadata(text: str) -> Trace:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ResourceExhaustedError(
            f"A RunMetadata in text form may have {MAX_TEXT_CHARACTERS // 10**6} MB. "
            "Save it with SerializeToString() instead."
        )
    metadata = RunMetadata()
    whole = re.search(r"^[ \t]*step_stats\b", text, re.MULTILINE)
    try:
        parse_text(text, metadata if whole else metadata.step_stats, lenient=True)
    except (text_format.ParseError, RecursionError) as error:
        raise InvalidArgumentError(
            f"This RunMetadata is damaged or cut short, at {str(error)[:200]}"
        ) from None
    return _trace(metadata.step_stats)


def _trace(stats: StepStats) -> Trace:
    runs = [_run(device.device, node) for device in stats.dev_stats for node in device.node_stats]
    if not runs:
        raise InvalidArgumentError(
            "This RunMetadata times no node. Record it with trace_level=FULL_TRACE."
        )
    return Trace(list(spans_of(runs)))


def _start_ns(node: NodeExecStats) -> int:
    return node.all_start_nanos or node.all_start_micros * 1000


def _run(place: str, node: NodeExecStats) -> NodeRun:
    name, _, op = node.node_name.partition(":")  # a stream writes "name:Op"
    label = _LABEL.search(node.timeline_label[:2000])
    start, duration = _start_ns(node), node.all_end_rel_nanos or node.all_end_rel_micros * 1000
    if max(abs(start), abs(duration)) >= LATEST_NS:
        raise InvalidArgumentError(f"The times of node {name!r} are damaged.")
    if not re.fullmatch(r"\w*", op):  # a kernel's C++ name, or a node's with more after its op
        name, op = (node.node_name, "") if op[0] == ":" else (name, re.split(r"\W", op)[0])
    outputs = [output.tensor_description.allocation_description for output in node.output]
    return NodeRun(
        place,
        name,
        op or (label[1] if label else ""),
        label[2] if label else "",
        start,
        max(duration, 0),
        byte_count(sum(output.requested_bytes for output in outputs)),
    )
