"""Whatever a user's kernel, shape rule or gradient does wrong is an error that gives the fix."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import workbench as wb
from workbench import errors


def writes(x):
    x[0] = 7
    return x + x


def doubles_in_place(x):
    return np.add(x, x, out=x)


def scatters(x):
    np.add.at(x, [0], 1)
    return x + x


def raises(x):
    return {}["key"]


BAD_KERNELS = [
    (lambda x: x.astype("float64"), r"returned float64 \(3,\).*astype\('float32'\)"),
    (lambda x: (x + x)[:2], r"returned float32 \(2,\), and the graph expects float32 \(3,\)"),
    (lambda x: x, r"returned an input.*\.copy\(\)"),
    (lambda x: x[::-1], "returned an input, or a view"),
    (lambda x: None, "returned None"),
    (lambda x: (x + x, x + x), "returned a tuple"),
    (writes, r"writes to an input.*\.copy\(\)"),
    (doubles_in_place, "writes to an input"),
    (scatters, "writes to an input"),
    (raises, r"raised KeyError: 'key' \(line \d+ of raises\)"),
]


@pytest.mark.parametrize(("kernel", "message"), BAD_KERNELS)
@pytest.mark.parametrize("how", ["cpu:0", "gpu:0", "folded", "debugged"])
def test_a_bad_kernel(kernel, message, how):
    bad, fed = wb.register_op("Bad")(kernel), np.ones(3, "float32")
    with wb.Graph() as g, wb.device(how if ":" in how else None):
        x = wb.placeholder("float32", (None,))
        y = bad(fed if how == "folded" else x, name="y") + x
    with (
        wb.Session(g, gpus=0, emulate=True) as session,
        pytest.raises(errors.InvalidArgumentError, match=f"Bad 'y' failed .*{message}") as caught,
    ):
        session.debug(y, {x: fed}).find_nan() if how == "debugged" else session.run(y, {x: fed})
    assert caught.value.node == "y"
    assert fed.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("kernel", "message"), [BAD_KERNELS[i] for i in (0, 2, 6)])
def test_a_bad_kernel_on_each_kind_of_gpu(gpu, kernel, message):
    bad = wb.register_op("Bad")(kernel)
    with gpu.graph():
        y = bad(wb.placeholder("float32", (3,), name="x"))
    with pytest.raises(errors.InvalidArgumentError, match=message):
        gpu.run(y, {"x": [1, np.nan, 3]})


@pytest.mark.parametrize("kept_as", ["itself", "a view", "read-only"])
def test_a_result_that_is_not_the_kernels_own_is_never_written_over(kept_as):
    table = np.arange(5000.0)

    @wb.register_op("Table")
    def look_up(x):
        if kept_as == "read-only":
            return np.frombuffer(table.tobytes())
        return table if kept_as == "itself" else table[:]

    with wb.Graph() as g:
        y = -look_up(wb.placeholder("float64", (5000,), name="x"))
    session = wb.Session(g)
    assert "out=Table" in session.explain(y, ["x"]).source
    for _ in range(2):
        assert_array_equal(session.run(y, {"x": np.ones(5000)}), -np.arange(5000.0))


def test_a_result_that_is_the_kernels_own_is_not_copied():
    addresses = []

    @wb.register_op("Fresh")
    def fresh(x):
        addresses.append((result := x + 1).ctypes.data)
        return result

    with wb.Graph() as g:
        y = fresh(wb.placeholder("float64", (5000,), name="x"))
    assert [wb.Session(g).run(y, {"x": np.ones(5000)}).ctypes.data] == addresses


@pytest.mark.parametrize(
    ("name", "kernel", "options", "message"),
    [
        ("my op", lambda x: x, {}, "cannot name an op"),
        ("_Arg2", lambda x: x, {}, "cannot name an op"),
        (raises, None, {}, r'as in @wb.register_op\("MyOp"\)'),
        ("Op", lambda: 1, {}, "at least one input"),
        ("Op", np.tanh, {}, "a Python function"),
        ("Op", lambda *xs: 1, {}, r"cannot take \*xs"),
        ("Op", lambda x, k=2: x, {}, r"def kernel\(x, \*, k=2\)"),
        ("Op", lambda x, *, k: x, {}, "'k' of Op needs a default"),
        ("Op", lambda x, *, k=(0.5,): x, {}, "a tuple of ints"),
        ("Op", lambda x, *, k=1e-300: x, {}, "a float32"),
        ("Op", lambda x, *, name="": x, {}, "cannot have an attr named 'name'"),
        ("Op", lambda x, *, k=1: x, {"gradient": lambda dy, x: dy}, r"function of \(dy, x, k\)"),
        ("Op", lambda x: x, {"output": (2, 3)}, r"output= of Op must be a function of \(x\)"),
        ("Op", lambda x: x, {"flops": -1}, "not negative"),
        ("Op", lambda x: x, {"dtypes": {"y": "int32"}}, r"names of its inputs \(x\)"),
    ],
)
def test_a_bad_registration_leaves_the_last_good_one(name, kernel, options, message):
    good = wb.register_op("Op")(lambda x: -x)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        wb.register_op(name, **options)(kernel)
    with wb.Graph() as g:
        y = good(2.0)
    assert wb.Session(g).run(y) == -2


def test_a_built_in_op_cannot_be_replaced():
    with pytest.raises(errors.AlreadyExistsError, match=r"built-in.*'MyTanh'"):
        wb.register_op("Tanh")


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (None, r"cannot broadcast float64 \(2,\) and float64 \(3,\).*output="),
        (lambda a, b: (a.dtype, a.shape[1]), "output= raised IndexError"),
        (lambda a, b: a.shape, r"got \(2,\) from its output=. Return a dtype and a shape"),
    ],
)
def test_a_bad_shape(output, message):
    bad = wb.register_op("Bad", output=output)(lambda a, b: a + b)
    with wb.Graph() as g, pytest.raises(errors.InvalidArgumentError, match=f"Bad 'y' .*{message}"):
        bad(np.ones(2), np.ones(3), name="y")
    assert len(g) == 0


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (None, "has no gradient: give register_op a gradient="),
        (lambda dy, x: dy if x > 0 else 0, "raised NoValueError.*has to work on tensors"),
        (lambda dy, x: (dy, dy), "gave 2 results"),
        (lambda dy, x: 1.0, r"gave 1.0 for x. Build a tensor of float32 \(3,\)"),
        (lambda dy, x: dy.astype("float64"), "gave .* float64 .*Build a tensor of float32"),
        (lambda dy, x: dy.sum(), r"gave .* \(\)> for x. Build a tensor of float32"),
    ],
)
def test_a_bad_gradient(gradient, message):
    bad = wb.register_op("Bad", gradient=gradient)(lambda x: -x)
    with wb.Graph() as g:
        y = bad(x := wb.placeholder("float32", (3,)), name="y")
    with pytest.raises(errors.WorkbenchError, match=f"Bad 'y' {message}"):
        wb.gradients(y, x)
    assert len(g) == 2


def test_a_bad_cost():
    bad = wb.register_op("Bad", flops=lambda x: x.size)(lambda x: -x)
    with wb.Graph() as g:
        y = bad(wb.placeholder("float32", (3,), name="x"))
    with pytest.raises(errors.InvalidArgumentError, match="flops= of Bad raised AttributeError"):
        list(wb.Session(g).trace(y, {"x": [1, 2, 3]}).summary())


def test_a_kernel_that_cannot_be_fused():
    bad = wb.register_op("Bad", fusable=True)(lambda x: np.i0(x))
    with wb.Graph() as g:
        y = bad(wb.placeholder("float64", (), name="x"), name="y")
    assert wb.Session(g).run(y, {"x": 0}) == 1
    with pytest.raises(errors.InvalidArgumentError, match=r"Bad 'y'.*i0.*leave out fusable=True"):
        wb.Session(g, jit=True).run(y, {"x": 0})
