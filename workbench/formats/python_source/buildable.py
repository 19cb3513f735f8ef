"""The part of a graph that builders can make, and what to say about the rest.

The editor leaves half-built nodes, and a file may hold any op under any name. Such a node is left
out, with a comment. Where others can still be built on its output, a placeholder stands in for it.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from workbench.errors import InvalidArgumentError
from workbench.formats.python_source.literals import literal
from workbench.graph.scope import check_name
from workbench.ir.device_names import as_request
from workbench.ir.dtypes import ANY
from workbench.ir.inference import make_node
from workbench.ir.node import Node, edge, producer, spec_of
from workbench.ir.registry import OPS
from workbench.ops.plumbing import RUNTIME_OPS


class Buildable(NamedTuple):
    nodes: dict[str, Node]
    remarks: dict[str | None, list[str]]
    """By the node that they come before. Those under None come last."""


def buildable(graph: Mapping[str, Node]) -> Buildable:
    problems: dict[str, str] = {}
    for name, node in graph.items():
        if problem := _problem(node, graph, problems):
            problems[name] = problem
    read = {t for name, node in graph.items() if name not in problems for t in node.data_inputs}
    nodes: dict[str, Node] = {}
    remarks: dict[str | None, list[str]] = {}
    stand_ins: dict[str, str] = {}
    pending: list[str] = []
    for name, node in graph.items():
        made = []
        if name in problems:
            pending.append(f"Left out: {node.op} {name!r} {problems[name]}")
            for index, (dtype, shape) in enumerate(node.outputs):
                if (tensor := edge(name, index)) in read:
                    label = tensor if _is_name(tensor) else f"stand_in_{len(stand_ins) + 1}"
                    while label != name and label in graph:
                        label += "_"
                    stand_ins[tensor] = label
                    attrs = {"dtype": dtype, "shape": shape}
                    made.append(make_node({}, label, "Placeholder", attrs=attrs))
            pending[-1] += " A placeholder stands in." * bool(made)
        else:
            made.append(_adapted(node, stand_ins, problems))
        if made and pending:
            remarks[made[0].name], pending = pending, []
        nodes.update((each.name, each) for each in made)
    return Buildable(nodes, remarks | ({None: pending} if pending else {}))


def _problem(node: Node, graph: Mapping[str, Node], problems: Mapping[str, str]) -> str | None:
    if node.obstacle is not None:
        return node.obstacle.reason
    if node.op not in OPS or node.op in RUNTIME_OPS:
        return "is of an op that only a session adds."
    if not _is_name(node.name):
        return "has a name that only a file can give."
    try:
        as_request(node.device)
    except InvalidArgumentError:
        return f"asks for {node.device!r}, which is not a device name."
    if not problems:
        return None
    needed = [
        producer(tensor)
        for index, tensor in enumerate(node.data_inputs)
        if spec_of(graph, tensor).dtype not in ANY or (index == 0 and OPS[node.op].writes_variable)
    ]
    missing = [name for name in (*needed, *node.control_inputs) if name in problems]
    return f"needs {missing[0]!r}." if missing else None


def _is_name(name: str) -> bool:
    try:
        return bool(check_name(name))
    except InvalidArgumentError:
        return False


def _adapted(node: Node, stand_ins: Mapping[str, str], problems: Mapping[str, str]) -> Node:
    """`node` on its stand-ins, without the private attrs that source cannot hold."""
    attrs = dict(node.attrs)
    for key in [key for key in attrs if key.startswith("_")]:
        try:
            literal(attrs[key])
        except TypeError:
            del attrs[key]
    if problems and "_class" in attrs:
        partners = attrs.pop("_class")
        if kept := tuple(p for p in partners if p.removeprefix("loc:@") not in problems):
            attrs["_class"] = kept
    if not problems and len(attrs) == len(node.attrs):
        return node
    inputs = tuple(stand_ins.get(tensor, tensor) for tensor in node.data_inputs)
    return node._replace(data_inputs=inputs, attrs=MappingProxyType(attrs))
