"""Two uses of the TensorFlow oracle: an op over every dtype, and inputs that both must refuse."""

import re

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import DTYPES
from tests.support.tensorflow_oracle import check_op, tensorflow, tensorflow_result

_NO_KERNEL = re.compile("Could not find device|allowed values|type is not supported|No WhereOp")


def i32(values):
    return np.array(values, "int32")


def i64(values):
    return np.array(values, "int64")


def check_dtypes(target, op, inputs_for, slack=16, **attrs):
    """Compare on `inputs_for(dtype)`, for each dtype that TensorFlow has a kernel for."""
    errors, checked = tensorflow().errors, 0
    for dtype in DTYPES:
        inputs = inputs_for(dtype)
        try:
            tensorflow_result(op, inputs, attrs)
        except errors.OpError as error:
            if _NO_KERNEL.search(str(error)):
                continue
            raise
        check_op(target, op, *inputs, slack=slack, **attrs)
        checked += 1
    assert checked


def check_refused(target, op, *inputs, match, early=True, **attrs):
    """The step fails when all is fed. If `early`, so does building the node from constants."""
    with pytest.raises(tensorflow().errors.OpError):
        tensorflow_result(op, inputs, attrs)
    arrays = [np.asarray(x) for each in inputs for x in (each if type(each) is list else [each])]
    named = f"{op} 'culprit' .*{match}"
    if early:
        with wb.Graph(), pytest.raises(wb.errors.InvalidArgumentError, match=named):
            wb.op(op, *arrays, name="culprit", **attrs)
    with pytest.raises(wb.errors.InvalidArgumentError, match=named):
        with target.graph():
            tensors = [wb.placeholder(x.dtype) for x in arrays]
            made = wb.op(op, *tensors, name="culprit", **attrs)
        fetches = list(made) if isinstance(made, tuple) else made
        target.run(fetches, dict(zip(tensors, arrays, strict=True)))
