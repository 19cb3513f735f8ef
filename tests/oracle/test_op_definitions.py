"""Every op that TensorFlow knows has its inputs, attrs and defaults here."""

import numpy as np
import pytest

import workbench as wb
from tests.support.tensorflow_oracle import tensorflow
from workbench.ir.registry import OPS

# The runtime's own ops share names with TensorFlow's, but are never in a user's graph.
NAMES = [name for name in OPS if not name.startswith("_") or name == "_FusedMatMul"]


def definition(name):
    tensorflow()
    from tensorflow.python.framework import op_def_registry

    found = op_def_registry.get(name)
    assert found, f"TensorFlow has no op {name!r}"
    return found


def plain(value):
    """An AttrValue as we store it."""
    kind = value.WhichOneof("value")
    if kind == "type":
        return np.dtype(tensorflow().as_dtype(value.type).as_numpy_dtype)
    if kind == "shape":
        return None if value.shape.unknown_rank else tuple(d.size for d in value.shape.dim)
    if kind == "list":
        return (*value.list.i, *value.list.f, *(item.decode() for item in value.list.s))
    return value.s.decode() if kind == "s" else getattr(value, kind)


@pytest.mark.parametrize("name", NAMES)
def test_attrs_and_defaults(name):
    op, theirs = OPS[name], definition(name)
    inputs = theirs.input_arg
    assert len(op.signature.split()) == len(inputs)

    implied = {p.type for p in op.parameters(len(inputs)) if p.type in op.types}
    implied |= {x.number_attr or x.type_list_attr for x in inputs} - {""}
    assert implied | set(op.attrs) == {attr.name for attr in theirs.attr}

    for attr in theirs.attr:
        if attr.name in op.attrs and attr.HasField("default_value"):
            ours, expected = op.attrs[attr.name].default, plain(attr.default_value)
            if callable(ours):  # it follows from the types, so give it their defaults
                ours = ours({a.name: plain(a.default_value) for a in theirs.attr})
            assert ours == (pytest.approx(expected) if type(expected) is float else expected)


def test_a_complex_number_decides_the_dtype_of_its_parts():
    with wb.Graph():
        z = wb.placeholder("complex128")
        assert wb.op("Real", z).node.attrs["Tout"] == "float64"
        with pytest.raises(wb.errors.InvalidArgumentError, match="gives float64 for complex128"):
            wb.op("Real", z, Tout="float32")
