"""The palette: every op that a person may add, with the words that they may look for it by."""

from typing import Any

from workbench.ir.registry import OPS, OpDef
from workbench.views.documents import VERSION
from workbench.views.documents.graphs import PaletteDocument, PaletteEntry

_COMMON = {
    "Const": "constant matrix vector number scalar",
    "Placeholder": "input feed",
    "VariableV2": "variable weight parameter state",
    "MatMul": "matrix multiply product dot @",
    "AddV2": "add plus +",
    "Sub": "subtract minus -",
    "Mul": "multiply times *",
    "RealDiv": "divide division normalise normalize /",
    "Sum": "total reduce norm",
    "Mean": "average",
    "Square": "squared norm",
    "Sqrt": "square root norm",
    "Transpose": "T",
    "Reshape": "flatten",
    "Relu": "activation",
    "Tanh": "activation",
    "Assign": "update store =",
    "Identity": "copy output",
    "Cast": "astype convert dtype",
}
_ALIASES = {
    "Neg": "negate negative",
    "Pow": "power **",
    "Abs": "absolute magnitude",
    "Exp": "exponential",
    "ConcatV2": "concatenate join",
    "Pack": "stack",
    "Unpack": "unstack",
    "GatherV2": "take index lookup",
    "SelectV2": "where if",
    "MatrixInverse": "inv",
    "RandomStandardNormal": "randn gaussian noise",
    "RandomUniform": "rand noise",
    "Range": "arange",
    "Conv2D": "convolution",
    "Less": "<",
    "Greater": ">",
    "Equal": "==",
}
# By the module that holds an op's own rules, in the order shown.
_FAMILIES = {
    "Element-wise": ("elementwise", "conversions"),
    "Reductions": ("reductions",),
    "Matrices": ("linalg", "solvers", "einsum"),
    "Shapes and slices": ("layout", "slicing", "sources", "arrays"),
    "Neural networks": ("nn",),
    "Random": ("random",),
    "Variables": ("variables",),
}
FAMILY_ORDER = ("Your own", "Common", *_FAMILIES, "Other")
# Older twins of an op that is there, under a name that would mislead.
_SUPERSEDED = {"Variable", "Add"}


def palette_document() -> PaletteDocument:
    """
    >>> [entry["op"] for entry in palette_document()["entries"] if "divide" in entry["aliases"]]
    ['RealDiv']
    """
    others = sorted(n for n in OPS.keys() - _COMMON.keys() - _SUPERSEDED if not OPS[n].is_internal)
    entries: list[PaletteEntry] = [
        {
            "op": name,
            "help": OPS[name].summary,
            "aliases": (_COMMON | _ALIASES).get(name, "").split(),
            "family": family_of(OPS[name]),
            "inputs": [part.partition(":")[0] for part in OPS[name].signature.split()],
        }
        for name in (*_COMMON, *others)
    ]
    entries.sort(key=lambda entry: FAMILY_ORDER.index(entry["family"]))
    return PaletteDocument(version=VERSION, entries=entries)


def family_of(op: OpDef) -> str:
    if op.is_custom:
        return "Your own"
    if op.name in _COMMON:
        return "Common"
    rules: list[Any] = [op.infer, op.kernel, op.gradient]
    for rule in rules:  # a shared one, such as `like_input`, tells nothing, so the next is asked
        module = getattr(getattr(rule, "func", rule), "__module__", None) or ""
        for family, homes in _FAMILIES.items():
            if not {*homes}.isdisjoint(module.split(".")):
                return family
        wrapped = (cell.cell_contents for cell in getattr(rule, "__closure__", None) or ())
        rules += [each for each in wrapped if callable(each) and each not in rules]  # by `per_call`
    return "Other"
