"""TensorFlow's RunMetadata, or the StepStats inside one, as a trace."""

import re

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.formats.protobuf import check_records, parse_text
from workbench.formats.traces.events import LATEST_NS, byte_count
from workbench.formats.traces.tensorflow_spans import NodeRun, spans_of
from workbench.formats.wire.step_stats_pb2 import NodeExecStats, RunMetadata, StepStats
from workbench.trace.trace import Trace

MAX_TEXT_CHARACTERS = 20_000_000
"""The text parser is written in Python, and reads about a megabyte a second."""

_LABEL = re.compile(r"= (\w+)\((.*)\)$")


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
