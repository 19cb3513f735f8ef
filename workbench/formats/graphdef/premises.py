"""Nodes' premises in a file, so that an edit after loading outdates what it would have before."""

from collections.abc import Mapping
from typing import Any

from workbench.edit.settling import settled
from workbench.errors import InvalidArgumentError
from workbench.formats.graphdef import marks
from workbench.formats.wire.graph_pb2 import NodeDef
from workbench.ir.dtypes import as_dtype
from workbench.ir.node import Node, Premise, TensorSpec, edges_of, output_specs
from workbench.ir.premises import BuiltFor, GradientOf, Outdated, gradient_of, outdated_reason

Record = dict[str, Any]
_CHANGED = "the formula had changed when it was saved"


def premise_records(nodes: Mapping[str, Node]) -> dict[str, list[Record]]:
    """By node. A gradient's first node lists its tensors, and the others name that node."""
    by_id = {node.id: node for node in nodes.values()}
    firsts: dict[GradientOf, str] = {}

    def record(name: str, premise: Premise) -> Record | None:
        if isinstance(premise, BuiltFor):
            specs = [spec for spec in premise.inputs if spec]
            if all(spec.dtype.kind == "f" and spec.shape is None for spec in specs):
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
    """`nodes` have their ids. Another program may have removed some since they were saved."""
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
            raise marks.damaged(NodeDef(name=name)) from None
        marked[name] = nodes[name]._replace(premises=premises)
    is_fine = not any(outdated_reason(marked[name], marked) for name in records)
    return marked if is_fine else settled(marked, nodes)


def _spec(stored: Any) -> TensorSpec | None:
    if stored is None:
        return None
    dtype, shape = stored
    sizes = None if shape is None else tuple(None if n is None else int(n) for n in shape)
    return TensorSpec(as_dtype(str(dtype)), sizes)
