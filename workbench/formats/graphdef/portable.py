"""Making a graph mean to TensorFlow what it means here, in a way that loading undoes.

We allow names that TensorFlow refuses, promise an order of reads and writes that it does not,
and have kernels that it lacks. `adapt` renames nodes and adds helpers; `restore` is its inverse.
Nodes that came from another tool's file are left as they are.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from workbench.edit.unfinished import OPEN, is_unfinished
from workbench.errors import InvalidArgumentError
from workbench.formats.graphdef.marks import MARK, add_mark, damaged, premise_records, read_mark
from workbench.formats.graphdef.values import dtype_number, write_shape
from workbench.formats.wire.graph_pb2 import GraphDef, NodeDef
from workbench.formats.wire.tensor_pb2 import TensorShapeProto
from workbench.ir.dtypes import DType
from workbench.ir.node import Node, edge, spec_of
from workbench.ir.registry import OPS
from workbench.ir.shapes import as_shape, is_known
from workbench.ops.variables import VARIABLE
from workbench.passes.variables import accesses

OWN_ATTRS = ("_initializer", "_parts", "_collective", OPEN)
FIRST_WITH_SCALAR_PLACEHOLDERS = 22
"""Before this producer version, a Placeholder's empty shape meant an unknown one."""
_REFUSED = re.compile(r"^[^A-Za-z0-9.]|[^A-Za-z0-9_./-]")
_INPUT = re.compile(r"(\^?)([^:]*)(.*)", re.DOTALL)

# The kernels that we have and TensorFlow lacks. A test checks these against its own list. Mostly a
# wider dtype computes the same: sums and products that wrap in int64 have the right low bits.
_UNSIGNED = "uint8 uint16 uint32 uint64"
_RARE = f"int8 int16 {_UNSIGNED}"

# ops, their type attr, the dtypes that TensorFlow lacks, and the one to use instead
_WIDER = [
    ("MatMul Einsum SquaredDifference Diag DiagPart", "T", _RARE, "int64"),
    ("BatchMatMul BatchMatMulV2", "T", _RARE, "int64"),
    ("Neg Pow", "T", _UNSIGNED, "int64"),
    ("Sign", "T", _UNSIGNED, "float32"),
    ("MaxPool", "T", "uint32 uint64", "int64"),
    ("ResizeBilinear", "T", "uint32 uint64", "float64"),
    ("MatrixSolve LinSpace", "T", "float16", "float32"),
    ("SparseTensorDenseMatMul", "T", "int8 int16 uint8 uint16 uint32", "int32"),
    ("SparseTensorDenseMatMul", "T", "int64 uint64", "float64"),
    ("TensorScatterAdd SpaceToBatchND BatchToSpaceND ListDiff", "T", "bool", "int32"),
    ("Range", "Tidx", _RARE, "int64"),
    ("ArgMax ArgMin", "Tidx", "uint16", "int32"),
    ("ScatterNd TensorScatterUpdate", "Tindices", "int16 uint16", "int64"),
]

# an op, the values of T that TensorFlow lacks, and an op that means the same for them
_OTHER_OPS = [
    ("Add", "uint16 uint32 uint64", "AddV2"),
    ("Abs", _UNSIGNED, "Identity"),
    ("Round", _RARE, "Identity"),
    ("TruncateDiv", "complex64 complex128", "Div"),
    ("RealDiv", f"int32 int64 {_RARE}", "Div"),
]

WIDER: dict[str, dict[tuple[str, DType], DType]] = {}
for _ops, _attr, _lacking, _wider in _WIDER:
    for _op in _ops.split():
        _rows = {(_attr, np.dtype(name)): np.dtype(_wider) for name in _lacking.split()}
        WIDER.setdefault(_op, {}).update(_rows)

OTHER_OPS = {
    (op, np.dtype(name)): other for op, lacking, other in _OTHER_OPS for name in lacking.split()
}


class _Editor:
    def __init__(self, message: GraphDef) -> None:
        self.message = message
        self.definitions = {definition.name: definition for definition in message.node}
        self._suffixes: defaultdict[str, int] = defaultdict(int)
        self._taken = set(self.definitions)

    def free_name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._suffixes[wanted] += 1
            name = f"{wanted}_{self._suffixes[wanted]}"
        self._taken.add(name)
        return name

    def helper(self, name: str, op: str, inputs: Iterable[str], **dtypes: Any) -> NodeDef:
        definition = self.message.node.add(name=self.free_name(name), op=op, input=inputs)
        for key, dtype in dtypes.items():
            definition.attr[key].type = dtype_number(dtype)
        add_mark(definition, helper=True)
        return definition


