"""Padding, tiling, scans, reversal, rotation, ranges and splits, against TensorFlow."""

import itertools

import numpy as np
import pytest

from tests.support.arrays import sample
from tests.support.op_sweeps import check_dtypes, check_refused, i32, i64
from tests.support.tensorflow_oracle import check_op

PADDINGS = i32([[1, 2], [3, 0]])


def test_every_dtype(target, rng):
    def check(op, *operands, **attrs):
        check_dtypes(target, op, lambda t: (sample(rng, t), *operands), **attrs)

    check("Pad", PADDINGS)
    check("MirrorPad", PADDINGS, mode="REFLECT")
    check("Tile", i64([2, 3]))
    check("Cumsum", i32(1))
    check("Cumprod", i64(0))
    check("ReverseV2", i32([1]))
    check("Roll", i32(1), i64(0))
    check("SplitV", i64([1, 3]), i32(1), num_split=2)
    check("Unpack", num=3)
    check_dtypes(target, "Split", lambda t: (i32(1), sample(rng, t)), num_split=2)
    check_dtypes(target, "PadV2", lambda t: (sample(rng, t), PADDINGS, sample(rng, t, ())))
    check_dtypes(target, "Range", lambda t: [np.array(n, t) for n in (1, 11, 3)])
    check_dtypes(target, "LinSpace", lambda t: (sample(rng, t, ()), sample(rng, t, ()), i32(7)))


@pytest.mark.parametrize("shape", [(), (1,), (0, 2), (2, 3, 4)])
def test_growing_any_shape(target, rng, shape):
    x, rank = sample(rng, "float32", shape), len(shape)
    for _ in range(3):
        paddings = rng.integers(3, size=(rank, 2))
        check_op(target, "Pad", x, paddings)
        check_op(target, "PadV2", x, paddings, np.float32(7))
        check_op(target, "Tile", x, rng.integers(4, size=rank))
    if x.size:
        widest = i32([[n, n] for n in shape]).reshape(rank, 2)
        check_op(target, "MirrorPad", x, widest, mode="SYMMETRIC")
        check_op(target, "MirrorPad", x, widest - 1, mode="REFLECT")


@pytest.mark.parametrize("op", ["Cumsum", "Cumprod"])
def test_scans(target, rng, op):
    for exclusive, reverse in itertools.product([False, True], repeat=2):
        for shape, axis in [((5,), 0), ((2, 3, 4), -2), ((3, 1), 1), ((0, 2), 0), ((0, 2), -1)]:
            x = sample(rng, "float64", shape)
            check_op(target, op, x, i32(axis), exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 1)])
def test_reversal_and_rotation(target, rng, shape):
    x = sample(rng, "float32", shape)
    for axes in ([], [0], [-1, 1], [0, 1, 2]):
        check_op(target, "ReverseV2", x, i32(axes))
    for shifts, axes in [(-1, -1), (9, 1), ([1, 2], [2, 0]), ([1, 2], [-1, 2]), ([], [])]:
        check_op(target, "Roll", x, i64(shifts), i32(axes))


def test_ranges(target, rng):
    for bounds in [(0, 5, 1), (5, -5, -3), (2, 2, 1), (2, 2, -1), (-(2**31), 2**31 - 1, 2**30)]:
        check_op(target, "Range", *i32(bounds))
    for dtype in ("float32", "float64"):
        for start, count, delta in rng.integers(1, 20, (15, 3)):  # the limit is all but reached
            bounds = np.array([start, start + count * delta, delta]) / 10
            check_op(target, "Range", *bounds.astype(dtype))
    for count in (1, 2, 50):
        check_op(target, "LinSpace", np.float32(3), np.float32(-0.1), i64(count))


def test_splits(target, rng):
    x = sample(rng, "float32", (2, 6, 0))
    for value in (x, sample(rng, "float32", (2, 6, 1))):
        for axis, count in [(0, 1), (1, 3), (-2, 6)]:
            check_op(target, "Split", i32(axis), value, num_split=count)
        for lengths in ([6], [2, -1, 1], [0, 6, -1]):
            check_op(target, "SplitV", value, i32(lengths), i32(-2), num_split=len(lengths))
        check_op(target, "Unpack", value, num=6, axis=-2)
    check_op(target, "SplitV", x, np.int8([1, 1]), i32([0]), num_split=2)
    check_op(target, "Unpack", np.ones((3, 1)), num=1, axis=1)
    check_op(target, "Unpack", np.arange(3), num=3)


def test_mistakes_are_explained(target):
    x = np.ones((3, 4))
    check_refused(target, "Pad", x, i32([[1, 1]]), match="one entry per axis")
    check_refused(target, "Pad", x, -PADDINGS, match="none may be negative")
    check_refused(target, "PadV2", x, PADDINGS, x, match="rank 0")
    check_refused(target, "MirrorPad", x, PADDINGS + 1, mode="REFLECT", match="only 2 elements")
    check_refused(target, "Tile", x, i32([2]), match="one entry per axis")
    check_refused(target, "Cumsum", x, i32(-3), match="no axis -3")
    check_refused(target, "ReverseV2", x, i32([1, -1]), match="an axis twice")
    check_refused(target, "Roll", x, i32([1]), i32([0, 1]), match="one shift per axis")
    check_refused(target, "Range", *i32([0, 3, 0]), match="in steps of 0")
    check_refused(target, "Range", *i32([3, 0, 1]), match="toward the limit")
    check_refused(target, "LinSpace", x[0, 0], x[0, 0], i32(0), match="at least one")
    check_refused(target, "Split", i32(0), x, num_split=2, match="3 is not a multiple of 2")
    check_refused(target, "SplitV", x, i32([1, 1]), i32(1), num_split=2, match="add up to 4")
    check_refused(target, "SplitV", x, i32([-1, -1]), i32(1), num_split=2, match="one may be -1")
    check_refused(target, "Unpack", x, num=4, match="num=4")
