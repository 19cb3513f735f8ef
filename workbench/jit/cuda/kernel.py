"""One kernel's source. Sizes and strides are written into it, so it takes only pointers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from workbench.jit.cuda.expressions import c_type, expression, guarded_divisor, literal, may_doubt
from workbench.jit.cuda.fusion import Fused
from workbench.jit.cuda.layout import Layout, Sweep, is_aligned, sweeps, varies
from workbench.jit.loops import Access, Buffer, Stage, starting_value


class KernelWriter:
    def __init__(
        self, kernel: Fused, layout: Layout, pointers: Mapping[Buffer, str], wide_indices: bool
    ) -> None:
        """`pointers` names the buffers that are in memory."""
        self.kernel, self.layout, self.pointers = kernel, layout, pointers
        self.index = "unsigned long long" if wide_indices else "unsigned"
        self.length = math.prod(kernel.columns)
        self.row_indices = _index_names("row", kernel.rows)
        self.column_indices = _index_names("column", kernel.columns)
        self.is_ragged = self.length % layout.width != 0
        self.lines: list[str] = []
        self.scalars: dict[Access, str] = {}
        self.packs: dict[Access, str] = {}
        self.depth, self.count = 1, 0

    def body(self) -> list[str]:
        self._find_row()
        for sweep in sweeps(self.kernel):
            self._sweep(sweep)
        return self.lines

    def _find_row(self) -> None:
        layout, rows = self.layout, math.prod(self.kernel.rows)
        team, spacing = layout.team, layout.spacing
        self._index("thread", f"({self.index})blockIdx.x * {layout.block} + threadIdx.x")
        teams = layout.blocks * layout.block // team
        lane = "thread" + f" / {spacing}" * (spacing > 1) + f" % {team}" * (teams > 1)
        self._index("lane", lane)
        if self.kernel.rows:
            row = f"thread / {team * spacing}" + f" * {spacing} + thread % {spacing}" * (
                spacing > 1
            )
            if teams > rows:
                self._line("// Spare teams repeat the last row: all must reach each shuffle.")
                row = f"minimum<{self.index}>({row}, {rows - 1})"
            self._index("row", row)
            self._unravel("row", self.kernel.rows)

    def _sweep(self, sweep: Sweep) -> None:
        for stage in sweep.per_row:
            self._load_scalars(stage)
            self.scalars[stage.store] = self._compute(stage)
            self._store_scalar(stage.store)
        if not sweep.stages:
            return
        self._line("")
        reductions = [stage for stage in sweep.stages if stage.reduced]
        for stage in sweep.stages:
            self._load_scalars(stage)
        for stage in reductions:
            dtype = stage.store.buffer.dtype
            total = self.scalars[stage.store] = self._name("total")
            start = literal(starting_value(stage.reduction, dtype), dtype)
            self._line(f"{c_type(dtype)} {total} = {start};")
        self._walk(sweep.stages)
        for stage in reductions:
            self._reduce_over_team(stage)
            self._store_scalar(stage.store)

    # One value per row. Every thread of the team has it.

    def _load_scalars(self, stage: Stage) -> None:
        for load in stage.loads:
            if not varies(self.kernel, load) and load not in self.scalars:
                place = f"{self.pointers[load.buffer]}[{self._offset(load)}]"
                self.scalars[load] = self._value(c_type(load.buffer.dtype), place)

    def _store_scalar(self, store: Access) -> None:
        if store.buffer in self.pointers:
            place = f"{self.pointers[store.buffer]}[{self._offset(store)}]"
            self._line(f"if (lane == 0) {place} = {self.scalars[store]};")

    def _reduce_over_team(self, stage: Stage) -> None:
        layout, total, dtype = self.layout, self.scalars[stage.store], stage.store.buffer.dtype
        if layout.team > 1:
            kind, result = c_type(dtype), expression(stage.reduction, dtype, "x", "y")
            sizes = f"{layout.team}, {layout.spacing}, {layout.block}"
            combine = f"[]({kind} x, {kind} y) -> {kind} {{ return {result}; }}"
            self._line(f"{total} = team_reduce<{sizes}>({total}, {combine});")

    # One value per element.

    def _walk(self, stages: Sequence[Stage]) -> None:
        layout = self.layout
        saved = [s.store for s in stages if not s.reduced and s.store.buffer in self.pointers]
        if not layout.holds_row:
            self.packs.clear()
            stages = self._with_recomputed(stages)
        stores = [stage.store for stage in stages if not stage.reduced]
        loads = [
            load
            for load in dict.fromkeys(load for stage in stages for load in stage.loads)
            if varies(self.kernel, load) and load not in self.packs and load not in stores
        ]
        is_array = layout.holds_row and layout.turns > 1
        for access in (*loads, *stores):
            name = self._name(self.pointers.get(access.buffer, "held") + "_")
            pack = f"Pack<{c_type(access.buffer.dtype)}, {layout.width}>"
            self._line(f"{pack} {name}{f'[{layout.turns}]' * is_array};")
            self.packs[access] = name + "[turn]" * is_array
        if is_array and loads:  # ask for all of them before waiting for the first
            with self._turns():
                self._load_packs(loads)
        with self._turns():
            self._load_packs([] if is_array else loads)
            with self._elements():
                for stage in stages:
                    self._element(stage)
            for store in saved:
                self._line(f"store({self._address(store)}, {self.packs[store]}{self._left});")

    def _with_recomputed(self, stages: Sequence[Stage]) -> list[Stage]:
        """Earlier sweeps' elements are computed again, so no kernel loads what it has stored."""
        needed = {stage.store for stage in stages}
        for stage in reversed(self.kernel.stages):
            if stage.store in needed:
                needed.update(load for load in stage.loads if varies(self.kernel, load))
        return [stage for stage in self.kernel.stages if stage.store in needed]

    def _load_packs(self, loads: Sequence[Access]) -> None:
        for load in loads:
            width, address = self.layout.width, self._address(load)
            if width == 1 or is_aligned(load, width):
                call = f"load<{width}>({address}{self._left})"
            else:
                call = f"gather<{width}>({address}, {load.strides[-1]}{self._left})"
            self._line(f"{self.packs[load]} = {call};")

    def _element(self, stage: Stage) -> None:
        value, target = self._compute(stage), self._held(stage.store)
        if stage.reduced:
            value = expression(stage.reduction, stage.store.buffer.dtype, target, value)
        self._line(f"{target} = {value};")

    def _compute(self, stage: Stage) -> str:
        values: list[str] = []
        for instruction in stage.body:
            op, dtype, positions, value = instruction
            arguments = [values[position] for position in positions]
            if may_doubt(instruction, stage.body):
                arguments[1] = guarded_divisor(arguments[0], arguments[1], dtype)
            if op == "load":
                values.append(self._held(stage.loads[value]))
            elif op == "const":
                values.append(literal(np.frombuffer(value, dtype)[0], dtype))
            else:
                values.append(self._value(c_type(dtype), expression(op, dtype, *arguments)))
        return values[-1]

    def _held(self, access: Access) -> str:
        element = "e" if self.layout.width > 1 else "0"
        return self.scalars.get(access) or f"{self.packs[access]}.at[{element}]"

    # Loops and indices. Indices are unsigned, so a negative stride wraps around to the right place.

    @contextmanager
    def _turns(self) -> Iterator[None]:
        width, team, _, turns, holds_row, *_ = self.layout
        times_width, overshoots = f" * {width}" * (width > 1), False
        if not holds_row and turns > 1:
            self._line("#pragma unroll 4")
            bounds = f"column < {self.length}; column += {team * width}"
            head, pack = f"for ({self.index} column = lane{times_width}; {bounds})", ""
        elif turns > 1:
            self._line("#pragma unroll")
            head = f"for ({self.index} turn = 0; turn < {turns}; turn++)"
            pack = f"(turn * {team} + lane)"
        else:
            head, pack = "", "lane"
        with self._braces(head):
            if pack:
                self._index("column", pack + times_width)
                overshoots = turns * team * width - self.length >= width
            with self._braces(f"if (column < {self.length})", needed=overshoots):
                self._unravel("column", self.kernel.columns)
                yield

    @contextmanager
    def _elements(self) -> Iterator[None]:
        width = self.layout.width
        if width > 1:
            self._line("#pragma unroll")
        exists = f" if (column + e < {self.length})" * self.is_ragged
        with self._braces(f"for (int e = 0; e < {width}; e++){exists}", needed=width > 1):
            yield

    @property
    def _left(self) -> str:
        return f", {self.length} - column" * self.is_ragged

    def _unravel(self, flat: str, dims: tuple[int, ...]) -> None:
        for axis, name in enumerate(_index_names(flat, dims) if len(dims) > 1 else ()):
            inside = math.prod(dims[axis + 1 :])
            self._index(
                name, flat + f" / {inside}" * (inside > 1) + f" % {dims[axis]}" * (axis > 0)
            )

    def _offset(self, access: Access) -> str:
        indices = (*self.row_indices, *self.column_indices)
        terms = [
            f"{'+' if stride > 0 else '-'} {index}" + f" * {abs(stride)}" * (abs(stride) > 1)
            for index, stride in zip(indices, access.strides, strict=True)
            if stride
        ]
        return " ".join([str(access.offset), *terms]).removeprefix("0 + ")

    def _address(self, access: Access) -> str:
        return f"&{self.pointers[access.buffer]}[{self._offset(access)}]"

    # Text.

    @contextmanager
    def _braces(self, head: str, needed: bool = True) -> Iterator[None]:
        if needed:
            self._line(f"{head} {{".lstrip())
        self.depth += needed
        yield
        self.depth -= needed
        if needed:
            self._line("}")

    def _index(self, name: str, value: str) -> None:
        self._line(f"const {self.index} {name} = {value};")

    def _value(self, kind: str, value: str) -> str:
        name = self._name("v")
        self._line(f"const {kind} {name} = {value};")
        return name

    def _name(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def _line(self, text: str) -> None:
        self.lines.append(text and "    " * self.depth + text)


def _index_names(flat: str, dims: tuple[int, ...]) -> list[str]:
    return [flat] if len(dims) == 1 else [f"{flat}{axis}" for axis in range(len(dims))]
