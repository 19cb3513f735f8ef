"""Writing LLVM IR as text, with vectors that take Python's operators.

Nothing optimises this IR but the code generator, which keeps a compilation to milliseconds. So
the renderer writes the vectors and loops that it wants, in SSA form.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.ir.dtypes import DType, dtype_info, is_bool, is_float, is_signed

BOOL = np.dtype(bool)


def scalar_type(dtype: DType) -> str:
    return dtype_info(dtype).llvm or ""


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.functions: dict[object, FunctionBuilder] = {}
        self.shares_math = False
        """Whether exp and its kin are called, and not written out at each use."""

    def __str__(self) -> str:
        return "\n".join([*map(str, self.functions.values()), *self.declarations.values(), ""])


class FunctionBuilder:
    def __init__(
        self, module: Module, key: object, name: str, result: str, *parameters: str
    ) -> None:
        self.module, self.name, self.result = module, name, result
        self._header = f"define {result} @{name}({', '.join(parameters)}) nounwind {{"
        self._lines, self._count, self.block = ["entry:"], 0, "entry"
        module.functions[key] = self

    def __str__(self) -> str:
        return "\n".join([self._header, *self._lines, "}", ""])

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def value(self, instruction: str) -> str:
        self._count += 1
        self._lines.append(f"  %v{self._count} = {instruction}")
        return f"%v{self._count}"

    def _label(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _enter(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    @contextmanager
    def rarely(self, condition: str) -> Iterator[None]:
        """Code that runs only if `condition` holds, and is kept out of the way."""
        then, after = self._label("rare"), self._label("after")
        weights = '!prof !{!"branch_weights", i32 1, i32 10000}'
        self.do(f"br i1 {condition}, label %{then}, label %{after}, {weights}")
        self._enter(then)
        yield
        self.do(f"br label %{after}")
        self._enter(after)

    def loop(
        self,
        start: int | str,
        stop: int | str,
        step: int,
        body: Callable[[Any, Any], Any],
        carried: "Vector | None" = None,
    ) -> Any:
        """`for i in range(...): carried = body(i, carried)`. It must run at least once."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            return body(start, carried)
        before, head, after = self.block, self._label("loop"), self._label("after")
        self.do(f"br label %{head}")
        self._enter(head)
        index_line = len(self._lines)
        index = self.value(f"phi i64 [{start}, %{before}]")
        current = carried and carried.like(f"phi {carried.type} [{carried.name}, %{before}]")
        result = body(index, current)
        following = self.value(f"add nsw i64 {index}, {step}")
        self._lines[index_line] += f", [{following}, %{self.block}]"
        if carried:
            self._lines[index_line + 1] += f", [{result.name}, %{self.block}]"
        more = self.value(f"icmp slt i64 {following}, {stop}")
        self.do(f"br i1 {more}, label %{head}, label %{after}")
        self._enter(after)
        return result

    def call(self, name: str, result: str, *arguments: str) -> str:
        """Call a function from outside the module. Each argument is a type and a value."""
        types = ", ".join(_type_of(argument) for argument in arguments)
        self.module.declarations[name] = f"declare {result} @{name}({types})"
        instruction = f"call {result} @{name}({', '.join(arguments)})"
        if result == "void":
            self.do(instruction)
            return ""
        return self.value(instruction)

    def smaller(self, a: int | str, b: int | str) -> int | str:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.call("llvm.smin.i64", "i64", f"i64 {a}", f"i64 {b}")

    def element(
        self, pointer: str, itemsize: int, indices: Sequence[int | str], strides: Sequence[int]
    ) -> str:
        """`pointer`, moved on by each index times its stride."""
        for index, stride in zip(indices, strides, strict=True):
            if stride and index != 0:
                step = index if stride == 1 else self.value(f"mul nsw i64 {index}, {stride}")
                pointer = self.value(f"getelementptr i{itemsize * 8}, ptr {pointer}, i64 {step}")
        return pointer

    def constant(self, number: Any, dtype: DType, lanes: int) -> "Vector":
        if is_float(dtype):  # IR writes every float as the bits of the equal double
            text = "0x" + struct.pack(">d", float(dtype.type(number))).hex().upper()
        else:
            text = str(int(number))
        return Vector(self, f"splat ({scalar_type(dtype)} {text})", dtype, lanes)


