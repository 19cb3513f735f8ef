"""Saying where a NaN or an infinity came from, in terms of the numbers that went into it."""

from collections.abc import Sequence
from enum import Flag, auto
from typing import Any

import numpy as np

from workbench.ir.dtypes import Array, is_inexact
from workbench.ir.node import Node
from workbench.ir.registry import OPS


class Flaw(Flag):
    NONE = 0
    NAN = auto()
    INFINITY = auto()


_ZERO = "Add a small number to the divisor."
_ADVICE = {
    "Sqrt": "Keep its input from going below 0, as with np.maximum(x, 0).",
    **dict.fromkeys(("Log", "Rsqrt"), "Keep its input above 0, as with np.maximum(x, 1e-12)."),
    "Log1p": "Keep its input above -1.",
    **dict.fromkeys(("RealDiv", "Div", "FloorDiv", "FloorMod", "Reciprocal", "Inv"), _ZERO),
    **dict.fromkeys(("Acos", "Asin", "Atanh"), "Keep its input within -1 and 1, as with np.clip."),
}
_OVERFLOW = {"Exp": "Subtract the largest value first, as wb.softmax does."}


def flaws_of(values: Sequence[Array]) -> Flaw:
    """
    >>> flaws_of([np.array([1, np.inf]), np.array([2])])
    <Flaw.INFINITY: 2>
    """
    found = Flaw.NONE
    for value in values:
        if is_inexact(value.dtype) and not np.isfinite(value).all():
            found |= Flaw.NAN if np.isnan(value).any() else Flaw.NONE
            found |= Flaw.INFINITY if np.isinf(value).any() else Flaw.NONE
    return found


def diagnose(
    node: Node, inputs: Sequence[Array], outputs: Sequence[Array], flaw: Flaw
) -> tuple[str, tuple[int, ...], list[int]]:
    """For a node that made `flaw`: a few sentences, the index of the first such element, and the
    positions of the inputs that brought an infinity to it."""
    test, word = (np.isnan, "NaN") if flaw is Flaw.NAN else (np.isinf, "an infinity")
    output = next(value for value in outputs if flaw in flaws_of([value]))
    marks = test(output)
    index = tuple(int(i) for i in np.unravel_index(np.argmax(marks), output.shape))
    extent = f" in {np.count_nonzero(marks):,} of {output.size:,} elements" * (output.size > 1)
    where = f", first at {list(index)}" * (output.size > 1)
    if not inputs:
        return _of_a_source(node, f"{word}{extent}{where}", flaw), index, []

    text = f"{node.op} {node.name!r} made {word}{extent}{where}"
    if OPS[node.op].broadcasts:
        inputs = [np.broadcast_to(value, output.shape)[index] for value in inputs]
        operands = ", ".join(map(_exactly, inputs))
        text += f": {node.op}({operands}) is {output[index].item():.6g}"
    infinite = [i for i, value in enumerate(inputs) if Flaw.INFINITY in flaws_of([value])]
    if infinite:
        return f"{text}.", index, infinite
    return " ".join(filter(None, [f"{text}.", _advice(node, inputs, output, flaw)])), index, []


def _exactly(number: Any) -> str:
    """The fewest digits that give this number in its dtype: rounded, 1.0000001 would be blameless.

    >>> _exactly(np.float32(1.0000001)), _exactly(np.float32(0.1)), _exactly(np.float64(100))
    ('1.0000001', '0.1', '100')
    """
    return str(number).removesuffix(".0")


def _of_a_source(node: Node, what: str, flaw: Flaw) -> str:
    if node.op == "_Arg":
        return f"The feed for {node.origins[0]!r} already holds {what}. Check the data."
    if OPS[node.op].is_variable:
        too = ", for infinities too" if flaw is Flaw.INFINITY else ""
        return (
            f"The variable {node.name!r} already holds {what}. If an earlier step put it there, "
            f"search several steps after a reset{too}."
        )
    return f"{node.op} {node.name!r} holds {what}."


def _advice(node: Node, inputs: Sequence[Array], output: Array, flaw: Flaw) -> str:
    """The inputs are finite. So an infinity is an overflow, unless the op has a pole there."""
    divides = _ADVICE.get(node.op) == _ZERO
    if node.op in _ADVICE and not (divides and inputs[-1].all()):
        return _ADVICE[node.op]
    if node.op == "Pow" and inputs[0].real <= 0 and (flaw is Flaw.NAN or inputs[0] == 0):
        return "Keep its base above 0."
    if flaw is Flaw.NAN:
        return "Its inputs are finite."
    limit = f"{output.dtype} holds numbers up to {float(np.finfo(output.dtype).max):.3g}."
    return f"{limit} {_OVERFLOW.get(node.op, '')}".rstrip()
