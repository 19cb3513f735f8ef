"""From a GraphDef to a Graph.

Each node is checked as if a builder had made it. One that fails the check is kept all the same,
with an obstacle that a step reports if it needs the node. Its outputs are then worked out from
what the file says about them, so the nodes after it can still run when it is fed.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from workbench.base.collector import collector_paused
from workbench.base.units import format_bytes
from workbench.edit.unfinished import (
    MAX_OUTPUTS,
    NOT_KNOWN,
    OPEN,
    OUTPUT_COUNTS,
    is_unfinished,
    rechecked,
    unfinished,
)
from workbench.errors import (
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
    WorkbenchError,
)
from workbench.formats.graphdef import marks, portable, values
from workbench.formats.wire.graph_pb2 import GraphDef, NodeDef
from workbench.graph.emit import const_node
from workbench.graph.graph import Graph, graph_of
from workbench.graph.store import FileRemains
from workbench.ir.device_names import full_form
from workbench.ir.dtypes import ANY, INDEX, RESOURCE, UNKNOWN, ForeignDType, describe_family
from workbench.ir.inference import infer
from workbench.ir.node import (
    UNKNOWN_OP,
    Node,
    Obstacle,
    TensorSpec,
    edge,
    identified,
    is_position,
    predecessors,
    spec_of,
)
from workbench.ir.registry import OPS, OpDef
from workbench.ir.shapes import MAX_RANK
from workbench.ir.walks import in_dependency_order

MAX_CONSTANT_BYTES = 2**31
"""For all of a graph's constants together, once expanded: as much as a file can hold outright."""
MAX_EXTRA_OUTPUTS = 1_000_000
"""Of all nodes together, after each one's first. A few bytes can give a node thousands."""
SET_BY_PASSES = {"_in_place", "_scoped_allocator", "_cluster"}
"""Attrs that no file or client may set."""

_NOT_READ = {*SET_BY_PASSES, marks.MARK, *portable.OWN_ATTRS}
_OUTPUT_DTYPES = ("Tout", "output_types", "component_types", "dtypes")
_CLOSES_A_LOOP = ("NextIteration", "RefNextIteration")


def from_graph_def(message: GraphDef) -> Graph:
    """The graph that `message` describes. The message is used up."""
    with collector_paused(len(message.node)):
        unchecked = _read_unchecked(message, {})
        nodes = identified(_check_nodes(unchecked, {}).values())
        records = {d.name: marks.read_mark(d).get("premises") for d in message.node}
        graph = graph_of(marks.with_premises(nodes, records).values())
    message.ClearField("node")
    graph.store.file = FileRemains(message.SerializeToString(deterministic=True), tuple(unchecked))
    return graph


def read_nodes(message: GraphDef, existing: Mapping[str, Node]) -> dict[str, Node]:
    """The nodes that `message` adds to `existing`, which they may read. Inputs come first.

    An existing node of an op that we lack is among them if they show that it has more outputs.
    """
    return _check_nodes(_read_unchecked(message, existing), existing)


def _read_unchecked(message: GraphDef, existing: Mapping[str, Node]) -> dict[str, Node]:
    _check_constants(message.node)
    definitions, own_attrs = portable.restore(message)
    names, producer = {*existing, *(d.name for d in definitions)}, message.versions.producer
    return _by_name(
        (_read_node(d, own_attrs.get(d.name, {}), names, producer) for d in definitions), existing
    )


def _check_nodes(unchecked: Mapping[str, Node], existing: Mapping[str, Node]) -> dict[str, Node]:
    expected = _expected_dtypes(unchecked.values())
    nodes = dict(existing)
    for name in expected.keys() & existing.keys():
        # Only readers tell how many outputs an op has that we lack, and these may be its first.
        if (node := nodes[name]).obstacle == UNKNOWN_OP:
            more = _guess_outputs(node, expected)[len(node.outputs) :]
            nodes[name] = node._replace(outputs=node.outputs + more) if more else node
        _check_readers(nodes[name], expected)
    for name in _inputs_first(unchecked):
        node = unchecked[name]
        try:
            nodes[name] = _checked(node, nodes)
        except WorkbenchError as error:
            obstacle = obstacle_of(node, error)
            nodes[name] = node._replace(outputs=_guess_outputs(node, expected), obstacle=obstacle)
        _check_readers(nodes[name], expected)
    return {name: node for name, node in nodes.items() if existing.get(name) is not node}


