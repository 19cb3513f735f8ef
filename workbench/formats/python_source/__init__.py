"""A graph as the Python that a person would have written to build it.

calls            finds which nodes each call made
spellings        proposes ways to write a call, and tries them out
statements       names the results, nests calls in expressions, and puts them in `with` blocks
literals, code   values as source, and source as lines

The editor leaves half-built nodes, and a file may hold any op under any name. Such a node is left
out, with a comment. Where others can still be built on its output, a placeholder stands in for it.
"""

from collections.abc import Collection, Mapping
from types import MappingProxyType

import numpy as np

from workbench.base.units import format_bytes
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.formats.python_source.calls import Calls
from workbench.formats.python_source.code import INDENT
from workbench.formats.python_source.literals import is_packed, literal
from workbench.formats.python_source.statements import Identifiers, Statements
from workbench.formats.reading import out_of_memory_explained
from workbench.graph.graph import Graph
from workbench.ir.device_names import as_request
from workbench.ir.dtypes import ANY
from workbench.ir.inference import make_node
from workbench.ir.node import Node, check_name, edge, producer, spec_of
from workbench.ir.registry import OPS

MAX_PACKED_BYTES = 16 * 2**20
"""For all the large constants together, but those that a formula gives."""


@out_of_memory_explained()
def to_python(
    graph: Graph, max_packed_bytes: int = MAX_PACKED_BYTES, taken: Collection[str] = ()
) -> str:
    """Source that binds `graph`, or another name if that is among the `taken`, which it leaves.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", (2, 1), name="x")
    ...     unit = x / np.sqrt(np.sum(x * x))
    >>> print(g.to_python())
    import numpy as np
    import workbench as wb
    <BLANKLINE>
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (2, 1), name="x")
        quotient = x / np.sqrt(np.sum(x * x))
    <BLANKLINE>
    """
    nodes, remarks = _buildable(graph.store.snapshot())
    values = [node.attrs["value"] for node in nodes.values() if node.op == "Const"]
    _check_size(values, max_packed_bytes)
    finder = Calls(nodes)
    calls = finder.find()
    identifiers = Identifiers(calls, taken)
    body = Statements(nodes, identifiers, finder.uses)
    for call in calls:
        body.add(call, remarks.get(call.first, ()))
    body.flush()
    body.remark(remarks.get(None, ()))
    text = "\n".join(body.lines if calls else [*body.lines, f"{INDENT}pass"])
    return f"{_imports(text)}\n\nwith wb.Graph() as {identifiers.graph}:\n{text}\n"


def _check_size(values: list[np.ndarray], limit: int) -> None:
    if sum(value.nbytes for value in values) <= limit:
        return
    if (total := sum(value.nbytes for value in values if is_packed(value))) > limit:
        raise ResourceExhaustedError(
            f"The graph's constants take {format_bytes(total)}, and source code holds at most "
            f"{format_bytes(limit)}. Write it to a file with graph.save(path)."
        )


def _imports(text: str) -> str:
    standard = "".join(f"import {name}\n" for name in ("base64", "zlib") if f"{name}." in text)
    numpy = "import numpy as np\n" * ("np." in text)
    return standard + "\n" * bool(standard) + numpy + "import workbench as wb"


def _buildable(graph: Mapping[str, Node]) -> tuple[dict[str, Node], dict[str | None, list[str]]]:
    """The nodes that builders can make, and remarks on the rest.

    A remark is under the name of the node that it comes before, or under None if it comes last.
    """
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
    return nodes, remarks | {None: pending}


def _problem(node: Node, graph: Mapping[str, Node], problems: Mapping[str, str]) -> str | None:
    if node.obstacle is not None:
        return node.obstacle.reason
    if node.op not in OPS or OPS[node.op].is_runtime:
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
