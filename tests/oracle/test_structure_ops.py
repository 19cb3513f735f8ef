"""Reductions, matrix products, layouts, slices and shapes, against TensorFlow."""

import itertools

import numpy as np
import pytest

from tests.support.arrays import sample
from tests.support.op_sweeps import check_dtypes, check_refused, i32, i64
from tests.support.tensorflow_oracle import check_op
from workbench.ops.slicing import MASKS

pytestmark = pytest.mark.parametrize(
    "target", ["cpu", "cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


@pytest.mark.parametrize("op", ["Sum", "Prod", "Mean", "Max", "Min", "All", "Any"])
def test_reductions(target, rng, op):
    logical = op in ("All", "Any")
    if not logical:
        check_dtypes(target, op, lambda t: [sample(rng, t), i32(1)])
        check_op(target, op, np.array([[1, np.nan], [np.inf, 2]]), i32(1))
        check_op(target, op, np.zeros((2, 0), "int32"), i32(1))
    for shape, axes in [((2, 3, 2), [-1, 0]), ((2, 3), []), ((0, 2), 0), ((0, 2), [1]), ((), [])]:
        x = sample(rng, "bool" if logical else "float32", shape)
        for keep in (False, True):
            check_op(target, op, x, i64(axes), keep_dims=keep)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_positions(target, rng, op):
    check_dtypes(target, op, lambda t: [sample(rng, t), i32(0)])
    for axis, output_type in [(-1, "int32"), (1, "int64")]:
        check_op(target, op, rng.integers(2, size=(2, 5, 4)), i64(axis), output_type=output_type)
    check_op(target, op, np.ones((0, 2)), i32(1))
    check_refused(target, op, np.ones((0, 2)), i32(0), match="empty")
    if op == "ArgMax":
        for output_type in ("int16", "uint16"):
            check_op(target, op, sample(rng, "float32"), i32(1), output_type=output_type)


@pytest.mark.parametrize(
    ("op", "batches", "flags"),
    [
        ("MatMul", [(), ()], "transpose_a transpose_b grad_a grad_b"),
        ("BatchMatMul", [(2,), (2,)], "adj_x adj_y grad_x grad_y"),
        ("BatchMatMulV2", [(2, 1), (3,)], "adj_x adj_y grad_x grad_y"),
    ],
)
def test_products(target, rng, op, batches, flags):
    def inputs(dtype, inner=3, flips=(False, False)):
        shapes = zip(batches, [(2, inner), (inner, 4)], flips, strict=True)
        return [sample(rng, dtype, batch + s[:: -1 if flip else 1]) for batch, s, flip in shapes]

    check_dtypes(target, op, inputs)
    check_op(target, op, *inputs("float32", inner=0))
    for dtype, *flips in itertools.product(["float32", "complex64"], [False, True], [False, True]):
        attrs = dict(zip(flags.split(), flips * 2, strict=True))
        check_op(target, op, *inputs(dtype, flips=flips), slack=64, **attrs)


def test_only_the_second_batched_product_broadcasts(target):
    check_refused(
        target, "BatchMatMul", np.ones((1, 2, 2)), np.ones((3, 2, 2)), match="batch sizes"
    )


def test_sparse_products(target, rng):
    op, points, shape = "SparseTensorDenseMatMul", i64([[2, 0], [0, 1], [2, 0]]), i64([3, 3])
    for a, b in itertools.product([False, True], repeat=2):
        values, dense = sample(rng, "complex64", 3), sample(rng, "complex64", (3, 3))
        check_op(target, op, i32(points), values, shape, dense, adjoint_a=a, adjoint_b=b)
    check_op(target, op, points[:0], np.ones(0), shape, np.ones((3, 2)))
    if target.kind == "cpu":  # integers have no GPU kernel
        check_dtypes(target, op, lambda t: [points, sample(rng, t, 3), shape, sample(rng, t)])


def test_every_dtype(target, rng):
    for op, operands in {
        "Identity": [],
        "Reshape": [i32([2, -1])],
        "Transpose": [i64([1, 0])],
        "ExpandDims": [i32(-1)],
        "BroadcastTo": [i32([2, 3, 4])],
        "Squeeze": [],
        "Slice": [i32([1, 1]), i32([2, -1])],
        "StridedSlice": [i32([2]), i32([0]), i32([-1])],
        "Shape": [],
        "Size": [],
        "Rank": [],
    }.items():
        check_dtypes(target, op, lambda t, operands=operands: [sample(rng, t), *operands])
    check_dtypes(target, "ConcatV2", lambda t: [[sample(rng, t), sample(rng, t)], i32(1)])
    check_dtypes(target, "Pack", lambda t: [[sample(rng, t), sample(rng, t)]])
    check_dtypes(target, "Fill", lambda t: [i64([2, 3]), sample(rng, t, ())])


def test_layouts(target, rng):
    x, empty = sample(rng, "float32", (2, 1, 3, 1)), np.ones((0, 3, 2), "float32")
    for value, shape in [(x, [-1]), (x[0, 0, 0], []), (empty, [-1, 2]), (empty, [0, -1])]:
        check_op(target, "Reshape", value, i64(shape))
    for order in ([3, 0, 2, 1], [-1, -2, 0, 1]):
        check_op(target, "Transpose", x, i32(order))
    for axis in (0, 4, -5, [2]):
        check_op(target, "ExpandDims", x, i64(axis))
    for shape in ([2, 2, 2, 3, 2], [2, 0, 3, 1]):
        check_op(target, "BroadcastTo", x, i64(shape))
    for axis in (0, -1, 2):
        check_op(target, "ConcatV2", [x, np.take(x, [], axis), x + 1], i64(axis))
        check_op(target, "Pack", [x, x + 1], axis=axis)
    check_op(target, "Pack", [np.float32(1)])
    for shape in ([], [0, 2]):
        check_op(target, "Fill", i32(shape), np.float32(2))
    for value in (empty, np.float32(1)):
        for op in ("Shape", "Size"):
            check_op(target, op, value, out_type="int64")
    check_refused(target, "Reshape", x, i32([-2, 3]), match="-2")
    check_refused(target, "Reshape", x, i32([0, -1]), match="(fit|reshape)")


def test_broadcast_gradient_args(target):
    for a, b in [([2, 1, 3], [4, 1]), ([], [2]), ([1, 2], [1, 2]), ([1, 2], [2]), ([1], [0])]:
        check_op(target, "BroadcastGradientArgs", i32(a), i32(b))


def test_blocks(target, rng):
    x = sample(rng, "float32")
    for begin, size in [([0, 0], [-1, -1]), ([3, 1], [0, 2]), ([3, 4], [-1, -1])]:
        check_op(target, "Slice", x, i64(begin), i64(size))
    check_refused(target, "Slice", x, i32([2, 0]), i32([2, 1]), match="inside")
    check_refused(target, "Slice", x, i32([-1, 0]), i32([1, 1]), match="inside")


def test_random_strided_slices(target, rng):
    """Masks overlap, as they may in a file. An index takes a stride of 1."""
    x = sample(rng, "float32", (3, 4, 3, 5))
    for _ in range(40):
        count, dtype = rng.integers(1, 5), rng.choice(["int16", "int32", "int64"])
        masks = {mask: int(rng.integers(16) & rng.integers(16)) % 2**count for mask in MASKS}
        masks["ellipsis_mask"] &= -masks["ellipsis_mask"]
        is_index = masks["shrink_axis_mask"] >> np.arange(count) & 1
        begin = np.where(is_index, rng.integers(-3, 3, count), rng.integers(-6, 7, count))
        strides = np.where(is_index, 1, rng.choice([-2, -1, 1, 3], count))
        operands = [v.astype(dtype) for v in (begin, rng.integers(-6, 7, count), strides)]
        check_op(target, "StridedSlice", x, *operands, **{k: int(v) for k, v in masks.items()})
