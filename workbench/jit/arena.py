"""Places for short-lived buffers in one block of memory. Those that never overlap in time share."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.jit.loops import Access, Buffer

_ALIGNMENT = 64


def pack(steps: Sequence[Sequence[Access]], kind: str) -> tuple[dict[Buffer, int], int]:
    """Given each step's accesses: the offset of each buffer of that `kind`, and the total bytes."""
    used = [list(dict.fromkeys(a.buffer for a in step if a.buffer.kind == kind)) for step in steps]
    last = {buffer: index for index, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    free: defaultdict[int, list[int]] = defaultdict(list)
    total = 0
    for index, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in offsets and free[buffer.nbytes]:
                offsets[buffer] = free[buffer.nbytes].pop()
            elif buffer not in offsets:
                offsets[buffer] = total
                total += buffer.nbytes + -buffer.nbytes % _ALIGNMENT
        for buffer in buffers:
            if last[buffer] == index:
                free[buffer.nbytes].append(offsets[buffer])
    return offsets, total