def adapt(message: GraphDef, nodes: Mapping[str, Node], *, ours: bool) -> None:
    """Change `message`, which holds `nodes`. It is `ours` if its header is not a file's."""
    editor = _Editor(message)
    definitions = editor.definitions
    made_here = {n for n, d in definitions.items() if nodes[n].record is None or MARK in d.attr}
    first = ours or any(read_mark(definitions[name]).get("first") for name in made_here)
    for name in made_here:
        definitions[name].attr.pop(MARK, None)
    _copy_before_writes(editor, {n: node for n, node in nodes.items() if not is_unfinished(node)})
    for name in filter(made_here.__contains__, nodes):
        if nodes[name].obstacle is None and (wider := _wider_types(nodes[name])):
            _widen(editor, nodes[name], wider)
        elif other := _other_op(nodes[name]):
            definitions[name].op = other
            add_mark(definitions[name], op=nodes[name].op)
        else:
            _open_shape(definitions[name], nodes)

    renamed = {
        definition.name: editor.free_name(
            _REFUSED.sub("_", definition.name).lstrip("_/-") or "node"
        )
        for definition in message.node
        if _REFUSED.search(definition.name)
        and (definition.name in made_here or definition.name not in nodes)
    }
    old = message.versions.producer < FIRST_WITH_SCALAR_PLACEHOLDERS
    premises = premise_records(nodes)
    for name, node in nodes.items():
        fields: dict[str, Any] = {"premises": premises[name]} if name in premises else {}
        if name in renamed:
            fields |= {"name": name, "saved_as": renamed[name]}
        if (setter := node.attrs.get("_initializer", "")) in nodes:
            parts = [renamed.get(part, part) for part in node.attrs.get("_parts", ())]
            fields |= {"initializer": renamed.get(setter, setter), "parts": parts}
        if "_collective" in node.attrs:
            fields["collective"] = node.attrs["_collective"]
        if node.op == "Placeholder" and old and [s.shape for s in node.outputs] == [()]:
            fields["shape"] = ()
        if node.position is not None:
            fields["position"] = node.position
        if OPEN in node.attrs:
            fields["open"] = node.attrs[OPEN]
        if is_unfinished(node):
            fields["unfinished"] = len(node.outputs)
        if fields:
            add_mark(definitions[name], **fields)
    _rename(message.node, renamed)
    if first and message.node and message.HasField("versions"):
        add_mark(message.node[0], first=True)


def _copy_before_writes(editor: _Editor, nodes: Mapping[str, Node]) -> None:
    """Give each reader of a variable a copy of the value that it would see here.

    TensorFlow writes a variable in place, so the next write has to wait for that copy.
    """
    setters = {
        node.attrs["_initializer"] for node in nodes.values() if "_initializer" in node.attrs
    }
    if not setters:
        return
    found = [a for a in accesses(nodes) if _is_ours(nodes[a.variable])]
    overwriters = defaultdict(list)
    for access in found:
        if access.is_write and access.node not in setters:
            overwriters[access.sees].append(access.node)
    copies: dict[tuple[str, str], str] = {}
    for access in found:
        if access.is_write or access.sees not in overwriters:
            continue
        tensor = nodes[access.node].data_inputs[access.position]
        if (tensor, access.sees) not in copies:
            inputs = [tensor] if tensor == access.sees else [tensor, f"^{access.sees}"]
            dtype = nodes[access.variable].outputs[0].dtype
            copy = editor.helper(f"{access.sees}/read", "DeepCopy", inputs, T=dtype)
            copy.device = nodes[access.variable].device
            copies[tensor, access.sees] = copy.name
            for write in overwriters[access.sees]:
                editor.definitions[write].input.append(f"^{copy.name}")
        editor.definitions[access.node].input[access.position] = copies[tensor, access.sees]


def _is_ours(variable: Node) -> bool:
    return variable.op == VARIABLE and not variable.obstacle and "_initializer" in variable.attrs


def _open_shape(definition: NodeDef, nodes: Mapping[str, Node]) -> None:
    """Hide a variable's partly known shape, which TensorFlow's VariableV2 and Assign refuse."""
    node = nodes[definition.name]
    if node.obstacle is not None:
        return
    if node.op == VARIABLE and (shape := node.outputs[0].shape) and None in shape:
        definition.attr["shape"].shape.CopyFrom(TensorShapeProto(unknown_rank=True))
        add_mark(definition, shape=shape)
    elif node.op == "Assign" and not is_known(spec_of(nodes, node.data_inputs[0]).shape):
        definition.attr["validate_shape"].b = False
        add_mark(definition, validate_shape=node.attrs["validate_shape"])


def _wider_types(node: Node) -> dict[str, DType]:
    """The type attrs that must change for TensorFlow to run `node`."""
    rows = WIDER.get(node.op, {}).items()
    return {attr: wider for (attr, lacking), wider in rows if node.attrs.get(attr) is lacking}


def _other_op(node: Node) -> str | None:
    dtype = node.attrs.get("T")
    return OTHER_OPS.get((node.op, dtype)) if isinstance(dtype, np.dtype) else None