def _check_readers(node: Node, expected: Mapping[str, Mapping[int, Any]]) -> None:
    if (last := max(expected.get(node.name, ()), default=-1)) >= len(node.outputs):
        raise InvalidArgumentError(
            f"Some node reads '{node.name}:{last}', but {node.op} {node.name!r} has "
            f"{len(node.outputs)} output(s), numbered from 0."
        )


def _check_constants(definitions: Iterable[NodeDef]) -> None:
    total = 0
    for definition in definitions:
        total += (size := values.declared_bytes_of_node(definition))
        if total > MAX_CONSTANT_BYTES:
            raise ResourceExhaustedError(
                f"{definition.name!r} declares a constant of {format_bytes(min(size, 2**80))}, and "
                "a graph's constants may take 2 GiB in all. Make it a placeholder, and feed it."
            )


def _read_node(
    definition: NodeDef, own_attrs: Mapping[str, Any], names: set[str], producer: int
) -> Node:
    stored = definition.attr
    attrs = {key: values.read_attr(stored[key]) for key in sorted(stored) if key not in _NOT_READ}
    if "_class" in attrs:  # freezing a graph leaves these pointing at nodes that it removed
        partners = [entry.decode(errors="replace") for entry in stored["_class"].list.s]
        attrs["_class"] = tuple(p for p in partners if p.removeprefix("loc:@") in names)
        if not attrs["_class"]:
            del attrs["_class"]
    mark = marks.read_mark(definition)
    old = producer < portable.FIRST_WITH_SCALAR_PLACEHOLDERS and "shape" not in mark
    shape = attrs.get("shape")
    if definition.op == "Placeholder" and old and isinstance(shape, tuple) and not shape:
        attrs["shape"] = None
    node = Node(
        definition.name,
        definition.op,
        *read_edges(definition.name, definition.input),
        device=full_form(definition.device),
        attrs=MappingProxyType({**attrs, **own_attrs}),
        record=definition.SerializeToString(deterministic=True),
    )
    return _as_edited(node, mark, definition) if mark else node


def _as_edited(node: Node, mark: Mapping[str, Any], definition: NodeDef) -> Node:
    """`node`, with its position and whatever is still to be connected."""
    position, free, count = mark.get("position"), mark.get("open", []), mark.get("unfinished", 0)
    ports = range(len(node.data_inputs) + len(free))
    if (
        (position is not None and not is_position(position))
        or not all(type(index) is int and index in ports for index in free)
        or free != sorted(set(free))
        or not 0 <= count <= MAX_OUTPUTS
    ):
        raise marks.damaged(definition)
    if free:
        node = node._replace(attrs=MappingProxyType({**node.attrs, OPEN: tuple(free)}))
    if "unfinished" in mark:
        node = node._replace(outputs=(NOT_KNOWN,) * count, obstacle=unfinished("is half built."))
    return node._replace(position=position and tuple(position))


def _checked(node: Node, nodes: Mapping[str, Node]) -> Node:
    """`node` with all its attrs and outputs. `nodes` are those before it."""
    if node.op not in OPS or OPS[node.op].is_runtime:
        raise UnimplementedError(UNKNOWN_OP.reason)
    for name in predecessors(node):
        if name not in nodes:
            raise InvalidArgumentError(f"is on a cycle with {name!r}, so neither can run first.")
    if is_unfinished(node) or OPEN in node.attrs:
        return rechecked(node, nodes)
    _check_support(OPS[node.op], node, nodes)
    value = node.attrs.get("value")
    plain = node.op == "Const" and not node.data_inputs and isinstance(value, np.ndarray)
    if plain and value is not None and value.dtype is node.attrs.get("dtype"):
        return node._replace(outputs=const_node(node.name, value).outputs)  # saves a copy
    return inferred(node, nodes)


def obstacle_of(node: Node, error: WorkbenchError) -> Obstacle:
    return Obstacle(type(error), error.message.removeprefix(f"{node.op} {node.name!r} "))


