"""Python variables for nodes: the node's own name where Python allows it."""

import builtins
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from workbench.formats.python_source.calls import Call

_LONGEST = 28
_RESERVED = {"graph", "np", "wb", "base64", "zlib", "_", *keyword.kwlist, *dir(builtins)}
_NOUNS = {
    "AddN": "total",
    "AddV2": "total",
    "Sum": "total",
    "Sub": "difference",
    "Mul": "product",
    "MatMul": "product",
    "BatchMatMulV2": "product",
    "RealDiv": "quotient",
    "Pow": "power",
    "Max": "largest",
    "Min": "smallest",
    "Abs": "magnitude",
    "StridedSlice": "part",
    "Placeholder": "x",
    "SelectV2": "chosen",
    "Reshape": "reshaped",
    "BroadcastTo": "stretched",
    "BroadcastGradientArgs": "axes",
    "SparseSoftmaxCrossEntropyWithLogits": "losses",
}


class Identifiers:
    """Nodes that someone named choose first, so `x` is never taken by a nameless placeholder."""

    def __init__(self, calls: Sequence[Call], taken: Collection[str]) -> None:
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()
        self.graph = self.fresh("graph_copy") if "graph" in taken else "graph"
        named = [
            node.name
            for node in (call.nodes[0] for call in calls if not call.has_default_name)
            if node.name.rpartition("/")[2].rstrip("0123456789").removesuffix("_") != node.op
        ]
        ends = Counter(name.rpartition("/")[2] for name in named)
        self._own: dict[str, str] = {}
        for name in sorted(named, key=lambda name: not name.isidentifier()):
            parts = name.split("/")
            self._own[name] = self.fresh("_".join(parts[-1 if ends[parts[-1]] == 1 else -2 :]))

    def of(self, call: Call) -> str:
        node = call.nodes[0]
        if node.name in self._own:
            return self._own[node.name]
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"V\d$", "", node.op))
        return self.fresh(_NOUNS.get(node.op, words.lower()))

    def fresh(self, wanted: str) -> str:
        # Python reads identifiers in this form, so two that differ only before it would be one.
        letters = unicodedata.normalize("NFKC", wanted[:_LONGEST])[:_LONGEST]
        kept = "".join(c if f"a{c}".isidentifier() else "_" for c in letters)
        stem = re.sub("_+", "_", kept).strip("_") or "node"
        stem = unicodedata.normalize("NFKC", stem if stem.isidentifier() else f"node_{stem}")
        name = f"{stem}_" if stem in _RESERVED else stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
