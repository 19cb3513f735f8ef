"""A step's spans and partitions as a RunMetadata, which TensorFlow's timeline tool reads.

A GPU has several entries, as in TensorFlow: launches under its own name, and what its streams
did under "/stream:0" and "/memcpy". Waits are left out: there, they are the gaps.
"""

import time
from collections import defaultdict

from workbench.distributed.backend import StepResult
from workbench.formats.graphdef.tensors import dtype_number, write_shape
from workbench.formats.graphdef.writer import write_partition
from workbench.formats.wire.step_stats_pb2 import NodeExecStats, RunMetadata
from workbench.graph.graph import Graph
from workbench.ir.dtypes import ANY
from workbench.ir.node import TensorSpec
from workbench.trace.span import Span

_STREAMS = {"stream": "/stream:0", "copies in": "/memcpy", "copies out": "/memcpy"}
_OPS = {"feed": "_Arg", "fetch": "_Retval", "copy": "_Recv", "compile": "_Compile"}
_COPIES = {
    "host to device": "MEMCPYHtoD",
    "device to host": "MEMCPYDtoH",
    "device to device": "MEMCPYPtoP",
}
_ALLOCATOR = "workbench"


def write_metadata(result: StepResult, graph: Graph, metadata: RunMetadata) -> None:
    to_unix = time.time_ns() - time.perf_counter_ns()
    places = defaultdict(list)
    for span in sorted(result.spans, key=lambda span: span.start_ns):
        # Planning and the host's share of an upload belong to no op, so have no record there.
        if span.kind not in ("wait", "plan") and (span.kind != "launch" or span.op):
            places[_place(span)].append(span)
    for place, spans in sorted(places.items()):
        records = metadata.step_stats.dev_stats.add(device=place).node_stats
        for span in spans:
            record = records.add()
            _write_names(span, record)
            _write_times(span.start_ns + to_unix, span.duration_ns, record)
            if span.kind == "op":
                _write_outputs(span, graph, record)
    for nodes in (result.partitions or {}).values():
        write_partition(nodes, metadata.partition_graphs.add())


def _place(span: Span) -> str:
    stream = _STREAMS.get(span.lane, "")
    return f"{span.device}{stream}{' (emulated)' if stream and span.timing == 'emulated' else ''}"


def _write_names(span: Span, record: NodeExecStats) -> None:
    name, op = span.name, span.op
    record.timeline_label = span.detail
    if span.kind in _OPS:
        stem, op = span.name.replace(":", "_"), _COPIES.get(span.direction, _OPS[span.kind])
        name = f"{_OPS[span.kind].lower()}_{stem}"
        record.timeline_label = f"{name} = {op}({span.name.removesuffix(':0')})"
    if span.direction == "network":
        name, record.timeline_label = "RecvTensor", f"[{span.nbytes}B] {span.detail}"
    record.node_name = f"{name}:{op}" if span.lane in _STREAMS else name


def _write_times(start: int, duration: int, record: NodeExecStats) -> None:
    record.all_start_nanos, record.all_start_micros = start, start // 1000
    record.op_end_rel_nanos = record.all_end_rel_nanos = duration
    record.op_end_rel_micros = record.all_end_rel_micros = duration // 1000


def _write_outputs(span: Span, graph: Graph, record: NodeExecStats) -> None:
    """A span has the bytes of all outputs together, and the graph knows more of a user's node."""
    record.memory.add(allocator_name=_ALLOCATOR, total_bytes=span.nbytes, peak_bytes=span.nbytes)
    node = graph.store.nodes.get(span.name)
    specs: tuple[TensorSpec | None, ...] = node.outputs if node else (None,)
    for slot, spec in enumerate(specs):
        description = record.output.add(slot=slot).tensor_description
        size = span.nbytes if spec is None or len(specs) == 1 else spec.nbytes or 0
        if spec and spec.dtype in ANY:
            description.dtype = dtype_number(spec.dtype)
            write_shape(spec.shape, description.shape)
        allocation = description.allocation_description
        allocation.requested_bytes = allocation.allocated_bytes = size
        allocation.allocator_name = _ALLOCATOR
