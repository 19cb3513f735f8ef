"""The loop form's instructions as C expressions, with NumPy's results.

The exceptions are those of eager CuPy: float32 denormals are zero, and a float that does not fit
the integer that it is cast to gives what the card gives.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.ir.dtypes import DType, dtype_info, is_bool, is_float, is_signed
from workbench.jit.loops import Instruction

_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_OPERATORS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
_C_NAMES = {"absolute": "fabs", "power": "pow"}


def c_type(dtype: DType) -> str:
    return dtype_info(dtype).cuda or ""


def literal(value: Any, dtype: DType) -> str:
    """It has exactly that type, so that no float32 arithmetic is done in double."""
    number: Any = np.asarray(value, dtype)[()]
    if is_bool(dtype):
        return str(number).lower()
    if not is_float(dtype):
        text = f"{number}" if abs(int(number)) < 2**31 else f"{int(number) % 2**64:#x}ull"
        return f"({c_type(dtype)}){text}"
    if np.isfinite(number):
        forms = np.format_float_positional(number, trim="0"), np.format_float_scientific(number)
        text = min(forms, key=len)  # `str` would depend on NumPy's print options
        text += "f" * (dtype.itemsize == 4)
        return f"({text})" if text.startswith("-") else text
    bits = number.view(f"u{dtype.itemsize}")
    reader = "__int_as_float" if dtype.itemsize == 4 else "__longlong_as_double"
    return f"{reader}({bits:#x} /* {number} */)"


def may_doubt(instruction: Instruction, body: Sequence[Instruction]) -> bool:
    """Whether it is an integer division that some inputs make undefined."""
    if instruction.op not in ("divide", "fmod") or is_float(instruction.dtype):
        return False
    op, dtype, _, value = body[instruction.arguments[1]]
    return op != "const" or np.frombuffer(value, dtype).item() in (0, -1)


def guarded_divisor(x: str, y: str, dtype: DType) -> str:
    undefined = f"{y} == 0"
    if is_signed(dtype):
        undefined += f" || ({y} == -1 && {x} == {literal(np.iinfo(dtype).min, dtype)})"
    return f"divisor({y}, {undefined}, doubt)"


def expression(op: str, dtype: DType, *arguments: str) -> str:
    """`dtype` is the result's. The caller assigns to that type, which narrows C's promotions."""
    x = arguments[0]
    if op in ("copy", "cast"):
        return x if op == "copy" else f"({c_type(dtype)}){x}"
    if op == "where":
        return "{} ? {} : {}".format(*arguments)
    if op in _OPERATORS:
        return f" {_OPERATORS[op]} ".join(arguments)
    if op in ("maximum", "minimum"):
        return f"{op}({', '.join(arguments)})"
    return _of_floats(op, dtype, arguments) if is_float(dtype) else _exact(op, dtype, arguments)


def _of_floats(op: str, dtype: DType, arguments: Sequence[str]) -> str:
    x, suffix = arguments[0], "f" * (dtype.itemsize == 4)
    if op in _ARITHMETIC:
        return f" {_ARITHMETIC[op]} ".join(arguments)
    if op == "negative":
        return f"-{x}"
    if op == "expit":
        return f"1 / (1 + exp{suffix}(-{x}))"
    return f"{_C_NAMES.get(op, op)}{suffix}({', '.join(arguments)})"


def _exact(op: str, dtype: DType, arguments: Sequence[str]) -> str:
    """Signed overflow is undefined in C, so what may wrap around is computed unsigned."""
    x, unsigned = arguments[0], "(unsigned long long)" if dtype.itemsize == 8 else "(unsigned)"
    if op in ("divide", "fmod"):
        return f"{x} {'/' if op == 'divide' else '%'} {arguments[1]}"
    if op in _ARITHMETIC:
        return f" {_ARITHMETIC[op]} ".join(unsigned + value for value in arguments)
    return {
        "invert": f"!{x}" if is_bool(dtype) else f"~{x}",
        "negative": f"-{unsigned}{x}",
        "absolute": f"{x} < 0 ? -{unsigned}{x} : {x}" if is_signed(dtype) else x,
        **dict.fromkeys(("floor", "ceil", "rint"), x),
    }[op]