def inferred(node: Node, nodes: Mapping[str, Node]) -> Node:
    """`node` with its full attrs and outputs. Raises only our errors, whatever its attrs hold."""
    try:
        attrs, outputs = infer(OPS[node.op], node.name, node.data_inputs, node.attrs, nodes)
    except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"has inputs or attrs that make no sense ({error!r}).") from None
    return node._replace(attrs=attrs, outputs=outputs)


def _check_support(op: OpDef, node: Node, nodes: Mapping[str, Node]) -> None:
    """Tell what the file may rightly ask for, but we lack, from what is simply wrong."""
    for key, value in node.attrs.items():
        if key.startswith("_"):
            continue
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, ForeignDType):
                raise UnimplementedError(f"works on {item}, a dtype that is not supported.")
            if isinstance(item, values.Unread):
                raise item.error(f"cannot use its attr {key!r}, which is {item}.")
        if key in op.types:
            if isinstance(value, np.dtype) and value not in op.types[key]:
                supported = describe_family(op.types[key])
                raise UnimplementedError(f"is not implemented for {value}, only for {supported}.")
        elif key in OUTPUT_COUNTS and isinstance(value, int) and value > MAX_OUTPUTS:
            raise ResourceExhaustedError(f"would have over {MAX_OUTPUTS:,} outputs.")
        elif key not in op.attrs:
            if not (op.has_list and key in ("N", "T")):
                raise UnimplementedError(f"has the attr {key!r}, which is not supported.")
        elif not isinstance(value, np.ndarray):
            try:
                op.attrs[key].read(value)
            except (TypeError, ValueError, InvalidArgumentError) as error:
                problem = str(error).rstrip(".")
                raise UnimplementedError(f"does not support {key}={value!r}: {problem}.") from None
    for tensor in node.data_inputs:
        if (dtype := spec_of(nodes, tensor).dtype) not in ANY and dtype != RESOURCE:
            raise UnimplementedError(f"reads {tensor!r}, whose dtype is {dtype}.")


def _expected_dtypes(nodes: Iterable[Node]) -> dict[str, dict[int, Any]]:
    """For each node, the outputs that are read, with the dtype that their readers declare."""
    expected: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for node in nodes:
        op = OPS.get(node.op)
        parameters = op.parameters(len(node.data_inputs)) if op else ()
        for position, tensor in enumerate(node.data_inputs):
            dtype = UNKNOWN
            if op and position < len(parameters):
                dtype = _declared_dtype(op, parameters[position].type, position, node.attrs)
            name, _, index = tensor.partition(":")
            if expected[name].get(int(index or 0), UNKNOWN) is UNKNOWN:
                expected[name][int(index or 0)] = dtype
    return dict(expected)


def _declared_dtype(op: OpDef, kind: str, position: int, attrs: Mapping[str, Any]) -> Any:
    if kind in op.types:
        default = np.dtype("int32") if op.types[kind] == INDEX else UNKNOWN
        return _as_dtype(attrs.get(kind, default))
    if op.name == "IdentityN":
        return _as_dtype(_item(attrs.get("T"), position))
    return next((dtype for dtype in (*ANY, RESOURCE) if dtype.name == kind), UNKNOWN)


def _guess_outputs(node: Node, expected: Mapping[str, Mapping[int, Any]]) -> tuple[TensorSpec, ...]:
    dtypes = next((node.attrs[key] for key in _OUTPUT_DTYPES if key in node.attrs), ())
    shapes = node.attrs.get("_output_shapes", node.attrs.get("output_shapes", ()))
    if node.op in ("Const", "Placeholder", "Variable", "VariableV2"):
        dtypes, shapes = (node.attrs.get("dtype"),), (node.attrs.get("shape", _shape_held(node)),)
    read = expected.get(node.name, {})
    count = max(len(listed) if isinstance(listed, tuple) else 0 for listed in (dtypes, shapes))
    outputs = []
    for index in range(max(count, max(read, default=-1) + 1)):
        dtype, shape = _as_dtype(_item(dtypes, index)), _item(shapes, index)
        sound = isinstance(shape, tuple) and len(shape) <= MAX_RANK and all(map(_is_size, shape))
        dtype = read.get(index, UNKNOWN) if dtype is UNKNOWN else dtype
        outputs.append(TensorSpec(dtype, shape if sound else None))
    return tuple(outputs)


