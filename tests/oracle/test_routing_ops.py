"""Searches, partitions, stitches and selections, against TensorFlow."""

import numpy as np
import pytest
import scipy.stats

import workbench as wb
from tests.support.arrays import FLOATS, assert_same, sample
from tests.support.op_sweeps import check_dtypes, check_refused, i32, i64
from tests.support.tensorflow_oracle import check_op, tensorflow

STITCHES = ["DynamicStitch", "ParallelDynamicStitch"]


def test_every_dtype(target, rng):
    def several(dtype, *shapes):
        return [sample(rng, dtype, shape) for shape in shapes]

    check_dtypes(target, "TopKV2", lambda t: [sample(rng, t), i32(2)])
    check_dtypes(target, "Where", lambda t: [i32([[0, 2], [1, 0]]).astype(t)])
    check_dtypes(target, "ListDiff", lambda t: [np.array(x, t) for x in ([3, 1, 2, 3], [1, 5])])
    check_dtypes(target, "InvertPermutation", lambda t: [rng.permutation(6).astype(t)])
    check_dtypes(target, "OneHot", lambda t: [i32([2, 0]), i32(3), *several(t, (), ())])
    check_dtypes(target, "OneHot", lambda t: [np.array([2, 0], t), i32(300), i32(1), i32(0)])
    check_dtypes(target, "Select", lambda t: [sample(rng, "bool", 3), *several(t, 3, 3)])
    check_dtypes(target, "ShapeN", lambda t: [several(t, (), (2, 0))], out_type="int64")
    labels = i32([1, 0, 1])
    check_dtypes(target, "DynamicPartition", lambda t: [sample(rng, t), labels], num_partitions=3)
    for op in STITCHES:
        check_dtypes(target, op, lambda t: [[i32([2, 0]), i32(1)], several(t, (2, 3), 3)])


def test_top_k_puts_the_first_of_equals_first(target, rng):
    for shape in [(9,), (2, 3, 9), (0, 9)]:
        for k in (0, 1, 4, 9):
            check_op(target, "TopKV2", rng.integers(4, size=shape), i32(k))
    check_op(target, "TopKV2", sample(rng, "float32"), i64(2), index_type="int64")
    check_op(
        target, "TopKV2", sample(rng, "float32"), np.int16(1), index_type="int16", sorted=False
    )


def test_searches_that_find_all_or_nothing(target, rng):
    for x in (np.zeros(3), np.ones((2, 1, 2)), np.zeros((0, 2)), np.array([np.nan, -0.0])):
        check_op(target, "Where", x)
    for x, y in [([1, 1], [1]), ([], [1]), ([2, 1], []), ([np.nan, 0.0], [np.nan, -0.0])]:
        check_op(target, "ListDiff", np.array(x, "f4"), np.array(y, "f4"), out_idx="int64")
    check_op(target, "InvertPermutation", i32([]))
    check_op(target, "ShapeN", [np.ones((2, 3))])


def test_partitions_and_stitches_of_any_rank(target, rng):
    x = sample(rng, "float32", (3, 2, 4))
    for rank in range(4):
        for count in (1, 3):
            labels = i32(rng.integers(count, size=x.shape[:rank]))
            check_op(target, "DynamicPartition", x, labels, num_partitions=count)
        rows = i32(rng.permutation(np.prod(x.shape[:rank], dtype=int)).reshape(x.shape[:rank]))
        for op in STITCHES:
            check_op(target, op, [rows], [x])
    check_op(target, "DynamicPartition", x[:0], i32([]), num_partitions=2)
    check_op(target, "DynamicStitch", [i32([]), i32([])], [x[:0], x[:0]])
    check_op(target, "DynamicStitch", [i32([1, 0, 1]), i32(0)], [x, x[0] + 1])  # the last wins


def test_one_hot_on_every_axis(target, rng):
    on, off = np.float32(2), np.float32(-1)
    for shape in [(), (4,), (2, 3), (0,)]:
        for axis in range(-1, len(shape) + 1):
            check_op(target, "OneHot", rng.integers(-1, 5, shape), i32(4), on, off, axis=axis)
    check_op(target, "OneHot", i32([0]), i32(0), on, off)


def test_select_by_element_by_row_or_all_at_once(target, rng):
    for shape in [(3, 3, 2), (0, 2), ()]:
        t, e = (sample(rng, "float32", shape) for _ in range(2))
        for condition in (shape, shape[:1], ()):
            check_op(target, "Select", sample(rng, "bool", condition), t, e)


def test_parallel_concat(target, rng):
    """TensorFlow has no kernel for it, and rewrites it in graphs."""
    tf, rows = tensorflow(), list(sample(rng, "float32", (3, 1, 2)))
    expected = tf.function(lambda: tf.raw_ops.ParallelConcat(values=rows, shape=(3, 2)))()
    with target.graph():
        fed = [wb.placeholder("float32") for _ in rows]
        joined = wb.op("ParallelConcat", *fed, shape=(3, 2))
    assert joined.shape == (3, 2)
    assert_same(target.run(joined, dict(zip(fed, rows, strict=True))), expected)
    with pytest.raises(wb.errors.InvalidArgumentError, match=r"the shape \(1, 2\)"):
        target.run(joined, dict.fromkeys(fed, np.ones((2, 2))))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"])
def test_random_values_are_distributed_like_tensorflows(target, op, dtype):
    attrs = {"dtype": dtype, "seed": 3, "seed2": 5}
    theirs = getattr(tensorflow().raw_ops, op)(shape=[100, 200], **attrs).numpy()
    with target.graph():
        fetches = [wb.op(op, shape, **attrs) for shape in ([100, 200], [], [0, 2])]
    ours, lone, empty = target.run(fetches)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert (lone.dtype, lone.shape, empty.shape) == (dtype, (), (0, 2))
    assert scipy.stats.ks_2samp(*(x.ravel().astype(float) for x in (ours, theirs))).statistic < 0.02
    assert (abs(ours).max() <= 2) == (abs(theirs).max() <= 2)


def test_mistakes_are_explained(target):
    x, one = np.ones((3, 4)), np.float32(1)
    check_refused(target, "TopKV2", x, i32(5), match="the 5 largest")
    check_refused(target, "ListDiff", x, x[0], match="rank 1")
    check_refused(target, "InvertPermutation", i32([0, 2]), match="index 2 is not in")
    check_refused(target, "InvertPermutation", i32([1, 1]), match="repeated")
    check_refused(target, "DynamicPartition", x, i32([0, 2, 1]), num_partitions=2, match="index 2")
    check_refused(target, "DynamicStitch", [i32([0, -1, 1])], [x], match="index -1")
    check_refused(target, "DynamicStitch", [i32(0), i32(1)], [x, x.T], match="slices of one shape")
    check_refused(target, "OneHot", i32([0]), i32(-1), one, one, match="depth of -1")
    check_refused(target, "OneHot", i32([0]), i32(2), one, one, axis=-2, match="axis -2")
    check_refused(target, "Select", x[0] > 0, x, x, match="one per row")
    check_refused(target, "Select", x > 0, x, x[0], match="SelectV2 broadcasts")
