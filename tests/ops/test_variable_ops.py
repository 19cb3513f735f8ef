"""Both kinds of variable, and the ops that pass values on, against TensorFlow."""

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import DTYPES, assert_same, sample
from tests.support.finite_differences import check_gradients
from tests.support.saved_graphs import tensorflow_session
from tests.support.tensorflow_oracle import check_op
from workbench import errors

REFERENCE = ["Assign", "AssignAdd", "AssignSub", "ApplyGradientDescent"]
RESOURCE = [f"{op}VariableOp" for op in REFERENCE[:3]] + ["ResourceApplyGradientDescent"]


def handle(name="v", dtype="float32", shape=(), **attrs):
    return wb.op("VarHandleOp", name=name, dtype=dtype, shape=shape, **attrs)


def read(variable, dtype="float32"):
    return wb.op("ReadVariableOp", variable, dtype=dtype)


@pytest.mark.parametrize("kind", ["Variable", "VariableV2", "VarHandleOp"])
def test_every_write_in_every_dtype(target, tmp_path, rng, kind):
    reads, steps = [], [[], [], [], []]
    with target.graph() as g:
        for dtype in DTYPES:
            for shape in [(), (0, 2), (2, 3)]:
                name = f"v{len(reads)}"
                v = wb.op(kind, name=name, dtype=dtype, shape=shape, shared_name=name)
                count = {"b": 1, "i": 3, "u": 3}.get(np.dtype(dtype).kind, 4)
                for step, op in enumerate(
                    (RESOURCE if kind == "VarHandleOp" else REFERENCE)[:count]
                ):
                    rate = [sample(rng, dtype, ())] * (step == 3)
                    write = wb.op(op, v, *rate, sample(rng, dtype, shape))
                    steps[step].append(write.name.removesuffix(":0"))
                reads.append((read(v, dtype) if kind == "VarHandleOp" else wb.identity(v)).name)
    g.save(tmp_path / "g.pb")
    ours = target.session(wb.load_graph(tmp_path / "g.pb"))
    with tensorflow_session(tmp_path / "g.pb") as theirs:
        for writes in steps:
            ours.run(writes), theirs.run(writes)
            for actual, expected in zip(ours.run(reads), theirs.run(reads), strict=True):
                assert_same(actual, expected)


def test_a_resource_variable_is_read_in_order(target):
    with target.graph() as g:
        v = handle()
        was_set = wb.op("VarIsInitializedOp", v)
        with wb.control_dependencies([wb.op("AssignVariableOp", v, np.float32(1))]):
            is_set, first = wb.op("VarIsInitializedOp", v), read(v)
        with wb.control_dependencies([first]):
            add = wb.op("AssignAddVariableOp", v, np.float32(10))
        with wb.control_dependencies([add]):
            second = read(v)
    for jit in (False, True):
        results = target.session(g, jit=jit).run([was_set, is_set, first, second, add])
        assert results == [False, True, 1, 11, None]


def test_all_the_variables_without_values_are_named_and_can_be_fed():
    with wb.Graph() as g:
        b = read(handle("b"))
        y = wb.op("VariableV2", name="a", dtype="float32", shape=()) + b
    session = wb.Session(g)
    with pytest.raises(errors.FailedPreconditionError, match=r"'b' has no value.*'a'.*feed it"):
        session.run(y)
    assert session.run(y, {"a": 1, "b": 2}) == session.run(y, {"a": 1, b: 2}) == 3


def test_a_shared_name_in_one_container_is_one_variable(target):
    with target.graph() as g:
        a, b = handle("a", shared_name="w"), handle("b", shared_name="w")
        apart = handle("c", shared_name="w", container="other")
        put = wb.op("AssignVariableOp", b, np.float32(4))
        seen = [read(a), read(b), wb.op("VarIsInitializedOp", apart)]
    session = target.session(g)
    session.run(put)
    assert session.run(seen) == [4, 4, False]


def test_a_writes_output_is_the_variable_again():
    with wb.Graph() as g:
        v = wb.variable(1)
        both = wb.op("AssignAdd", wb.assign(v, 5), 2)
    session = wb.Session(g)
    assert [session.run(both), session.run(v)] == [7, 7]


def test_validate_shape():
    with wb.Graph() as g:
        free = wb.op("VariableV2", dtype="int64", shape=None)
        fixed, x = wb.variable([1]), wb.placeholder("int64")
        strict, loose = wb.assign(free, x), wb.op("Assign", free, x, validate_shape=False)
        beyond_us = wb.op("Assign", fixed, x, validate_shape=False)
    session = wb.Session(g)
    assert [session.run(loose, {x: value}).shape for value in ([1], [1, 2])] == [(1,), (2,)]
    with pytest.raises(errors.InvalidArgumentError, match=r"shape is \(2,\)"):
        session.run(strict, {x: [1]})
    with pytest.raises(errors.UnimplementedError, match="Declare it as unknown"):
        session.run(beyond_us, {x: [1, 2]})


def test_handles_and_values_do_not_mix():
    with wb.Graph():
        v, plain = handle(), wb.variable(np.float32(1))
        for op, inputs, attrs, words in [
            ("Neg", [v], {}, "resource"),
            ("Assign", [v, plain], {}, "resource"),
            ("ReadVariableOp", [plain], {"dtype": "float32"}, "to be resource"),
            ("ReadVariableOp", [v], {"dtype": "int32"}, "holds float32"),
            ("ResourceApplyGradientDescent", [v, np.float32([1]), plain], {}, "rank 0"),
        ]:
            with pytest.raises(errors.InvalidArgumentError, match=words):
                wb.op(op, *inputs, **attrs)


def test_ops_that_pass_values_on(target, rng):
    arrays = [sample(rng, dtype, (2, index % 3)) for index, dtype in enumerate(DTYPES)]
    check_op(target, "IdentityN", arrays)
    check_op(target, "IdentityN", arrays[:1])
    for array in arrays:
        check_op(target, "StopGradient", array)
        check_op(target, "PlaceholderWithDefault", array, shape=(2, None))


def test_a_placeholder_with_a_default_takes_any_feed_of_its_shape():
    with wb.Graph() as g:
        x = wb.op("PlaceholderWithDefault", [1, 2], shape=(None,))
        size = wb.op("Size", x)
    session = wb.Session(g)
    assert [session.run(size), session.run(size, {x: [1, 2, 3]})] == [2, 3]


def test_gradients(rng):
    def function(x, y):
        a, b = wb.op("IdentityN", wb.identity(x), y)
        return a * wb.op("PlaceholderWithDefault", b, shape=(3,))

    check_gradients(function, [sample(rng, "float64", (3,)) for _ in range(2)], rng)
    with wb.Graph() as g:
        x = wb.constant(3.0)
        (dx,) = wb.gradients(x * wb.op("StopGradient", x), [x])
    assert wb.Session(g).run(dx) == 3
