"""Channels-first images, which TensorFlow's CPU mostly lacks, checked through a transpose."""

import numpy as np

import workbench as wb
from tests.support.arrays import assert_same
from tests.support.tensorflow_oracle import tensorflow_result
from workbench.ir.registry import OPS


def run_op(target, op, *arrays, **attrs):
    """Every output. Their shapes must have been inferred in full, and the inputs left alone."""
    on_host, before = OPS[op].host_positions(len(arrays)), [x.copy() for x in arrays]
    with target.graph():
        tensors = [
            wb.constant(x) if index in on_host else wb.placeholder(x.dtype, x.shape)
            for index, x in enumerate(arrays)
        ]
        made = wb.op(op, *tensors, **attrs)
    fetches = list(made) if isinstance(made, tuple) else [made]
    feeds = {t: x for t, x in zip(tensors, arrays, strict=True) if t.node.op != "Const"}
    results = target.run(fetches, feeds, optimize=False)
    assert [tensor.shape for tensor in fetches] == [np.shape(result) for result in results]
    for array, copy in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, copy)
    return results


def check_channels_first(target, op, *arrays, images, slack=16, **attrs):
    """The arguments are channels-last. `images` names the inputs that are images, or their
    shapes, by position, and has "result" if the first output is one."""
    arrays = [np.asarray(x) for x in arrays]
    rank = max(x.ndim for x in arrays)
    order = [0, rank - 1, *range(1, rank - 1)]
    expected = tensorflow_result(op, arrays, attrs)[0]
    moved = [
        x if index not in images else x[order] if x.ndim == 1 else x.transpose(order).copy()
        for index, x in enumerate(arrays)
    ]
    for name in attrs.keys() & {"ksize", "strides", "dilations", "explicit_paddings"}:
        attrs[name] = np.reshape(attrs[name], (rank, -1))[order].ravel().tolist()
    actual = run_op(target, op, *moved, data_format="NCHW" if rank == 4 else "NCDHW", **attrs)[0]
    assert_same(actual, expected.transpose(order) if "result" in images else expected, slack)
