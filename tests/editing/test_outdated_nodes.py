"""After an edit, what NumPy calls and `wb.gradients` built is right, or refuses to run."""

import itertools

import numpy as np
import pytest

import workbench as wb
from workbench.errors import FailedPreconditionError
from workbench.jupyter.editor import Editor


def assigned(x):
    x = x.copy()
    x[[0, -1]] = 9
    return x


def added_to_a_view(x):
    x = x.copy()
    x.reshape(-1)[1:] += 1
    return x


# These mean the same at every size, so they must go on running.
FOLLOW_SIZES = [
    *("x * 2 + x", "x.sum()", "x.mean()", "x.max()", "x.std()", "x.sum(0)", "x.T", "x.ravel()"),
    *("x[0]", "x[1:]", "x[:2]", "x.reshape(-1, 1)", "x.T @ x", "np.dot(x.T, x)", "x.copy()"),
    *("np.concatenate([x, x])", "np.stack([x, x])", "np.where(x > 0, x, 0)", "x.cumsum()"),
    *("np.linalg.norm(x)", "x.argmax()", "np.full_like(x, 3)", "np.zeros_like(x)", "np.pad(x, 1)"),
    *("x.astype('float32')", "np.flip(x)", "np.tile(x, 2)", "np.outer(x, x)", "x.flatten()"),
]
OTHERS = [
    *("np.sort(x)", "np.argsort(x)", "np.sort(x, None)", "x.std(ddof=1)", "x.var(0, ddof=1)"),
    *("x[[-1]]", "x[x.argmin() * 0 - 1]", "np.take(x, [-2])", "np.repeat(x, 2)", "np.roll(x, 1)"),
    *("np.diff(x, prepend=0)", "np.tril(x)", "np.diag(x)", "np.pad(x, 1, 'wrap')", "x / 2", "+x"),
    *("np.array_split(x, 2)[0]", "np.atleast_2d(x)", "np.swapaxes(x, 0, -1)", "x.sum((0,))"),
    *("np.hstack([x, x])", "np.einsum('...i,...i', x, x)", "np.average(x, weights=x * x + 1)"),
    *("np.broadcast_arrays(x, x[:1])[1]", "x.argmax(keepdims=True)", "x.sum(keepdims=True)"),
    *("np.take_along_axis(x, np.argsort(x), -1)", "np.nonzero(x)[-1]", "np.floor(x)", "x.real"),
    *("np.linalg.norm(x, 1)", "np.expand_dims(x, (0, -1))", "assigned(x)", "added_to_a_view(x)"),
]
SHAPES = [(3,), (6,), (2,), (2, 3), (4, 4), (3, 2, 2)]


def data(shape, dtype="float64"):
    return (
        (np.random.default_rng(0).permutation(np.prod(shape)) * 12.5 - 9)
        .reshape(shape)
        .astype(dtype)
    )


def after_connecting(code, old, new):
    """The result, or None if the step is refused."""
    with wb.Graph() as g:
        x = wb.identity(wb.constant(old))
        y, other = wb.identity(eval(code, globals(), {"x": x})), wb.constant(new)
    g.connect(other, x)
    try:
        return wb.Session(g).run(y)
    except FailedPreconditionError:
        return None


@pytest.mark.parametrize("code", FOLLOW_SIZES + OTHERS)
def test_numpys_answer_or_a_refusal(code):
    pairs = [(data(a), data(b)) for a, b in itertools.permutations(SHAPES, 2)]
    dtypes = itertools.permutations(["float64", "float32", "int8"], 2)
    for old, new in pairs + [(data((4, 4), a), data((4, 4), b)) for a, b in dtypes]:
        try:
            _, expected = (eval(code, globals(), {"x": x}) for x in (old, new))
            found = after_connecting(code, old, new)
        except (ValueError, TypeError, wb.errors.UnimplementedError):  # such as np.diag in 3-D
            continue
        if found is None:
            assert code in OTHERS or (old.ndim, old.dtype) != (new.ndim, new.dtype)
        else:
            assert found.shape == np.shape(expected), (old.shape, new.shape)
            np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_sum_of_everything_follows_a_rank_that_is_lost_and_found():
    with wb.Graph() as g:
        x = wb.identity(wb.constant([1.0, 2.0]))
        total, unknown, cube = x.sum(), wb.placeholder("float64"), wb.constant(np.ones((2, 2, 2)))
    g.connect(unknown, x)
    with pytest.raises(FailedPreconditionError, match="rank"):
        wb.Session(g).run(total, {unknown: np.ones((2, 2))})
    g.connect(cube, x)
    assert wb.Session(g).run(total) == 8


