"""Gathers, scatters and segment sums, against TensorFlow."""

import numpy as np
import pytest

from tests.support.arrays import sample
from tests.support.op_sweeps import check_dtypes, check_refused, i32, i64
from tests.support.tensorflow_oracle import check_op

POINTS = i32([[2, 1], [0, 3], [2, 1], [1, 0]])
SCATTERS = ["TensorScatterUpdate", "TensorScatterAdd"]


def test_every_dtype(target, rng):
    check_dtypes(target, "Gather", lambda t: (sample(rng, t), i64([2, 0])), validate_indices=False)
    check_dtypes(target, "GatherV2", lambda t: (sample(rng, t), i32([3, 3, 0]), i64(1)))
    check_dtypes(target, "GatherNd", lambda t: (sample(rng, t), POINTS))
    check_dtypes(target, "ScatterNd", lambda t: (POINTS, sample(rng, t, 4), i32([3, 4])))
    check_dtypes(target, "UnsortedSegmentSum", lambda t: (sample(rng, t), i32([1, -1, 1]), i32(3)))
    for op in SCATTERS:
        check_dtypes(target, op, lambda t: (sample(rng, t), POINTS, sample(rng, t, 4)))


def test_gather_along_every_axis_with_every_batch(target, rng):
    x = sample(rng, "float32", (2, 3, 4, 2))
    for batch in range(3):
        for axis in range(batch, 4):
            for picks in [(), (3,), (2, 2), (0,)]:
                indices = rng.integers(x.shape[axis], size=x.shape[:batch] + picks)
                where = i32(axis - 4 * rng.integers(2))
                check_op(target, "GatherV2", x, indices, where, batch_dims=batch)
    check_op(target, "GatherV2", x, i32([[0], [2]]), i32(1), batch_dims=-1)
    check_op(target, "GatherV2", x, np.int16([1]), i32(0))
    check_op(target, "Gather", x[:0], i32([]))


@pytest.mark.parametrize("leading", [(3,), (2, 2), (0,), ()])
def test_points_of_every_depth(target, rng, leading):
    x = sample(rng, "float64", (3, 2, 4))
    for depth in range(4):
        points = rng.integers(x.shape[:depth] or 1, size=(*leading, depth))
        updates = sample(rng, "float64", leading + x.shape[depth:])
        check_op(target, "GatherNd", x, points)
        if depth and leading:
            check_op(target, "ScatterNd", points, updates, i64(x.shape))
            for op in SCATTERS:
                check_op(target, op, x, points, updates)


def test_points_outside_can_be_ignored(target, rng):
    x, updates = sample(rng, "float32"), sample(rng, "float32", 4)
    points, policy = i32([[3, 0], [1, 2], [1, -1], [0, 4]]), {"bad_indices_policy": "IGNORE"}
    check_op(target, "GatherNd", x, points, **policy)
    check_op(target, "ScatterNd", points, updates, i32([3, 4]), **policy)
    for op in SCATTERS:
        check_op(target, op, x, points, updates, **policy)


def test_segment_ids_of_any_rank(target, rng):
    x = sample(rng, "float32", (3, 2, 4))
    for rank in range(4):
        check_op(target, "UnsortedSegmentSum", x, rng.integers(-2, 4, x.shape[:rank]), i64(5))
    check_op(target, "UnsortedSegmentSum", x[:0], i32([]), i32(2))
    check_op(target, "UnsortedSegmentSum", x, np.int16([-1, -1, -3]), i32(0))
    check_op(target, "UnsortedSegmentSum", np.int8([100, 100, -3]), i32([0, 0, 1]), i32(2))


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_is_an_error(target, index):
    x, row, points = np.ones((3, 4)), np.ones((1, 4)), i32([[index]])
    outside = {"match": rf"index {index} is not in \[0, 3\)"}
    check_refused(target, "Gather", x, i32([0, index]), **outside)
    check_refused(target, "GatherV2", x.T, i32([index] * 4), i32(1), batch_dims=1, **outside)
    check_refused(target, "GatherNd", x.T, i32([[0, index]]), **outside)
    check_refused(target, "ScatterNd", points, row, i32([3, 4]), **outside)
    for op in SCATTERS:
        check_refused(target, op, x, points, row, **outside)


def test_mistakes_are_explained(target):
    x = np.ones((3, 4))
    check_refused(target, "GatherV2", x, i32([0]), i32(2), match="no axis 2")
    check_refused(target, "GatherV2", x, i32([0]), i32(1), batch_dims=1, match="same sizes")
    check_refused(target, "GatherNd", x, i32([[0, 0, 0]]), match="only 2 axes")
    check_refused(target, "TensorScatterAdd", x, i32([[0]]), x, match=r"of shape \(1, 4\)")
    check_refused(target, "UnsortedSegmentSum", x, i32([0, 1]), i32(2), match="per slice")
    check_refused(target, "UnsortedSegmentSum", x, i32([0, 1, 2]), i32(2), match="index 2")
    check_refused(target, "GatherNd", x, POINTS, bad_indices_policy="WRAP", match="'WRAP'")
