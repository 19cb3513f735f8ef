"""One op, run here and by TensorFlow."""

import inspect
import os

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same
from workbench.ir.registry import OPS
from workbench.ir.shapes import compatible

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# TensorFlow turns oneDNN on for some processors, and then gives an empty convolution its input's
# shape. The oracle is TensorFlow's own kernels, on every machine.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"


def tensorflow():
    """TensorFlow, or a skip. With WORKBENCH_REQUIRE_PEERS=1, a failure instead."""
    if os.environ.get("WORKBENCH_REQUIRE_PEERS") == "1":
        return __import__("tensorflow")
    return pytest.importorskip("tensorflow", reason="TensorFlow, the oracle, is not installed")


def tensorflow_result(op, inputs, attrs):
    """A list input is given as a list."""
    tf = tensorflow()
    # TensorFlow would convert a NumPy array to an attr's default dtype.
    inputs = [[*map(tf.constant, x)] if type(x) is list else tf.constant(x) for x in inputs]
    raw = getattr(tf.raw_ops, op)
    result = raw(**dict(zip(inspect.signature(raw).parameters, inputs, strict=False)), **attrs)
    return [part.numpy() for part in (result if isinstance(result, list | tuple) else [result])]


def check_op(target, op, *inputs, slack=16, outputs=None, **attrs):
    """Compare values, dtypes and inferred shapes: with constant operands, then with all of it fed.

    `outputs` limits the comparison to the first so many.
    """
    expected = tensorflow_result(op, inputs, attrs)[:outputs]
    arrays = [np.asarray(x) for each in inputs for x in (each if type(each) is list else [each])]
    on_host = OPS[op].host_positions(len(arrays))
    for static in (True, False):
        with target.graph():
            tensors = [
                wb.constant(x)
                if static and index in on_host
                else wb.placeholder(x.dtype, x.shape if static else None)
                for index, x in enumerate(arrays)
            ]
            made = wb.op(op, *tensors, **attrs)
        fetches = list(made if isinstance(made, tuple) else [made])[:outputs]
        feeds = {t: x for t, x in zip(tensors, arrays, strict=True) if t.node.op != "Const"}
        for jit in (False, True) if static and OPS[op].fusable else (False,):
            padded = [_padded(tensor) for tensor in fetches] if jit else fetches
            results = target.run(padded, feeds, jit=jit, optimize=False)
            for tensor, actual, wanted in zip(fetches, results, expected, strict=True):
                assert_same(actual, wanted, slack)
                assert tensor.dtype == wanted.dtype and compatible(tensor.shape, np.shape(wanted))


def _padded(tensor):
    """Enough idle ops after it to make a cluster."""
    with wb.device(tensor.node.device):
        for _ in range(4):
            tensor = wb.op("Cast", tensor, DstT=tensor.dtype)
    return tensor