@pytest.mark.parametrize("code", ["x.copy()", "+x", "x.astype('float64')", "x.T", "np.copy(x)"])
def test_a_call_with_nothing_to_do_gives_a_tensor_of_its_own(code):
    with wb.Graph() as g:
        x = wb.placeholder("float64", (2,))
        same = eval(code)
        y = (x * same).sum()
        (for_same,) = wb.gradients(y, [same])
    session = wb.Session(g)
    assert session.run(for_same, {x: [1, 2]}).tolist() == [1, 2]
    assert session.run(y, {x: [1, 2], same: [10, 100]}) == 210


def test_a_write_through_a_view_that_changes_nothing_reaches_its_base():
    with wb.Graph() as g:
        x = wb.constant([1, 2])
        x.T[0], x.copy()[1] = 5, 7
    assert wb.Session(g).run(x).tolist() == [5, 2]


def model():
    with wb.Graph() as g:
        w, data = wb.constant(3.0, name="w"), wb.constant([1.0, 2.0], name="data")
        scaled = wb.op("Mul", w, data, name="scaled")
        power = wb.op("Pow", scaled, wb.constant(2.0, name="exponent"), name="power")
        loss = wb.op("Add", power.mean(), wb.constant(0.0, name="extra"), name="loss")
        (first,) = wb.gradients(loss, [w])
        (second,) = wb.gradients(first, [w])
        wb.identity(first, name="first"), wb.identity(second, name="second")
    return g


@pytest.fixture(params=["built", "loaded"])
def graph(request, tmp_path):
    if request.param == "built":
        return model()
    model().save(tmp_path / "model.pb")
    return wb.load_graph(tmp_path / "model.pb")


def derivatives(graph):
    return wb.Session(graph).run(["first", "second"])


@pytest.mark.parametrize(
    "edit",
    [
        {"kind": "connect", "source": "w", "target": "scaled", "port": 1},
        {"kind": "connect", "source": "w", "target": "loss", "port": 1},
        {"kind": "set_value", "node": "data", "text": "[1, 2, 3]"},
        {"kind": "set_value", "node": "exponent", "text": "3"},
    ],
    ids=str,
)
def test_gradients_of_a_changed_formula_refuse_until_it_is_restored(graph, edit, tmp_path):
    editor = Editor(graph)
    assert editor.apply(edit)
    graph.save(tmp_path / "edited.pbtxt")
    for edited in (graph, wb.load_graph(tmp_path / "edited.pbtxt")):
        wb.Session(edited).run("loss")
        for name in ("first", "second"):
            with pytest.raises(FailedPreconditionError, match="outdated: the formula ha"):
                wb.Session(edited).run(name)
    assert editor.apply({"kind": "undo"})
    assert derivatives(graph) == [15, 5]


def test_gradients_are_mended_by_connecting_back(graph):
    graph.connect("w", "loss", 1)
    graph.connect("extra", "loss", 1)
    assert derivatives(graph) == [15, 5]


def test_gradients_outlast_edits_that_leave_the_formula_alone(graph):
    editor = Editor(graph)
    assert editor.apply({"kind": "set_value", "node": "data", "text": "[2, 4]"})
    assert editor.apply({"kind": "group", "nodes": ["scaled", "power"]})
    graph.rename("w", "weight")
    graph.place("loss", "cpu:0")
    assert derivatives(graph) == [60, 20]


def test_a_gradient_is_outdated_when_its_op_is_defined_anew():
    def define(factor):
        register = wb.register_op("Scaled", gradient=lambda dy, x: dy * factor)
        return register(lambda x: x * factor)

    op = define(2.0)
    with wb.Graph() as g:
        x = wb.constant(1.0)
        (dx,) = wb.gradients(op(x), [x])
    op = define(3.0)
    try:
        with pytest.raises(FailedPreconditionError, match="outdated"):
            wb.Session(g).run(dx)
    finally:
        op.remove()


def test_a_saved_sort_is_outdated_by_an_edit_after_loading(tmp_path):
    with wb.Graph() as g:
        wb.identity(np.sort(wb.identity(wb.constant([2, 1]), name="x")), name="y")
        wb.constant([3, 2, 1], name="longer")
    g.save(tmp_path / "sort.pb")
    loaded = wb.load_graph(tmp_path / "sort.pb")
    assert wb.Session(loaded).run("y").tolist() == [1, 2]
    loaded.connect("longer", "x")
    with pytest.raises(FailedPreconditionError, match=r"np.sort built it for int64 \(2,\)"):
        wb.Session(loaded).run("y")
