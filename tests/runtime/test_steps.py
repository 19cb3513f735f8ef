import collections
import tracemalloc

import numpy as np
import pytest

import workbench as wb
from workbench import errors

pytestmark = pytest.mark.usefixtures("where")


@pytest.fixture
def session(target):
    with target.graph() as g:
        a = wb.constant([[3, 2], [-1, 0]], "float32", name="A")
        wb.matmul(a, wb.placeholder("float32", (2, 1), name="x"), name="y")
        wb.op("NoOp", name="nothing")
        wb.identity(wb.placeholder("uint8", (None,), name="small"), name="same")
    return target.session(g)


X = {"x": [[1], [1]]}


def test_results_keep_the_fetches_structure(session):
    pair = collections.namedtuple("Pair", "left right")
    for _ in range(2):  # cold, then warm
        result = session.run({"a": ["y", ("y:0",)], "b": pair(session.graph["A"], "nothing")}, X)
        assert result["a"][0].tolist() == result["a"][1][0].tolist() == [[5], [-1]]
        assert type(result["a"][1]) is tuple and result["b"].right is None
    assert session.run([], targets="nothing") == []


def test_any_tensor_can_be_fed_and_only_what_is_needed_runs(session):
    assert session.run("y", {"A": np.eye(2), **X}).tolist() == [[1], [1]]
    assert session.run("y", {"y": [[7], [8]]}).tolist() == [[7], [8]]
    assert session.run("A").shape == (2, 2)


def test_a_callable_takes_feeds_by_position(session):
    step = session.make_callable(["y"], ["x", "A"])
    for scale in (1, 2):
        assert step([[1], [2]], scale * np.eye(2))[0].tolist() == [[scale], [2 * scale]]
    with pytest.raises(errors.InvalidArgumentError, match="got 1"):
        step([[1], [2]])
    with pytest.raises(errors.InvalidArgumentError, match="shape"):
        step(np.ones((1, 2), "float32"), np.eye(2))


@pytest.mark.parametrize(
    ("fetches", "feeds", "error", "words"),
    [
        ("z", X, errors.NotFoundError, "'z'"),
        ("y", {"z": 1}, errors.NotFoundError, "'z'"),
        ("y:1", X, errors.InvalidArgumentError, "1 output"),
        ("y", {}, errors.InvalidArgumentError, "needs a value for 'x'"),
        ("y", {"x": [1, 1]}, errors.InvalidArgumentError, r"\(2,\), but needs \(2, 1\)"),
        ("y", {"x": [[1j], [1]]}, errors.InvalidArgumentError, "complex128"),
        ("y", {"x": "text"}, errors.InvalidArgumentError, "numbers"),
        ("y", {**X, "x:0": [[1], [1]]}, errors.InvalidArgumentError, "twice"),
        ("y", [1], errors.InvalidArgumentError, "dict"),
        ("same", {"small": [256]}, errors.InvalidArgumentError, "0 to 255"),
        ("same", {"small": [1.0]}, errors.InvalidArgumentError, "float64"),
        (3, X, errors.InvalidArgumentError, "not a tensor"),
    ],
)
def test_bad_steps(session, fetches, feeds, error, words):
    session.run("y", X)
    with pytest.raises(error, match=words):
        session.run(fetches, feeds)
    assert session.run("y", X)[0, 0] == 5


def test_a_closed_session_refuses(session):
    step = session.make_callable("A")
    step()
    session.close()
    session.close()
    for use in (step, lambda: session.run("A"), lambda: session.explain("A"), session.reset):
        with pytest.raises(errors.FailedPreconditionError, match="closed"):
            use()


def test_fetched_arrays_belong_to_the_caller_and_feeds_are_never_written(target):
    with target.graph() as g:
        x, c, v = wb.placeholder("float64", (4,)), wb.constant(np.ones(4)), wb.variable(np.ones(4))
        fresh = x + 1
        fetches = [
            x,
            c,
            v,
            c[::2],
            wb.identity(x),
            fresh,
            fresh,
            fresh.reshape(2, 2),
            np.negative(-fresh),
        ]
        fetches += [wb.assign(v, x), wb.identity(x) * 3, x[::-1] + 1]
    session, fed = target.session(g), np.ones(4)
    first = session.run(fetches, {x: fed})
    expected = [array.copy() for array in first]
    for i, array in enumerate(first):
        assert not any(np.shares_memory(array, other) for other in [fed, *first[:i]])
        array[...] = -9
    assert fed.tolist() == [1, 1, 1, 1]
    assert all(map(np.array_equal, session.run(fetches, {x: fed}), expected))


def test_a_buffer_is_not_reused_while_a_view_of_it_lives():
    with wb.Graph() as g:
        x = wb.placeholder("float64", (None, 2))
        a = x + 1
        view = a[:1]
        y = (-a + view) + (x[:1] + 1) * x  # the second sum must not be written into one row
    value = np.arange(6.0).reshape(3, 2)
    expected = -(value + 1) + (value + 1)[:1] + (value[:1] + 1) * value
    assert np.array_equal(wb.Session(g).run(y, {x: value}), expected)


def test_a_chain_needs_one_buffer(where):
    with wb.Graph() as g:
        y = x = wb.placeholder("float64", (None,))
        for _ in range(20):
            y = np.tanh(y * 2)
    step, value = wb.Session(g).make_callable(y, [x]), np.ones(500_000)
    tracemalloc.start()
    step(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    in_messages = 4 if where == "remote" else 0  # the feed and the result, at each end
    assert peak < (1.1 + in_messages) * value.nbytes


@pytest.mark.filterwarnings("error")
def test_overflow_is_no_warning_and_numpys_settings_are_left_alone(target):
    with target.graph():
        x = wb.placeholder("float32")
    with np.errstate(all="raise"):
        assert target.run(np.exp(x) / 0, {x: 1000}) == np.inf
        assert np.geterr()["over"] == "raise"


def test_a_deep_graph_needs_no_recursion():
    with wb.Graph() as g:
        y = x = wb.placeholder("int64", ())
        for _ in range(5000):
            y = y + x
    assert wb.Session(g).run(y, {x: 1}) == 5001


def test_names_stay_text_in_generated_code(target):
    names = ["step", "type", "None", "1", "a b", "a_b", "é", "'); import os #", "clock", "float64"]
    with target.graph() as g:
        y = x = wb.placeholder("float64", (), name="ndarray")
        for name in names:
            y = wb.op("AddV2", y, x, name=name)
    assert target.session(g).trace(y, {x: 1}).result == len(names) + 1
