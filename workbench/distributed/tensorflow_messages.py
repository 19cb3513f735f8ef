"""What a TensorFlow client's messages mean here: its graph, options and feeds, and its traces.

In a graph, what is wrong is refused at once, as TensorFlow does. What is right but that we cannot
run, such as a Saver's ops, is kept: a client always sends its whole graph, and only a step that
needs such a node has to fail.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import resources

from workbench.devices.discovery import MAX_DEVICES
from workbench.distributed.backend import Backend, SessionOptions, StepResult
from workbench.distributed.limits import Limits
from workbench.distributed.sessions import Resolved
from workbench.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from workbench.formats.graphdef import values
from workbench.formats.graphdef.reader import read_nodes
from workbench.formats.graphdef.writer import write_partition
from workbench.formats.wire.config_pb2 import ConfigProto, OptimizerOptions
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.step_stats_pb2 import NodeExecStats, RunMetadata
from workbench.formats.wire.tensor_pb2 import DT_INVALID, DataType, TensorProto
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, as_request, parse_device
from workbench.ir.dtypes import ANY, UNKNOWN, Array, ForeignDType
from workbench.ir.node import UNKNOWN_OP, Node, TensorSpec, producer
from workbench.runtime.arguments import check_feed_count
from workbench.trace.span import Span

_STREAMS = {"stream": "/stream:0", "copies in": "/memcpy", "copies out": "/memcpy"}
_OPS = {"feed": "_Arg", "fetch": "_Retval", "copy": "_Recv", "compile": "_Compile"}
_COPIES = {
    "host to device": "MEMCPYHtoD",
    "device to host": "MEMCPYDtoH",
    "device to device": "MEMCPYPtoP",
}
_ALLOCATOR = "workbench"


def admit(
    message: GraphDef, graph: Graph, devices: Sequence[DeviceInfo], soft: bool, limits: Limits
) -> None:
    """Add all of `message`'s nodes to `graph`, or none. One thread at a time may call this."""
    limits.check_size("constants", map(values.declared_bytes_of_node, message.node))
    added = read_nodes(message, graph.store.snapshot())
    functions = {function.signature.name for function in message.library.function}
    for node in added.values():
        _check_node(node, functions, graph)
    _check_devices(added.values(), devices, soft)
    graph.store.build(graph.store.become, (graph.store.snapshot() | added).values())


def _check_node(node: Node, functions: set[str], graph: Graph) -> None:
    if node.obstacle == UNKNOWN_OP and node.op not in functions and node.op not in foreign_ops():
        # It may call a function that came with an earlier part of the graph.
        functions |= {earlier.op for earlier in graph if earlier.obstacle == UNKNOWN_OP}
        if node.op not in functions:
            raise NotFoundError(
                f"{node.name!r} needs the op {node.op!r}, which neither this server nor "
                "TensorFlow 2.22 has. Check its spelling.",
                node=node.name,
            )
    if node.obstacle and node.obstacle.error is not UnimplementedError:
        raise node.obstacle.error(f"{node.op} {node.name!r} {node.obstacle.reason}", node=node.name)


def _check_devices(nodes: Iterable[Node], devices: Sequence[DeviceInfo], soft: bool) -> None:
    for name, node in {node.device: node for node in nodes}.items():
        request = as_request(name).on_any_device() if soft else as_request(name)
        if not any(request.agrees_with(parse_device(device)) for device in devices):
            raise InvalidArgumentError(
                f"{node.op} {node.name!r} cannot run on {name}. The devices are "
                f"{', '.join(devices)}. Move the node"
                + ("." if soft else ", or set allow_soft_placement."),
                node=node.name,
            )


@cache
def foreign_ops() -> frozenset[str]:
    """The names in `tf.raw_ops`, which tell an op that we lack from a mistake."""
    listing = resources.files("workbench.distributed").joinpath("tensorflow_ops.txt").read_text()
    return frozenset(listing.split())


