"""One node of a step, with what went in and what came out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.base.units import digits_for
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array, is_complex
from workbench.ir.shapes import format_shape

_MAX_ELEMENTS_PRINTED = 24
_MAX_TENSORS_PRINTED = 12


class FlawedElement(NamedTuple):
    """The first NaN or infinity in a node's output."""

    position: tuple[int, ...]
    broadcasts: bool
    """Whether the inputs line up with the output, and so have elements at that position too."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Where a debugger has stopped. Its arrays are read-only.

    >>> with wb.Graph() as g:
    ...     y = wb.op("Sqrt", wb.placeholder("float32", name="x"), name="y")
    >>> frame = wb.Session(g).debug(y, {"x": [4, 9]}).frame(y)
    >>> frame.op, frame.inputs["x"].tolist(), frame.value.tolist()
    ('Sqrt', [4.0, 9.0], [2.0, 3.0])
    """

    node: str
    op: str
    device: DeviceInfo
    step: int
    """Counted from 0, which is the step that the session would run next."""
    inputs: dict[str, Array]
    """By tensor name, in the node's order."""
    outputs: dict[str, Array]
    """Empty if the node has none, or has failed."""
    source: tuple[str, int] | None
    """The file and line that made the node."""
    reason: str = ""
    """Why the debugger stopped here, if there is more to say than that it was asked to."""
    cause: str | None = None
    """For a NaN that an infinity led to, the node that made the infinity."""
    flaw: FlawedElement | None = field(default=None, repr=False)
    """It is private, though it has no underscore."""

    @property
    def value(self) -> Array | None:
        """The first output."""
        return next(iter(self.outputs.values()), None)

    def __repr__(self) -> str:
        lines = [f"{self.node} = {self.op}({', '.join(self.inputs)}) on {self.device.label}"]
        lines += [self.reason] if self.reason else []
        for role, tensors in (("in ", self.inputs), ("out", self.outputs)):
            shown = [*tensors.items()][:_MAX_TENSORS_PRINTED]
            lines += [f"  {role} {name}: {_in_brief(value)}" for name, value in shown]
            lines += [f"  and {len(tensors) - len(shown)} more"] * (len(tensors) > len(shown))
        return "\n".join(lines)

    def _repr_html_(self) -> Any:
        from workbench.views.debug import frame_html

        return frame_html(self)


def _in_brief(value: Array) -> str:
    kind = f"{value.dtype} {format_shape(value.shape)}"
    if value.size <= _MAX_ELEMENTS_PRINTED:
        digits = max((digits_for(number, 4) for number in value.ravel().tolist()), default=4)
        text = np.array2string(value, precision=digits, separator=", ")
        return f"{kind} {' '.join(text.split())}"
    real = np.abs(value) if is_complex(value.dtype) else value
    finite = real[np.isfinite(real)]
    facts = []
    if finite.size:
        low, high = (
            f"{x:.{digits_for(x, 4)}g}" for x in (finite.min().item(), finite.max().item())
        )
        facts.append(f"from {low} to {high}")
    for word, test in (("NaN", np.isnan), ("infinite", np.isinf)):
        if count := np.count_nonzero(test(value)):
            facts.append(f"{count:,} {word}")
    return f"{kind}, {', '.join(facts)}"
