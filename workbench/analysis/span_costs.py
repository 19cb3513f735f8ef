"""The cost of each op of a trace, worked out from the user's graph and the sizes of the feeds.

It needs nothing of the session, so it holds for a remote step and for a trace from a file.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

from workbench.ir.node import Node, TensorSpec, producer, spec_of
from workbench.ir.shapes import Shape, is_known
from workbench.ops.costs import Cost, fused_cost, node_cost
from workbench.passes.fed_shapes import with_shapes
from workbench.trace.span import Span
from workbench.trace.trace import Trace


def span_costs(trace: Trace) -> list[Cost | None]:
    """One for each of `trace.spans`. A copy has its bytes; other spans that are no op have None.

    >>> with wb.Graph() as g:
    ...     y = -wb.placeholder("float32", (None, 2), name="x")
    >>> span_costs(wb.Session(g).trace(y, {"x": [[1, 2], [3, 4]]}))
    [None, None, Cost(flops=4, nbytes=32), None]
    """
    graph = {node.name: node for node in trace.graph or ()}
    fed: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for span in trace.spans:
        if span.kind == "feed":
            fed[span.step][span.name.removesuffix(":0")] = span.nbytes
    # Most steps are fed alike, and share their shapes and costs.
    kinds: dict[Hashable, tuple[Mapping[str, Node], dict[Hashable, Cost | None]]] = {}
    by_step = {}
    for step in {span.step for span in trace.spans}:
        if (key := tuple(fed[step].items())) not in kinds:
            shapes = {t: _fed_shape(graph, t, size, trace) for t, size in fed[step].items()}
            kinds[key] = with_shapes(graph, shapes), {}
        by_step[step] = kinds[key]

    costs: list[Cost | None] = []
    for span in trace.spans:
        if span.kind == "op" and graph:
            nodes, known = by_step[span.step]
            if (work := (span.name, span.nbytes, len(span.nodes))) not in known:
                known[work] = _op_cost(span, nodes)
            costs.append(known[work])
        else:
            costs.append(Cost(0, span.nbytes) if span.kind == "copy" and span.nbytes else None)
    return costs


def _fed_shape(graph: Mapping[str, Node], tensor: str, nbytes: int, trace: Trace) -> Shape:
    """The shape that the trace notes. Failing that, the bytes fed give one unknown size."""
    try:
        dtype, shape = spec_of(graph, tensor)
    except (KeyError, IndexError, ValueError):  # another program's trace
        return None
    if is_known(shape):
        return shape
    if TensorSpec(dtype, noted := trace.context.fed_shapes.get(tensor)).nbytes == nbytes:
        return noted
    if shape is None or shape.count(None) > 1:
        return None
    row = dtype.itemsize * math.prod(size for size in shape if size is not None)
    return tuple(nbytes // row if size is None else size for size in shape) if row else None


def _op_cost(span: Span, nodes: Mapping[str, Node]) -> Cost | None:
    if span.op != "_Cluster":
        return node_cost(nodes[span.name], nodes) if span.name in nodes else None
    if not all(name in nodes and nodes[name].obstacle is None for name in span.nodes):
        return None
    # A cluster also names the duplicates that were merged into its nodes. They ran once.
    twin: dict[str, str] = {}
    first: dict[Hashable, Node] = {}
    for node in (nodes[name] for name in span.nodes):
        node = node._replace(data_inputs=tuple(twin.get(t, t) for t in node.data_inputs))
        key = (node.op, node.data_inputs, repr(node.attrs)) if node.data_inputs else node.name
        twin[node.name] = first.setdefault(key, node).name
    members = list(first.values())
    outer = {t for node in members for t in node.data_inputs if producer(t) not in twin}
    return fused_cost(members, {tensor: spec_of(nodes, tensor) for tensor in outer}, span.nbytes)
