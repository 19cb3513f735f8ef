"""The ways to sort a trace's work into the rows of a table. Each names the row of a span."""

import linecache
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.trace.span import Span

if TYPE_CHECKING:
    from workbench.trace.trace import Trace

By: TypeAlias = Literal["node", "op", "scope", "device", "line"]
GROUPINGS: tuple[By, ...] = get_args(By)
BY_STEP: tuple[By, ...] = ("scope", "device", "line")
"""A row of these is made of many ops, so one call of it is all that it does in a step."""
Namer: TypeAlias = Callable[[Span], str]
_TOP = "(top level)"


def namer(trace: "Trace", by: By) -> Namer:
    match by:
        case "node":
            return lambda span: span.name
        case "op":
            return _op_type
        case "device":
            short = cache(where)
            return lambda span: short(span.device)
        case "scope" if any(span.nodes for span in trace.spans) or not trace.spans:
            return _scope
        case "scope":
            raise FailedPreconditionError(
                "Scopes need a graph's nodes, and this trace's spans name none. "
                "Group by node, op or device."
            )
        case "line":
            return _line_namer(graph_of(trace, "Grouping by source line"))
    raise InvalidArgumentError(
        f"A summary cannot be by {by!r}. Choose one of: {', '.join(GROUPINGS)}."
    )


def graph_of(trace: "Trace", purpose: str) -> Graph:
    if trace.graph is None:
        raise FailedPreconditionError(
            f"{purpose} needs the graph, and this trace has none: another program wrote it, or its "
            "steps ran several graphs. A trace from session.trace(...) has its graph."
        )
    return trace.graph


def where(device: str) -> str:
    """A device's name, as short as is clear."""
    return device.short_name if isinstance(device, DeviceInfo) else DeviceInfo(device).short_name


def _op_type(span: Span) -> str:
    if span.op == "_Cluster":
        return "fused cluster"
    return span.direction or span.op or (span.kind if span.nodes else span.name)


def _scope(span: Span) -> str:
    """The innermost scope that holds all the span's nodes."""
    if span.kind == "plan":
        return span.name
    if len(span.nodes) == 1:
        return span.nodes[0].rpartition("/")[0] or _TOP
    levels = zip(*(node.split("/")[:-1] for node in span.nodes), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, levels)
    return "/".join(names[0] for names in shared) or _TOP


def _line_namer(graph: Graph) -> Namer:
    sources = {node.name: node.source for node in graph if node.source}
    if not sources:
        raise FailedPreconditionError(
            "This graph's nodes have no source lines, since they came from a file or the canvas. "
            "Group by node or scope."
        )

    name = cache(_lines_text)

    def line(span: Span) -> str:
        lines = frozenset(sources[node] for node in span.nodes if node in sources)
        return span.name if span.kind == "plan" else name(lines)

    return line


def _lines_text(lines: frozenset[tuple[str, int]]) -> str:
    """The first line's text tells apart the cells of a notebook, which have no names."""
    if not lines:
        return "(no source)"
    (file, first), (last_file, last) = min(lines), max(lines)
    path = PurePath(file)
    in_cell = path.parent.name.startswith("ipykernel_") or file.startswith("<")
    place = "line " if in_cell else f"{path.name}:"
    more = "" if len(lines) == 1 else f"-{last}" if file == last_file else " and elsewhere"
    return f"{place}{first}{more}  {linecache.getline(file, first).strip()}".rstrip()