def _type_of(argument: str) -> str:
    return argument[: argument.index(">") + 1] if argument[0] == "<" else argument.split()[0]


def _operator(opcodes: str, result: DType | None = None) -> Callable[["Vector", Any], "Vector"]:
    """`opcodes` is "for floats, for signed integers, for unsigned ones", less any repeats."""
    choices = opcodes.split(", ")

    def apply(x: "Vector", other: Any) -> "Vector":
        opcode = choices[
            min(0 if is_float(x.dtype) else 1 if is_signed(x.dtype) else 2, len(choices) - 1)
        ]
        return x.like(f"{opcode} {x}, {x.lift(other).name}", result)

    return apply


class Vector:
    __slots__ = ("dtype", "function", "lanes", "name", "type")

    def __init__(self, function: FunctionBuilder, name: str, dtype: DType, lanes: int) -> None:
        self.function, self.name, self.dtype, self.lanes = function, name, dtype, lanes
        self.type = f"<{lanes} x {scalar_type(dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, instruction: str, dtype: DType | None = None, lanes: int = 0) -> "Vector":
        """The result of an instruction: by default, of this vector's type."""
        name = self.function.value(instruction)
        return Vector(
            self.function, name, self.dtype if dtype is None else dtype, lanes or self.lanes
        )

    def lift(self, other: Any) -> "Vector":
        if isinstance(other, Vector):
            return other
        return self.function.constant(other, self.dtype, self.lanes)

    __add__ = _operator("fadd, add")
    __sub__ = _operator("fsub, sub")
    __mul__ = _operator("fmul, mul")
    __truediv__ = _operator("fdiv, sdiv, udiv")
    __mod__ = _operator("frem, srem, urem")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("-, ashr, lshr")
    __lt__ = _operator("fcmp olt, icmp slt, icmp ult", BOOL)
    __le__ = _operator("fcmp ole, icmp sle, icmp ule", BOOL)
    __gt__ = _operator("fcmp ogt, icmp sgt, icmp ugt", BOOL)
    __ge__ = _operator("fcmp oge, icmp sge, icmp uge", BOOL)
    equals = _operator("fcmp oeq, icmp eq", BOOL)
    differs = _operator("fcmp une, icmp ne", BOOL)

    def __neg__(self) -> "Vector":
        return self.like(
            f"fneg {self}" if is_float(self.dtype) else f"sub {self.lift(0)}, {self.name}"
        )

    def __invert__(self) -> "Vector":
        return self ^ (1 if is_bool(self.dtype) else -1)

    def intrinsic(self, name: str, *others: Any) -> "Vector":
        suffix = f"v{self.lanes}{'f' if is_float(self.dtype) else 'i'}{self.dtype.itemsize * 8}"
        arguments = [str(self), *(str(self.lift(other)) for other in others)]
        result = self.function.call(f"llvm.{name}.{suffix}", self.type, *arguments)
        return Vector(self.function, result, self.dtype, self.lanes)

    def select(self, if_true: Any, if_false: Any) -> "Vector":
        typed: Vector = if_true if isinstance(if_true, Vector) else if_false
        return typed.like(f"select {self}, {typed.lift(if_true)}, {typed.lift(if_false)}")

    def convert(self, opcode: str, dtype: Any) -> "Vector":
        dtype = np.dtype(dtype)
        return self.like(f"{opcode} {self} to <{self.lanes} x {scalar_type(dtype)}>", dtype)

    def shuffled(self, picks: Sequence[int]) -> "Vector":
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.like(f"shufflevector {self}, {self.type} poison, {mask}", lanes=len(picks))

    def any(self) -> str:
        return self.function.call(f"llvm.vector.reduce.or.v{self.lanes}i1", "i1", str(self))
