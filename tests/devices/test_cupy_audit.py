"""Kernels are tested on a stand-in. These tests tie the stand-in to what real CuPy has and does."""

import ast
import inspect
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support import cupy_facts, strict_cupy
from tests.support.arrays import assert_same, sample
from workbench.graph.dtypes import ANY
from workbench.ops.registry import OPS

FACTS = json.loads(cupy_facts.PATH.read_text())
ON_CUPY = ["cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)]
stand_in_only = pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)


@pytest.mark.parametrize("version", FACTS)
def test_the_stand_in_has_no_name_or_keyword_that_cupy_lacks(version):
    facts, names = FACTS[version], cupy_facts.stand_in_names()
    assert not names.keys() - facts.keys(), cupy_facts.__doc__
    assert [name for name in names if facts[name] is None] == []
    for name, function in names.items():
        if facts[name].startswith("(") and "**" not in facts[name] and inspect.isfunction(function):
            allowed = inspect.getclosurevars(function).nonlocals.get("allowed", ())
            assert set(allowed) <= set(facts[name].strip("()").split()), name


def test_every_name_that_a_kernel_asks_its_array_module_for_is_in_cupy():
    used = {
        node.attr
        for path in (Path(wb.__file__).parent / "ops").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("xp", "at.xp", "self.xp")
    }
    assert {"take", "linalg", "matmul"} <= used
    for facts in FACTS.values():
        assert {name for name in used - {"__name__"} if facts.get(f"cupy.{name}") is None} == set()


def _serves(loop, dtype):
    """A comparison may widen its inputs, since its result is the same."""
    inputs, _, output = loop.partition("->")
    if output == "?" and set(inputs) <= set("qQ"):
        return dtype.kind in "iu" and all(np.can_cast(dtype, char) for char in inputs)
    return set(inputs) == {dtype.char}


def _with_loop_check(name, function, missing):
    def call(*arguments, **options):
        arrays = [x for x in arguments if isinstance(x, strict_cupy.ndarray)]
        if len({x.dtype for x in arrays}) == 1 and arrays[0].dtype != bool:
            dtype = arrays[0].dtype
            for version, facts in FACTS.items():
                if not any(_serves(loop, dtype) for loop in facts[name].split()):
                    missing.add((version, name, dtype.name))
        return function(*arguments, **options)

    return call


@stand_in_only
def test_cupy_has_a_loop_for_each_dtype_of_each_elementwise_op(gpu, rng):
    """Without one it would refuse the dtype, or silently give a wider one."""
    missing = set()
    for name, loops in next(iter(FACTS.values())).items():
        module, _, short = name.rpartition(".")
        if "->" in (loops or "") and not short.startswith("logical"):
            function = getattr(sys.modules[module], short)
            setattr(sys.modules[module], short, _with_loop_check(name, function, missing))
    ops = [op for op in OPS.values() if op.takes_out and op.signature in ("x:T", "x:T y:T")]
    assert len(ops) > 50
    with gpu.graph():
        feeds = {
            wb.placeholder(t, (3, 4)): sample(rng, t, positive=True) for t in sorted(ANY, key=str)
        }
        made = [
            wb.op(op.name, *[x] * len(op.signature.split()))
            for op in ops
            for x in feeds
            if x.dtype in op.types["T"] & op.gpu_types
        ]
    results = gpu.run(made, feeds, optimize=False)
    assert [result.dtype for result in results] == [tensor.dtype for tensor in made]
    assert missing == set()


def _fmod_through_float64(x, y):
    return np.fmod(np.float64(x), np.float64(y)).astype(x.dtype)


def _sign_of_a_part(x):
    part = np.where(x.real == 0, x.imag, x.real)
    return ((part > 0) * 1 - (part < 0)).astype(x.dtype)


_CUPY_FORMULAS = {
    "fmod": (
        2,
        lambda x, y: _fmod_through_float64(x, y) if x.dtype.kind in "iu" else np.fmod(x, y),
    ),
    "remainder": (2, lambda x, y: x - (np.floor(x / y) if x.dtype.kind == "f" else x // y) * y),
    "sign": (1, _sign_of_a_part),
}
BIG = 2**62 + 3


@pytest.mark.parametrize("gpu", ON_CUPY, indirect=True)
@pytest.mark.parametrize(
    ("op", "dtype", "inputs", "expected"),
    [
        ("Div", "int64", [[BIG, -BIG, BIG, -6], [7, 7, -7, 3]], [BIG // 7, *[-(BIG // 7)] * 2, -2]),
        ("TruncateDiv", "uint64", [[2**64 - 2], [3]], [(2**64 - 2) // 3]),
        ("Mean", "int64", [[[BIG, 0, 1], [-BIG, 0, -1]]], [(BIG + 1) // 3, -((BIG + 1) // 3)]),
        ("FloorMod", "float32", [[2**40, -1, 5, 6], [7, 3, np.inf, -3]], [2**40 % 7, 2, 5, 0]),
        ("Sign", "float32", [[np.nan, -2, 0, np.inf]], [np.nan, -1, 0, 1]),
        ("Sign", "complex64", [[3 + 4j, 0, -2j]], [0.6 + 0.8j, 0, -1j]),
    ],
)
def test_where_cupy_computes_otherwise_the_result_is_still_numpys(gpu, op, dtype, inputs, expected):
    if gpu.kind == "cupy stand-in":
        for name, (count, formula) in _CUPY_FORMULAS.items():
            setattr(sys.modules["cupy"], name, strict_cupy._function(formula, count, ["out"]))
    with gpu.graph():
        feeds = {wb.placeholder(dtype): np.array(values, dtype) for values in inputs}
        y = wb.op(op, *feeds, *[[1]] * (op == "Mean"))
    assert_same(gpu.run(y, feeds), np.array(expected, dtype))


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_an_index_out_of_range_is_an_error_and_does_not_wrap(gpu, index, jit):
    with gpu.graph() as g:
        i = wb.placeholder("int64", (2,))
        y = wb.op("GatherV2", np.float32([10, 20, 30]), i + 0 * i, 0, name="pick") * 2 + 1
    session = gpu.session(g, jit=jit, soft_placement=False)
    for _ in range(4):  # so that the failing step is a warm one
        assert session.run(y, {i: [2, 0]}).tolist() == [61, 21]
    with pytest.raises(wb.errors.InvalidArgumentError, match=rf"'pick'.* {index} is not in \[0, 3"):
        session.run(y, {i: [0, index]})
    assert session.run(y, {i: [1, 1]}).tolist() == [41, 41]


def test_a_dtype_without_a_gpu_kernel_runs_on_the_cpu_with_that_reason(gpu):
    with gpu.graph() as g:
        b = wb.placeholder("int32", (2, 1))
        sparse = np.int64([[0, 1]]), np.int32([3]), np.int64([1, 2])
        y = wb.op("SparseTensorDenseMatMul", *sparse, b, name="y")
    session = gpu.session(g)
    with pytest.warns(wb.errors.PlacementWarning, match="no GPU kernel for int32"):
        assert session.run(y, {b: [[1], [2]]}).tolist() == [[6]]
    placement = session.explain(y, [b]).placement["y"]
    assert placement.device.type == "CPU" and "no GPU kernel for int32" in placement.reason
