"""Element-wise stages, rewritten to walk their elements with another stage's loops.

A reduction puts its reduced loops last, and may cut them into pieces; a reshape splits loops too.
Its element-wise neighbours can share its kernel only if they count in the same way.
"""

import math
from collections.abc import Sequence

from workbench.jit.loops import Access, Stage, collapsed

_TILE = 32  # squared, a block's elements
_SMALLEST_TILE = 4


def reindexed(stages: Sequence[Stage], like: Stage) -> list[Stage] | None:
    """`stages`, which have the same loops, with those of `like`.

    A buffer that both sides walk once, without gaps, tells which turn is which. None if there is
    no such buffer, or if one of the new loops would have to span two of the old.
    """
    whole = side_by_side(stages, reduced=0)
    if math.prod(whole.dims) != math.prod(like.dims):
        return None
    theirs = {(a.buffer, a.offset): a for a in like.accesses if _is_dense(a, like.dims)}
    for ours in whole.accesses:
        if (match := theirs.get((ours.buffer, ours.offset))) and _is_dense(ours, whole.dims):
            loops = [
                _within(size, stride, whole.dims, ours.strides)
                for size, stride in zip(like.dims, match.strides, strict=True)
            ]
            if len(found := list(filter(None, loops))) == len(loops):
                accesses = [
                    a._replace(strides=tuple(a.strides[axis] * step for axis, step in found))
                    for a in whole.accesses
                ]
                return shared_out([s._replace(dims=like.dims) for s in stages], accesses)
    return None


def in_tiles(nest: Stage) -> Stage:
    """If a load is transposed, walk square tiles, so that a block uses all of each line it reads.

    Otherwise, other blocks would fetch the rest of those lines again, much later.
    """
    dims, last = nest.dims, len(nest.dims) - 1
    crossing = (
        axis
        for access in nest.loads
        for axis in range(last)
        if abs(access.strides[axis]) == 1 and abs(access.strides[last]) > 1
    )
    if (axis := next(crossing, None)) is None:
        return nest
    sides = {a: math.gcd(dims[a], _TILE) for a in (axis, last)}
    if min(sides.values()) < _SMALLEST_TILE:
        return nest
    loops = [(a, size // sides.get(a, 1), sides.get(a, 1)) for a, size in enumerate(dims)]
    loops += [(a, side, 1) for a, side in sides.items()]
    accesses = [
        access._replace(strides=tuple(access.strides[a] * step for a, _, step in loops))
        for access in nest.accesses
    ]
    tiled = nest._replace(dims=tuple(size for _, size, _ in loops), reduced=len(loops))
    return collapsed(tiled.with_accesses(accesses))


def side_by_side(stages: Sequence[Stage], reduced: int) -> Stage:
    """All their accesses in one nest, whose loops are joined only where every stage allows it."""
    dims = stages[0].dims
    store, *others = (padded(access, len(dims)) for stage in stages for access in stage.accesses)
    return collapsed(Stage(dims, (), tuple(others), store, "", reduced))


def shared_out(stages: Sequence[Stage], accesses: Sequence[Access]) -> list[Stage]:
    """The reverse of `side_by_side`."""
    rest = iter(accesses)
    return [stage.with_accesses([next(rest) for _ in stage.accesses]) for stage in stages]


def padded(access: Access, loops: int) -> Access:
    """The same element, whatever the turn of the further, inner loops."""
    return access._replace(strides=access.strides + (0,) * (loops - len(access.strides)))


def _is_dense(access: Access, dims: tuple[int, ...]) -> bool:
    span = 1
    for stride, size in sorted(zip(access.strides, dims, strict=True)):
        if stride != span:
            return False
        span *= size
    return True


def _within(
    size: int, stride: int, dims: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[int, int] | None:
    """The old loop that a new one is part of, and how many of its turns one new turn takes."""
    for axis, (old_size, old_stride) in enumerate(zip(dims, strides, strict=True)):
        if stride % old_stride == 0 and (old_size * old_stride) % (size * stride) == 0:
            return axis, stride // old_stride
    return None