def _shape_held(node: Node) -> Any:
    """The shape of a constant whose value could not be read."""
    value = NodeDef.FromString(node.record or b"").attr["value"]
    return values.read_shape(value.tensor.tensor_shape) if value.HasField("tensor") else None


def _item(listed: Any, index: int) -> Any:
    return listed[index] if isinstance(listed, tuple) and index < len(listed) else None


def _as_dtype(value: Any) -> Any:
    return value if isinstance(value, np.dtype | ForeignDType) else UNKNOWN


def _is_size(value: Any) -> bool:
    return value is None or (isinstance(value, int) and value >= 0)


def read_edges(reader: str, inputs: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The data inputs and the control inputs of the node `reader`, as nodes store them."""
    data, controls = [], []
    for text in inputs:
        name, colon, index = text.partition(":")
        if name.startswith("^"):
            controls.append(name[1:])
        elif not colon:
            data.append(name)
        elif not (index.isascii() and index.isdecimal()):
            raise InvalidArgumentError(
                f"The input {text!r} of {reader!r} is not 'node', 'node:1' or '^node'."
            )
        elif len(index) > 9 or int(index) >= MAX_OUTPUTS:
            raise ResourceExhaustedError(
                f"{reader!r} reads {text!r}, but a node has at most {MAX_OUTPUTS:,} outputs."
            )
        else:
            data.append(edge(name, int(index)))
    return tuple(data), tuple(dict.fromkeys(controls))


def _by_name(nodes: Iterable[Node], existing: Container[str]) -> dict[str, Node]:
    """Check that names are used once, that inputs exist, and that outputs are not too many."""
    found: dict[str, Node] = {}
    for node in nodes:
        if not node.name or ":" in node.name or node.name[0] == "^" or not node.op:
            raise InvalidArgumentError(
                f"There is a node {node.name!r} of op {node.op!r}. A node needs an op, and a "
                "name with no ':' in it and no '^' in front."
            )
        if node.name in existing or found.setdefault(node.name, node) is not node:
            raise InvalidArgumentError(f"Two nodes are named {node.name!r}. Rename one.")
    for node in found.values():
        for name in predecessors(node):
            if name not in found and name not in existing:
                raise InvalidArgumentError(
                    f"{node.name!r} reads {name!r}, which is not there. If the graph is from a "
                    "file, that may be cut short: export or copy it again."
                )
    _check_output_count(found.values())
    return found


def _check_output_count(nodes: Iterable[Node]) -> None:
    """Refuse too many outputs before any is made, by what is declared and what is read."""
    last: Counter[str] = Counter()
    for node in nodes:
        counts = [node.attrs[key] for key in OUTPUT_COUNTS if key in node.attrs]
        for count in [*counts, len(node.outputs)]:
            if isinstance(count, int) and 1 < count <= MAX_OUTPUTS:
                last[node.name] = max(last[node.name], count - 1)
        for tensor in node.data_inputs:
            name, _, index = tensor.partition(":")
            if index:
                last[name] = max(last[name], int(index))
    if last.total() > MAX_EXTRA_OUTPUTS:
        name, index_of_last = last.most_common(1)[0]
        raise ResourceExhaustedError(
            f"The nodes have over {MAX_EXTRA_OUTPUTS:,} outputs besides their first, and {name!r} "
            f"has {index_of_last + 1:,}. If that is not meant, export the graph again."
        )


def _inputs_first(nodes: Mapping[str, Node]) -> list[str]:
    """The file's order, but with each node after its inputs, as far as cycles allow.

    A loop is cut at its own back edge. Any other cycle is cut where the walk closes it.
    """
    back = {name for name, node in nodes.items() if node.op in _CLOSES_A_LOOP}
    cut = dict(nodes)
    for name, node in nodes.items() if back else ():
        earlier = tuple(p for p in predecessors(node) if p not in back)
        cut[name] = node._replace(data_inputs=(), control_inputs=earlier)
    return list(in_dependency_order(cut))
