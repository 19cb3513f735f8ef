"""What the table of dtypes and the ops' traits say, held against NumPy and the ops themselves."""

import numpy as np
import pytest

import workbench as wb
from workbench.ir import dtypes
from workbench.ir.registry import OPS, traits

KINDS = {
    dtypes.is_bool: "b",
    dtypes.is_signed: "i",
    dtypes.is_integer: "iu",
    dtypes.is_float: "f",
    dtypes.is_complex: "c",
    dtypes.is_inexact: "fc",
    dtypes.is_numeric: "biufc",
}
OUTSIDERS = [*map(np.dtype, [">f4", ">u2", "longdouble", "U3", "O", "M8[s]"]), dtypes.RESOURCE]


@pytest.mark.parametrize("dtype", [*dtypes.DTYPES, *OUTSIDERS], ids=str)
def test_the_predicates_agree_with_numpy_on_any_dtype(dtype):
    assert [test(dtype) for test in KINDS] == [dtype.kind in kinds for kinds in KINDS.values()]


@pytest.mark.parametrize("dtype", dtypes.DTYPES, ids=str)
def test_storage_has_the_same_bits_and_computing_loses_none(dtype):
    info = dtypes.dtype_info(dtype)
    assert info.storage.itemsize == dtype.itemsize
    assert np.can_cast(dtype, info.compute, "safe")


def test_an_unknown_op_has_no_traits():
    unknown = traits("_NoSuchOp")
    assert not (unknown.is_stateful or unknown.is_internal or unknown.gives_variable)
    assert not (unknown.attrs or unknown.gradient or unknown.flops)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.commutative])
def test_a_commutative_op_takes_its_inputs_either_way(name):
    dtype = "bool" if name.startswith("Logical") else "float32"
    with wb.Graph() as g:
        a, b = wb.constant([0, 0, 1, 1], dtype), wb.constant([0, 1, 0, 1], dtype)
        both = [wb.op(name, a, b), wb.op(name, b, a)]
    np.testing.assert_array_equal(*wb.Session(g, optimize=False).run(both))
