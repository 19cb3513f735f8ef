"""float32 data that NumPy's promotion widened, because it met a float64 operand.

A region is a connected group of nodes that make or read float64. It is an accident if a Cast that
nobody wrote brings a large tensor into it. A graph that is float64 throughout has no such Cast.
"""

import linecache
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from workbench.analysis.findings.finding import Fed, Finding, editing
from workbench.analysis.findings.profile import LARGE, LEAST_SHARE, Profile
from workbench.base.unions import Unions
from workbench.edit.draft import Draft
from workbench.edit.unfinished import with_all_attrs, with_attrs
from workbench.edit.values import with_value
from workbench.errors import FailedPreconditionError
from workbench.ir.inference import make_node
from workbench.ir.node import Node, producer, spec_of

_WIDE, _NARROW = np.dtype("float64"), np.dtype("float32")
_UNNAMED = re.compile(r"(.*/)?Cast(_\d+)?")
_WRITTEN_OUT = re.compile(r"(astype\(|dtype\s*=|DstT\s*=)[\w.'\" ]*(float64|float\b|double|f8)")


def accidental_float64(profile: Profile) -> Iterator[Finding]:
    nodes = profile.nodes
    for region in _regions(nodes):
        if (accident := _first_accident(region, profile)) is None:
            continue
        cast, reader, culprit = accident
        ran = [node for node in region if node.name in profile.op_of]
        # A Cast goes, and the rest handle half the bytes. A cluster's nodes share its time evenly.
        works = [profile.op_of[node.name] for node in ran]
        cost = round(
            sum(
                work.ns / len(work.last.nodes) * (1 if _widens(node) else 0.5)
                for node, work in zip(ran, works, strict=True)
            )
        )
        if cost < LEAST_SHARE * profile.work_ns:
            continue
        is_fixable = all(map(_can_narrow, region))
        yield profile.finding(
            "float64",
            f"{cast.data_inputs[0]!r} is float32, but {reader.name!r} turns it into float64, "
            f"because of {culprit.name!r}.",
            f"{_story(culprit)} If 7 digits and values up to 3e38 are enough, convert it to "
            "float32 first: what follows will move half the bytes, and will give float32. "
            "Subtracting near-equal numbers can lose all 7, so compare the results afterwards.",
            cost,
            tuple(dict.fromkeys(node.name for node in (culprit, *ran))),
            dict.fromkeys(works),
            editing("Compute in float32", partial(_narrow, [node.name for node in region]))
            if is_fixable
            else None,
        )


def _regions(nodes: Mapping[str, Node]) -> list[list[Node]]:
    unions = Unions[str]()
    for name, node in nodes.items():
        for tensor in node.data_inputs if node.obstacle is None else ():
            if spec_of(nodes, tensor).dtype == _WIDE:
                unions.join(name, producer(tensor))
    regions = unions.groups(name for name in nodes if name in unions)
    return [[nodes[name] for name in region] for region in regions]


def _widens(node: Node) -> bool:
    return node.op == "Cast" and (node.attrs.get("SrcT"), node.attrs["DstT"]) == (_NARROW, _WIDE)


def _is_promotion(node: Node, profile: Profile) -> bool:
    """A Cast with a name of its own, or from a line that asks for float64, was meant."""
    if not (_widens(node) and node.name in profile.op_of and _UNNAMED.fullmatch(node.name)):
        return False
    if node.source is not None and _WRITTEN_OUT.search(linecache.getline(*node.source)):
        return False
    return (node.outputs[0].nbytes or profile.op_of[node.name].last.nbytes) >= LARGE


def _first_accident(region: Sequence[Node], profile: Profile) -> tuple[Node, Node, Node] | None:
    """The Cast, the op that it was for, and the node where that op's other operand began."""
    begins: dict[str, Node] = {}  # for each float64 that is not widened float32
    casts = {node.name: node for node in region if _is_promotion(node, profile)}
    for node in region:
        sources = [*map(producer, node.data_inputs)]
        wide = [begins[name] for name in sources if name in begins]
        if wide and (cast := next((casts[name] for name in sources if name in casts), None)):
            return cast, node, wide[0]
        if wide:
            begins[node.name] = wide[0]
        elif not _widens(node) and _starts_wide(node, profile.nodes):
            begins[node.name] = node
    return None


def _starts_wide(node: Node, nodes: Mapping[str, Node]) -> bool:
    return all(spec_of(nodes, tensor).dtype != _WIDE for tensor in node.data_inputs)


def _story(culprit: Node) -> str:
    if culprit.op == "Cast":
        return f"NumPy promotes {culprit.attrs['SrcT']} with float32 to float64."
    if culprit.op == "Const":
        return "That constant is float64, as NumPy's arrays and scalars are by default."
    return f"That {'feed' if culprit.op == 'Placeholder' else culprit.op} is float64."


def _can_narrow(node: Node) -> bool:
    """A variable or a random op has a dtype of its own, and some constants do not fit."""
    if node.op != "Const":
        return node.op == "Placeholder" or node.attrs.get("dtype") is None
    value = node.attrs["value"]
    with np.errstate(all="ignore"):
        narrow = value.astype(_NARROW)
    return bool(np.all((np.isinf(narrow) == np.isinf(value)) & ((narrow == 0) == (value == 0))))


def _narrow(names: Sequence[str], draft: Draft, _: Fed) -> None:
    """Every node keeps its name, and every placeholder its dtype, so the same call still works."""
    region, narrowed = [*map(draft.node, names)], dict[str, str]()
    if not (any(map(_widens, region)) and all(map(_can_narrow, region))):
        raise FailedPreconditionError(
            "This fix has been applied already, or its nodes have been changed. Trace again."
        )
    for node in region:
        node = node._replace(data_inputs=tuple(narrowed.get(t, t) for t in node.data_inputs))
        if node.op == "Const":
            node = with_value(node, node.attrs["value"].astype(_NARROW))
        elif node.op == "Placeholder":
            name = narrowed[node.name] = draft.free_name(f"{node.name}_float32")
            cast = make_node(draft.nodes, name, "Cast", node.name, attrs={"DstT": _NARROW})
            draft.put(cast._replace(device=node.device, source=node.source))
        elif node.op == "Cast" and {node.attrs["SrcT"], node.attrs["DstT"]} <= {_WIDE, _NARROW}:
            node = with_all_attrs(node, {})._replace(op="Identity", record=None)
        elif node.op == "Cast" and node.attrs["DstT"] == _WIDE:
            node = with_attrs(node, {"DstT": _NARROW})
        draft.put(node)
