"""Every op's kernel on CuPy against the same kernel on NumPy, in each of its dtypes.

Without a card, test_real_cupy.py runs these on CuPy with its driver stubbed.
"""

import itertools

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import DTYPES, assert_same, sample
from tests.support.op_examples import calls
from workbench.devices.discovery import make_devices
from workbench.ir.node import TensorSpec
from workbench.ir.registry import OPS
from workbench.runtime.failures import blame
from workbench.runtime.kernel import Kernel

pytestmark = pytest.mark.parametrize(
    "gpu", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)

WRITES = ["Assign", "AssignAdd", "AssignSub", "ApplyGradientDescent"]
RESOURCE_WRITES = [f"{op}VariableOp" for op in WRITES[:3]] + ["ResourceApplyGradientDescent"]


def needs_a_session(op):
    """Variables have a test below, and scoped buffers have tests/runtime's."""
    return "Var" in op.name or op.writes_variable or op.name.startswith("_ScopedAllocator")


def scattered(device, array):
    """The same values, in a view that is in Fortran's order, has gaps and runs backwards."""
    if not array.ndim:
        return device.from_host(array)
    return device.from_host(np.repeat(array.T[::-1], 2, axis=0))[::-2].T


def outcome(device, node, arrays, put=None, in_place=False):
    """The node's results on the host, or the class of the error that its user would get."""
    op, specs = OPS[node.op], [TensorSpec(x.dtype, x.shape) for x in arrays]
    operands, others = op.split(arrays)
    with device.activate(), np.errstate(all="ignore"):
        inputs = [put(device, x) if put else device.from_host(x.copy()) for x in others]
        try:
            compute = Kernel(node, specs, device).bind(operands)
            found = compute(*inputs, out=inputs[0]) if in_place else compute(*inputs)
        except Exception as error:
            return blame(node, error, {})
        results = found if isinstance(found, tuple | list) else [found] * len(node.outputs)
        assert device.xp is np or all(isinstance(x, device.xp.ndarray) for x in results)
        assert [x.dtype for x in results] == [spec.dtype for spec in node.outputs]
        return [device.to_host(result) for result in results]


def make_node(name, arrays, attrs):
    """Nothing is known of its inputs but their dtypes, so its kernel has to find any mistake."""
    with wb.Graph() as g:
        wb.op(name, *(wb.placeholder(x.dtype) for x in arrays), name="it", **attrs)
    return next(node for node in g if node.name == "it")


def check(actual, expected, with_values):
    if isinstance(actual, Exception) and type(actual) is not type(expected):
        raise actual
    if isinstance(expected, Exception):
        assert isinstance(actual, Exception), f"NumPy's run fails: {expected}"
        return
    for ours, numpys in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (numpys.dtype, numpys.shape)
        if with_values:
            assert_same(ours, numpys, slack=256)


@pytest.mark.parametrize(
    "name", [op.name for op in OPS.values() if op.kernel and not needs_a_session(op)]
)
def test_exceptions_dtypes_and_shapes_are_numpys(gpu, name, rng):
    (cpu, card), op = make_devices(1, 1, False), OPS[name]
    proven, unproven = set(), set()
    for arrays, attrs in calls(name, rng):
        node = make_node(name, arrays, attrs)
        if isinstance(dtype := node.attrs.get("T"), np.dtype) and dtype not in op.gpu_types:
            continue
        expected, dtypes = outcome(cpu, node, arrays), tuple(map(node.attrs.get, op.types))
        (unproven if isinstance(expected, Exception) else proven).add(dtypes)
        ways = [{}, {"put": scattered}]
        if op.takes_out and isinstance(expected, list) and arrays[0].dtype == expected[0].dtype:
            ways.append({"in_place": True})
        for way in ways:
            try:
                check(outcome(card, node, arrays, **way), expected, with_values=op.state is None)
            except Exception as error:
                error.add_note(f"{[(x.dtype.name, x.shape) for x in arrays]} {attrs} {list(way)}")
                raise
    assert proven and unproven <= proven, f"{name} needs a row in tests/support/op_examples.py"


@pytest.mark.parametrize("is_resource", [False, True])
def test_variables_are_written_in_every_dtype(gpu, rng, is_resource):
    writes, reads = [], []
    with gpu.graph() as g:
        for dtype, shape in itertools.product(DTYPES, [(), (0, 2), (2, 3)]):
            v = wb.op("VarHandleOp" if is_resource else "VariableV2", dtype=dtype, shape=shape)
            count = {"b": 1, "i": 3, "u": 3}.get(np.dtype(dtype).kind, 4)
            for step, op in enumerate((RESOURCE_WRITES if is_resource else WRITES)[:count]):
                rate = [sample(rng, dtype, ())] * (step == 3)
                writes.append((step, wb.op(op, v, *rate, sample(rng, dtype, shape))))
            reads.append(wb.op("ReadVariableOp", v, dtype=dtype) if is_resource else v)
    ours, numpys = gpu.session(g, soft_placement=False), gpu.session(g, gpus=0)
    with pytest.warns(wb.errors.PlacementWarning):
        for step in range(4):
            for session in (ours, numpys):
                session.run([write for its_step, write in writes if its_step == step])
            check(ours.run(reads), numpys.run(reads), with_values=True)
