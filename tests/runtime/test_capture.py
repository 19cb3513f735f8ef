import copy
import math

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same
from tests.support.finite_differences import check_gradients
from tests.support.numpy_programs import PROGRAMS, attention, heat, leaves
from workbench import errors


def check(function, *arguments, captured=None):
    captured = captured or wb.capture(function, *arguments)
    untouched = copy.deepcopy(arguments)
    actual, expected = captured(*arguments), function(*copy.deepcopy(arguments))
    np.testing.assert_equal(arguments, untouched)
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert_same(got, wanted, slack=200)
    return captured


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_ordinary_programs(program, rng):
    captured = wb.capture(program, *PROGRAMS[program](rng))
    arguments = PROGRAMS[program](rng)  # other values than those captured with
    check(program, *arguments, captured=captured)
    values = [x for x in arguments if not isinstance(x, int)]
    feeds = dict(zip(captured.inputs, values, strict=True))
    fused = wb.Session(captured.graph, jit=True).run(captured.outputs, feeds)
    for got, wanted in zip(leaves(fused), leaves(program(*arguments)), strict=True):
        assert_same(got, wanted, slack=200)
    files = {node.source[0] for node in captured.graph if node.op != "Placeholder"}
    assert files == {program.__code__.co_filename}


def test_captured_code_has_gradients(rng):
    check_gradients(attention, rng.standard_normal((3, 2, 3, 2)), rng)
    check_gradients(lambda u: heat(u, 0.1, 2), [rng.random((4, 4))], rng)


def through_views(a):
    row, turned, flat = a[1], a.T, a.reshape(-1)
    row += 10
    turned[0] *= 2
    a[2, 1:] = row[:-1]
    flat[-1] = 7
    np.flip(a)[0, 1] = -1
    return a, row, turned, flat


def under_other_names(a):
    same, scalar, kept = a, a.sum(), [a.copy(), a.astype(a.dtype), +a, a.flatten(), a[[0]], a[0, 0]]
    old = scalar
    same -= 1
    scalar += 1
    np.multiply(a, 2, out=a)
    np.clip(a, 0, 9, out=a)
    return a, old, scalar, *kept


def by_masks_and_arrays(a):
    a[a > 8] = 0
    a[a[:, 0] > 2, 1] += 100
    a[[0, 2], [-1, 0]] = a[1, :2]
    a[a[:, 2].argmin()][0] = 3.9
    np.add.at(a, ([0, 0, 1], 1), 5)
    a[np.array([True, False, True])] = np.arange(4)[::-1] * a[1]
    return a, a[a > 4], np.where(a > 4)[1]


def into_a_numpy_total(a):
    total = np.zeros(4)
    for row in a:
        total += row
    return total


def with_arrays_of_its_own(a):
    a = np.asarray(a, dtype=float)
    out, total = np.zeros((2, 4)), np.ones(4)
    out[0], same = a[0], total
    total += a[1]
    np.add(out[1], a[2], out=out[1])
    return out, same, np.array([a[0, 0], 2 * a[1, 1]]), np.eye(4)[a.argmax(1)]


def asks_for_types(a):
    turned = a.T.copy()
    turned.ravel()[1] = 5
    turned[:, 0] = a[0][None]
    np.fill_diagonal(a, -1)
    return a * isinstance(a, np.ndarray) + np.isscalar(a[0, 0]), turned


def linear_algebra(a):
    m = a[:, :3] + 9 * np.eye(3)
    q, r = np.linalg.qr(a.T + np.eye(4, 3))
    return (
        np.linalg.solve(m, a[:, 3]),
        np.linalg.inv(m),
        q,
        r,
        np.cross(m, m[0]),
        np.round(m / 7, 2),
    )


