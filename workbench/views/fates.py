"""What the passes made of each of the user's nodes, in words for the canvas and the inspector."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from workbench.ir.node import Node, producer
from workbench.views.document import Document, sentence

if TYPE_CHECKING:
    from workbench.runtime.explanation import Explanation

UNTOUCHED: Document = {"fate": None, "changes": [], "cluster": None, "fusion": ""}
_FATES = {"fold": "folded", "simplify": "simplified", "merge duplicates": "merged"}


def fates_of(nodes: Mapping[str, Node], explanation: "Explanation") -> dict[str, Document]:
    """For each node that the step needs, the fields of `UNTOUCHED`."""
    changes = defaultdict(list)
    for change in explanation.changes:
        if change.stage != "cluster":
            for name in change.nodes:
                changes[name].append(
                    {"stage": change.stage, "result": change.result, "reason": change.reason}
                )
    needed = [node for name, node in nodes.items() if name in explanation.placement]
    stages = {stage: {n.name: n.op for n in explanation.stages[stage]} for stage in _FATES}
    fates = {node.name: _fate(node, stages) for node in needed}
    members = {name: cluster.name for cluster in explanation.clusters for name in cluster.nodes}
    outlines = _outlines(needed, members, explanation.unclustered)

    def fusion(name: str) -> str:
        if name in members:
            return ""
        if name in explanation.unclustered:
            return sentence(f"in no cluster: {explanation.unclustered[name]}")
        if stages["merge duplicates"].get(name) == "Const" and members:
            return "Its value is compiled into each cluster that reads it."
        return "It does not run, so there is nothing to compile." if fates[name] and members else ""

    return {
        name: {
            "fate": fate,
            "changes": changes[name],
            "cluster": outlines.get(name),
            "fusion": fusion(name),
        }
        for name, fate in fates.items()
    }


def _fate(node: Node, stages: Mapping[str, Mapping[str, str]]) -> str | None:
    """Why a node has no work of its own left: a pass removed it, or made a constant of it."""
    for stage, ops in stages.items():
        if node.name not in ops or ops[node.name] == "Const" != node.op:
            return _FATES[stage]
    return None


def _outlines(
    needed: list[Node], members: Mapping[str, str], unclustered: Mapping[str, str]
) -> dict[str, str]:
    """A cluster's outline also takes in the constants and removed nodes that only it reads."""
    outlines = dict(members)
    read_by: defaultdict[str, set[str | None]] = defaultdict(set)
    for node in reversed(needed):
        readers = read_by[node.name]
        free = node.name not in members and node.name not in unclustered
        if free and len(readers) == 1 and (cluster := readers.pop()):
            outlines[node.name] = cluster
        for tensor in node.data_inputs:
            read_by[producer(tensor)].add(outlines.get(node.name))
    return outlines
