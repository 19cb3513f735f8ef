"""Our own fields in a GraphDef: one private attr per node that needs any, holding versioned JSON.

TensorFlow and other readers pass over an attr whose name starts with "_". A node's premises are
among the fields, so that an edit after loading outdates what it would have before.
"""

import json
from collections.abc import Mapping
from typing import Any

from workbench.edit.settling import settled
from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.formats.wire.graph_pb2 import NodeDef
from workbench.ir.dtypes import as_dtype, is_float
from workbench.ir.node import Node, Premise, TensorSpec, edges_of, output_specs
from workbench.ir.premises import BuiltFor, GradientOf, Outdated, gradient_of, outdated_reason
from workbench.ir.shapes import as_shape

MARK = "_workbench"
VERSION = 1

Record = dict[str, Any]
_CHANGED = "the formula had changed when it was saved"
_FIELDS = {
    "version": int,
    "first": bool,  # this file was written with `versions` at its end
    "name": str,  # the node's real name, which TensorFlow would refuse
    "saved_as": str,  # what it was called instead; if that changed, another tool renamed it
    "initializer": str,  # the node that gives this variable its first value
    "parts": list,  # the nodes that exist only for that
    "collective": int,  # this node's rank in an all-reduce
    "helper": bool,  # added for TensorFlow's sake; whoever reads it really reads its input
    "shape": list,  # this variable's partly known shape, or a scalar placeholder's in an old file
    "validate_shape": bool,  # this Assign's own, which TensorFlow must not see as true
    "op": str,  # the node's real op, which TensorFlow lacks for this dtype
    "wide": dict,  # a helper runs this node's op in wider dtypes; these are its real type attrs
    "position": list,  # where the node is on the canvas
    "open": list,  # the ports that nothing is connected to; `input` has only the others
    "unfinished": int,  # this node is half built, and has so many outputs to connect to
    "premises": list,  # the shapes or the formula that this node was derived from
}


def read_mark(definition: NodeDef) -> dict[str, Any]:
    if MARK not in definition.attr:
        return {}
    try:
        fields = json.loads(definition.attr[MARK].s)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("version"), int):
        raise damaged(definition)
    if fields["version"] > VERSION:
        raise UnimplementedError(
            f"It was saved by a newer workbench, in version {fields['version']} of our fields, and "
            f"this one reads up to {VERSION}. Upgrade dataflow-workbench."
        )
    if not all(isinstance(fields[key], kind) for key, kind in _FIELDS.items() if key in fields):
        raise damaged(definition)
    return fields


def add_mark(definition: NodeDef, **fields: Any) -> None:
    merged = {"version": VERSION, **read_mark(definition), **fields}
    definition.attr[MARK].s = json.dumps(merged).encode()


def damaged(definition: NodeDef) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"The attr {MARK!r} of {definition.name!r} is damaged. Remove it, or save the graph again."
    )


def premise_records(nodes: Mapping[str, Node]) -> dict[str, list[Record]]:
    """By node. A gradient's first node lists its tensors, and the others name that node."""
    by_id = {node.id: node for node in nodes.values()}
    firsts: dict[GradientOf, str] = {}

    def record(name: str, premise: Premise) -> Record | None:
        if isinstance(premise, BuiltFor):
            specs = [spec for spec in premise.inputs if spec]
            if all(is_float(spec.dtype) and spec.shape is None for spec in specs):
                return None  # true of most nodes, whose ops mean the same for every float
            inputs = [spec and [spec.dtype.name, spec.shape] for spec in premise.inputs]
            return {"call": premise.call, "inputs": inputs}
        if isinstance(premise, GradientOf) and premise.holds:
            if (first := firsts.setdefault(premise, name)) != name:
                return {"with": first}
            return {"gradient": edges_of(premise.tensors, by_id)}
        return {"outdated": premise.why if isinstance(premise, Outdated) else _CHANGED}

    found = {name: [record(name, p) for p in node.premises] for name, node in nodes.items()}
    return {name: [*filter(None, records)] for name, records in found.items() if any(records)}


def with_premises(nodes: dict[str, Node], stored: Mapping[str, Any]) -> dict[str, Node]:
    """`nodes` with the premises of `premise_records`. Another program may have removed some."""
    records: dict[str, list[Record]] = {n: r for n, r in stored.items() if r and n in nodes}
    tensors, gradients = output_specs(nodes.values() if records else ()), dict[str, Premise]()

    def premise(name: str, record: Record) -> Premise | None:
        if "call" in record:
            return BuiltFor(str(record["call"]), tuple(map(_spec, record["inputs"])))
        if "outdated" in record:
            return Outdated(str(record["outdated"]))
        if (first := record.get("with", name)) not in gradients:
            named = next((r["gradient"] for r in records.get(first, ()) if "gradient" in r), ())
            if not named or not all(tensor in tensors for tensor in named):
                return None
            gradients[first] = gradient_of(nodes, named)
        return gradients[first]

    marked = dict(nodes)
    for name, found in records.items():
        try:
            premises = tuple(filter(None, (premise(name, record) for record in found)))
        except (AttributeError, LookupError, TypeError, ValueError, InvalidArgumentError):
            raise damaged(NodeDef(name=name)) from None
        marked[name] = nodes[name]._replace(premises=premises)
    is_fine = not any(outdated_reason(marked[name], marked) for name in records)
    return marked if is_fine else settled(marked, nodes)


def _spec(stored: Any) -> TensorSpec | None:
    if stored is None:
        return None
    dtype, shape = stored
    return TensorSpec(as_dtype(str(dtype)), as_shape(shape))