@pytest.mark.parametrize(
    "function",
    [
        through_views,
        under_other_names,
        by_masks_and_arrays,
        into_a_numpy_total,
        linear_algebra,
        with_arrays_of_its_own,
        asks_for_types,
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_numpys_own_behaviour(function, dtype):
    check(function, np.arange(12, dtype=dtype).reshape(3, 4))


def branches(x):
    return x if x.sum() > 0 else -x


class Model:
    def __init__(self):
        self.w = np.ones(2)

    def learn(self, x):
        self.w -= x[0]
        return self.w


def guards_by_size(x):
    return x[x > 1].mean() if x[x > 1].size else x[0, 0]


def writes_through_einsum(x):
    np.einsum("ii->i", x)[:] += 1
    return x


def writes_to_what_may_be_a_copy(x):
    x.T.reshape(-1)[0] = 1
    return x


@pytest.mark.parametrize(
    ("function", "words", "line"),
    [
        (branches, "`if`", "x.sum() > 0"),
        (lambda x: np.fft.fft(x), r"numpy\.fft\.fft", "np.fft.fft(x)"),
        (lambda x: np.float32(x), "no value", "np.float32(x)"),
        (lambda x: x.tolist(), "ndarray.tolist", "x.tolist()"),
        (lambda x: np.pad(x, 1, "median"), "modes", "np.pad"),
        (Model().learn, "belongs to an object", "self.w -= x[0]"),
        (guards_by_size, "depends on values", ".size"),
        (lambda x: x / x[x > 1].shape[0], "depends on values", ".shape[0]"),
        (writes_through_einsum, "read-only", "np.einsum"),
        (writes_to_what_may_be_a_copy, "layout", "[0] = 1"),
    ],
)
def test_what_cannot_be_captured_names_the_call_and_the_line(function, words, line):
    with pytest.raises(errors.WorkbenchError, match=words) as caught:
        wb.capture(function, np.ones((2, 2)))
    assert f'"{__file__}", line' in str(caught.value) and line in str(caught.value)


def test_other_shapes_and_fixed_values_are_captured_afresh():
    def model(params, x, repeats=1):
        return sum(x @ params["w"] * params["scale"] for _ in range(repeats))

    params, x = {"w": np.ones((2, 2), "float32"), "scale": 0.5}, np.ones(2, "float32")
    captured = check(model, params, x)
    assert [tensor.name for tensor in captured.inputs] == ["params_w:0", "params_scale:0", "x:0"]
    check(model, params | {"scale": 3.0}, np.ones((5, 2)), 2, captured=captured)
    assert captured(params, x, repeats=3).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("function", "first", "second"),
    [
        (lambda x, index: x[index], [0, 1], (0, 1)),
        (lambda x, parts: x + len(parts), [1, []], [1]),
        (lambda x, table: x + table.get(1, 5), {1: 2}, {"1": 2}),
        (lambda x, zero: x * math.copysign(1, zero), 0.0, -0.0),
    ],
)
def test_arguments_that_only_look_alike_get_graphs_of_their_own(function, first, second):
    x = np.arange(4.0).reshape(2, 2)
    check(function, x, second, captured=check(function, x, first))


def test_a_float_that_python_needs_is_fixed_in_the_graph():
    def scaled(x, dt):
        return x * math.sqrt(dt)

    captured = check(scaled, np.ones(2, "float32"), 4.0)
    check(scaled, np.ones(2, "float32"), 9.0, captured=captured)
    assert len(captured.inputs) == 1


def test_numbers_behave_as_pythons_do():
    def stepped(x, dt, count):
        assert isinstance(dt, float) and dt > 0
        return sum(x * abs(dt) for _ in range(count))

    check(lambda x, dt: x * abs(+dt), np.ones(2, "float32"), -0.5)
    check(stepped, np.ones(2, "float32"), 0.5, np.int64(2))


def test_objects_are_read_again_at_each_call_and_numpy_is_left_as_it_was():
    model, zeros = Model(), np.zeros
    captured = wb.capture(lambda m, x: m.w * np.asarray(x), model, np.ones(2))
    model.w = np.full(2, 3.0)
    assert captured(model, np.ones(2)).tolist() == [3, 3]
    assert np.zeros is zeros
    with pytest.raises(errors.InvalidArgumentError, match="MaskedArray"):
        captured(model, np.ma.masked_array([1.0, 2.0], [0, 1]))


def test_an_index_out_of_range_is_an_error():
    captured = wb.capture(lambda x, i: x[i], np.ones(3), np.array([0]))
    for index in (3, -4):
        with pytest.raises(errors.InvalidArgumentError):
            captured(np.ones(3), np.array([index]))


def test_a_placeholder_that_was_written_to_can_still_be_fed():
    with wb.Graph() as g:
        x = wb.placeholder("int32", (2,))
    session = wb.Session(g)
    assert session.run(x, {x: [1, 2]}).tolist() == [1, 2]
    x[0] = 7
    assert session.run(x, {x: [1, 2]}).tolist() == [7, 2]
    x -= 1
    assert session.run(x, {x: [1, 2]}).tolist() == [6, 1]