def session_options(config: ConfigProto, backend: Backend) -> SessionOptions:
    """The fields that are not read here are ignored."""
    optimizer, threads = config.graph_options.optimizer_options, config.intra_op_parallelism_threads
    counts = _device_counts(config)
    return SessionOptions(
        soft_placement=config.allow_soft_placement,
        optimize=optimizer.opt_level != OptimizerOptions.L0,
        jit=optimizer.global_jit_level > 0,
        cpus=counts.get("CPU", 1),
        gpus=_gpus(counts.get("GPU"), backend),
        threads=min(threads, MAX_DEVICES) if threads > 0 else None,
        share_variables=not config.isolate_session_state,
    )


def _device_counts(config: ConfigProto) -> Mapping[str, int]:
    """The counts that the user gave, and not those that TensorFlow's client made up.

    Given no config, it counts its own machine's devices, which would hide a server's GPUs from a
    laptop. Such a config has both counts, and also `pluggable_device_options`, which nobody writes.
    """
    counts = config.device_count
    made_up = config.HasField("pluggable_device_options") and {"CPU", "GPU"} <= counts.keys()
    return {} if made_up else counts


def _gpus(most: int | None, backend: Backend) -> int | None:
    """The count of GPUs is a ceiling, where that of CPUs is a demand."""
    if most is None:
        return None
    present = Counter(d.task for d in backend.devices(SessionOptions()) if d.type == "GPU")
    return most if most < max(present.values(), default=0) else None


def read_feeds(messages: Sequence[TensorProto], step: Resolved, limits: Limits) -> list[Array]:
    """Nothing is converted: that is for the client, which knows what its user meant."""
    check_feed_count(step.request, messages)
    for message, name, wanted in zip(messages, step.request.feeds, step.dtypes, strict=True):
        if (dtype := values.read_dtype(message.dtype)) != wanted and wanted is not UNKNOWN:
            raise InvalidArgumentError(
                f"The feed for {name!r} is {dtype}, but must be {wanted}. Convert it first.",
                node=producer(name),
            )
    for message in messages:
        if isinstance(dtype := values.read_dtype(message.dtype), ForeignDType):
            if message.dtype == DT_INVALID or message.dtype not in DataType.values():
                raise InvalidArgumentError("A fed tensor has no valid dtype.")
            raise UnimplementedError(f"A tensor of {dtype} cannot be fed. Feed numbers or bools.")
    limits.check_size("feeds", map(values.declared_bytes, messages))  # before any is allocated
    try:
        return [values.read_tensor(message) for message in messages]
    except ValueError as error:
        raise InvalidArgumentError(f"A fed tensor is damaged: {error}.") from None


def write_metadata(result: StepResult, graph: Graph, metadata: RunMetadata) -> None:
    """A step's spans and partitions, in the form that TensorFlow's timeline tool reads.

    A GPU has several entries, as in TensorFlow: launches under its own name, and what its streams
    did under "/stream:0" and "/memcpy". Waits are left out: there, they are the gaps.
    """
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
            record.all_start_nanos = start = span.start_ns + to_unix
            record.all_start_micros = start // 1000
            record.op_end_rel_nanos = record.all_end_rel_nanos = span.duration_ns
            record.op_end_rel_micros = record.all_end_rel_micros = span.duration_ns // 1000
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


def _write_outputs(span: Span, graph: Graph, record: NodeExecStats) -> None:
    """Each output's size and spec. The span has only their total, so the graph gives the rest."""
    record.memory.add(allocator_name=_ALLOCATOR, total_bytes=span.nbytes, peak_bytes=span.nbytes)
    node = graph.store.nodes.get(span.name)
    specs: tuple[TensorSpec | None, ...] = node.outputs if node else (None,)
    for slot, spec in enumerate(specs):
        description = record.output.add(slot=slot).tensor_description
        size = span.nbytes if spec is None or len(specs) == 1 else spec.nbytes or 0
        if spec and spec.dtype in ANY:
            description.dtype = values.dtype_number(spec.dtype)
            values.write_shape(spec.shape, description.shape)
        allocation = description.allocation_description
        allocation.requested_bytes = allocation.allocated_bytes = size
        allocation.allocator_name = _ALLOCATOR
