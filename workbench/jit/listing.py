"""The loop form as text for people."""

from collections.abc import Iterator, Sequence

import numpy as np

from workbench.jit.loops import Access, Kernel, Program, Tile

_INDENT = "    "


def listing(program: Program) -> str:
    used = dict.fromkeys(access.buffer for step in program.steps for access in step.accesses)
    lines = [f"{b.kind} {b.name}: {b.dtype}{list(b.shape)}" for b in used]
    for step in program.steps:
        lines.append("")
        if isinstance(step, Kernel):
            lines += _kernel(step)
        else:
            result, a, b = (access.buffer.name for access in step.accesses)
            lines.append(f"{result} = {a} @ {b}  # BLAS, {step.shapes[1]} by {step.shapes[2]}")
    return "\n".join(lines) + "\n"


def _kernel(kernel: Kernel) -> Iterator[str]:
    rows = [f"row{axis}" for axis in range(len(kernel.outer))] if kernel.blocks > 1 else []
    for depth, row in enumerate(rows):
        steps = (
            f"0, {kernel.outer[depth]}, {kernel.block}" if row == rows[-1] else kernel.outer[depth]
        )
        yield f"{_INDENT * depth}parallel for {row} in range({steps}):"
    for tile in kernel.tiles:
        yield from (_INDENT * len(rows) + line for line in _tile(tile, rows))


def _tile(tile: Tile, rows: Sequence[str]) -> Iterator[str]:
    stage = tile.stage
    indices = [f"i{axis}" for axis in range(len(stage.dims))]
    store, *loads = (
        _element(access, [*rows, *indices], (*outer[: len(rows)], *access.strides))
        for access, outer in zip(stage.accesses, tile.outer_strides, strict=True)
    )
    for depth, (index, size) in enumerate(zip(indices, stage.dims, strict=True)):
        yield f"{_INDENT * depth}for {index} in range({size}):"
    indent, values = _INDENT * len(indices), list[str]()
    for op, dtype, arguments, value in stage.body:
        if op in ("load", "const"):
            values.append(loads[value] if op == "load" else str(np.frombuffer(value, dtype)[0]))
        else:
            values.append(f"v{len(values)}")
            call = f"{dtype if op == 'cast' else op}({', '.join(values[i] for i in arguments)})"
            yield f"{indent}{values[-1]} = {call}"
    yield from (f"{indent}prefetch({later})" for later in loads[len(stage.loads) :])
    verb = f"reduces by {stage.reduction}:" if stage.reduced else "="
    yield f"{indent}{store} {verb} {values[-1]}"


def _element(access: Access, indices: Sequence[str], strides: Sequence[int]) -> str:
    terms = [i if s == 1 else f"{s} * {i}" for i, s in zip(indices, strides, strict=True) if s]
    terms += [str(access.offset)] * bool(access.offset or not terms)
    return f"{access.buffer.name}[{' + '.join(terms)}]"