def _widen(editor: _Editor, node: Node, wider: Mapping[str, Any]) -> None:
    """Cast the inputs up, run the op, and cast its results back under the node's own name."""
    definition = editor.definitions[node.name]
    wide = editor.helper(f"{node.name}/wide", node.op, ())
    name = wide.name
    wide.MergeFrom(definition)
    wide.name = name

    def cast(tensor: str, source: Any, result: Any, after: Iterable[str] = ()) -> str:
        made = editor.helper(f"{name}/Cast", "Cast", [tensor, *after], SrcT=source, DstT=result)
        made.device = definition.device
        return made.name

    controls = [text for text in definition.input if text.startswith("^")]
    for index, (_, kind) in enumerate(OPS[node.op].parameters(len(node.data_inputs))):
        if kind in wider:
            wide.input[index] = cast(wide.input[index], node.attrs[kind], wider[kind], controls)
    for key, dtype in wider.items():
        wide.attr[key].type = dtype_number(dtype)

    of_results = "Tidx" if node.op == "Range" else "T"
    narrowed = {node.attrs[key]: dtype for key, dtype in wider.items() if key == of_results}
    results = [
        cast(edge(name, index), narrowed[dtype], dtype) if dtype in narrowed else edge(name, index)
        for index, (dtype, _) in enumerate(node.outputs)
    ]
    definition.op, definition.input[:] = "IdentityN", results
    definition.ClearField("attr")
    definition.attr["T"].list.type.extend(dtype_number(dtype) for dtype, _ in node.outputs)
    add_mark(definition, wide={key: dtype_number(node.attrs[key]) for key in wider})


def restore(message: GraphDef) -> tuple[list[NodeDef], dict[str, dict[str, Any]]]:
    """The nodes as they were before `adapt`, and by name, the attrs that only we understand."""
    definitions = list(message.node)
    marks = {d.name: mark for d in definitions if (mark := read_mark(d))}
    if not marks:
        return definitions, {}
    if marks.get(definitions[0].name, {}).get("first") and not message.HasField("versions"):
        raise InvalidArgumentError("It is cut short: its end is missing. Save or copy it again.")

    helpers = {d.name: d for d in definitions if marks.get(d.name, {}).get("helper")}
    definitions = [d for d in definitions if d.name not in helpers]
    for definition in definitions:
        mark = marks.get(definition.name, {})
        definition.op = mark.get("op", definition.op)
        if "validate_shape" in mark:
            definition.attr["validate_shape"].b = mark["validate_shape"]
        if "shape" in mark:
            definition.attr["shape"].Clear()
            write_shape(as_shape(mark["shape"]), definition.attr["shape"].shape)
        if not helpers:
            continue
        if "wide" in mark:
            _narrow(definition, mark, helpers)
        inputs = [text for text in definition.input if text[:1] != "^" or text[1:] not in helpers]
        for _ in range(2):  # at most a cast of a copy
            inputs = [(helpers[t].input or [t])[0] if t in helpers else t for t in inputs]
        definition.input[:] = inputs

    renamed = {
        name: mark["name"]
        for name, mark in marks.items()
        if "name" in mark and mark.get("saved_as") == name
    }
    present = {
        definition.name: renamed.get(definition.name, definition.name) for definition in definitions
    }
    own_attrs: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name in present.keys() & marks.keys():
        mark, attrs = marks[name], own_attrs[present[name]]
        if mark.get("initializer") in present:
            attrs["_initializer"] = present[mark["initializer"]]
            attrs["_parts"] = tuple(
                present[p] for p in map(str, mark.get("parts", ())) if p in present
            )
        if "collective" in mark:
            attrs["_collective"] = mark["collective"]
    _rename(definitions, renamed)
    return definitions, own_attrs


def _narrow(definition: NodeDef, mark: Mapping[str, Any], helpers: Mapping[str, NodeDef]) -> None:
    """Undo `_widen`. It follows edges, not names, since another tool may have renamed nodes."""
    wide = definition
    for _ in range(2):  # past the cast of the first result, if it has one
        if wide is definition or wide.op == "Cast":
            found = helpers.get(wide.input[0].partition(":")[0]) if wide.input else None
            if found is None:
                raise damaged(definition)
            wide = found
    name, note = definition.name, definition.attr[MARK].s
    definition.CopyFrom(wide)
    definition.name, definition.attr[MARK].s = name, note
    try:
        for key, number in mark["wide"].items():
            definition.attr[key].type = number
    except (TypeError, ValueError):
        raise damaged(definition) from None


def _rename(definitions: Iterable[NodeDef], names: Mapping[str, str]) -> None:
    def renamed(text: str) -> str:
        control, name, index = _INPUT.findall(text)[0]
        return f"{control}{names.get(name, name)}{index}"

    locations = {f"loc:@{old}".encode(): f"loc:@{new}".encode() for old, new in names.items()}
    for definition in definitions if names else ():
        definition.name = names.get(definition.name, definition.name)
        definition.input[:] = [renamed(text) for text in definition.input]
        if "_class" in definition.attr:
            entries = definition.attr["_class"].list.s
            entries[:] = [locations.get(entry, entry) for entry in entries]
