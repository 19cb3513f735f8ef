"""Prints docs/ops.md from the op registry. `make docs` saves it."""

from workbench.ir import dtypes
from workbench.ir.attrs import REQUIRED
from workbench.ir.registry import OPS
from workbench.jupyter.editor.palette import FAMILY_ORDER, family_of

HEADING = """\
# Ops

<!-- `make docs` writes this page from the op registry. -->

`wb.op("Sum", x, [0], keep_dims=True)` makes any of these {count} ops. Each has TensorFlow's name,
attrs and meaning, with [a few differences](graphs.md#building). Operators and
[NumPy's functions](numpy.md) make them too. They are grouped as in the editor's palette.

| column | has |
| --- | --- |
| op | its inputs, then its attrs with their defaults, or `...` for none. `*values` is a list. |
| dtypes | of its first input. "inexact" is float or complex, and "real" integer or float. |
| gradient | whether `wb.gradients` has a rule for it |
| JIT | whether it can join a [cluster](compiler.md#the-jit) |
"""
FAMILIES = {
    "any": dtypes.ANY,
    "number": dtypes.NUMBER,
    "real": dtypes.REAL,
    "inexact": dtypes.INEXACT,
    "float": dtypes.FLOAT,
    "integer": dtypes.INTEGER,
}


def page():
    ops = [op for name, op in sorted(OPS.items()) if name[0] != "_"]
    lines = [HEADING.format(count=len(ops))]
    for family in sorted({*map(family_of, ops)}, key=FAMILY_ORDER.index):
        lines += [f"## {family}\n", "| op | does | dtypes | gradient | JIT |", "| --- " * 5 + "|"]
        lines += [_row(op) for op in ops if family_of(op) == family]
        lines.append("")
    lines += ["## Made by passes and by TensorFlow's optimiser\n", "| op | does |", "| --- | --- |"]
    lines += [f"| `{name}` | {_cell(op.summary)} |" for name, op in OPS.items() if name[0] == "_"]
    return "\n".join(lines)


def _row(op):
    inputs = [part.split(":") for part in op.signature.split()]
    parameters = ["*" * kind.startswith("N*") + name for name, kind in inputs]
    parameters += [f"{name}={_default(attr.default)}" for name, attr in op.attrs.items()]
    first = inputs[0][1].removeprefix("N*") if inputs else ""
    cells = [
        f"`{op.name}({', '.join(parameters)})`",
        _cell(op.summary),
        _dtypes(op.types[first]) if first in op.types else first,
        "yes" * (op.gradient is not None),
        "yes" * op.fusable,
    ]
    return f"| {' | '.join(cells)} |"


def _default(value):
    if value is REQUIRED or callable(value):
        return "..."
    if isinstance(value, float):
        return f"{value:g}"
    return repr(value if isinstance(value, int | tuple | None) else str(value))


def _dtypes(allowed):
    words = []
    for name, family in FAMILIES.items():
        if family <= allowed:
            words.append(name)
            allowed = allowed - family
    return ", ".join(words + sorted(map(str, allowed)))


def _cell(text):
    return text.replace("|", "\\|").replace("*", "\\*").replace("<", "&lt;")


if __name__ == "__main__":
    print(page())
