"""Registered rewrite rules: what they match, what they leave alone, and what they may do wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from workbench import errors

X = np.arange(1.0, 5.0).reshape(2, 2)


def step(build, **options):
    """A session, and the tensor that `build` makes of the placeholder "x"."""
    with wb.Graph() as g:
        y = build(wb.placeholder("float64", (2, 2), name="x"))
    return wb.Session(g, **options), y


def own_changes(session, y):
    return [c for c in session.explain(y, ["x"]).changes if c.reason.startswith("Your rule")]


@pytest.fixture
def softplus():
    @wb.register_rule("Log(AddV2(Exp(x), 1))")
    def softplus(x):
        """It cannot overflow."""
        return np.logaddexp(x, 0)

    return softplus


def test_a_rule_reaches_open_sessions_and_so_does_its_removal():
    session, y = step(lambda x: np.log(np.exp(x)))
    huge = {"x": X * 1000}
    assert np.isinf(session.run(y, huge)).all()
    for factor in (1, 2):

        @wb.register_rule("Log(Exp(x))")
        def cancel(x, factor=factor):
            return x * factor

        assert_array_equal(session.run(y, huge), X * 1000 * factor)
    assert np.isinf(wb.Session(y.graph, optimize=False).run(y, huge)).all()
    cancel.remove()
    assert np.isinf(session.run(y, huge)).all()


def test_it_is_explained_and_its_work_maps_to_the_users_nodes(softplus):
    session, y = step(lambda x: np.log(1 + np.exp(x)))
    (change,) = own_changes(session, y)
    assert (change.stage, change.nodes) == ("simplify", ("Log", "AddV2", "Exp"))
    assert change.reason == "Your rule softplus: It cannot overflow."
    trace = session.trace(y, {"x": X * 1000})
    assert_allclose(trace.result, X * 1000)
    assert {span.nodes for span in trace.spans if span.kind == "op"} == {change.nodes}

    bench = wb.Workbench(session=session, fetches=y, feeds={"x": X})
    bench._handle_custom_msg({"type": "passes", "stage": "simplify"}, [])
    assert change.reason in [note["reason"] for note in bench._passes_document["shown"]["notes"]]
    bench.close()


def on_gpu(function, x):
    with wb.device("gpu:0"):
        return function(x)


@pytest.mark.parametrize(
    ("pattern", "build", "fits"),
    [
        ("Mul(x, Tanh(x))", lambda x: np.tanh(x) * x, True),
        ("Mul(x, Tanh(x))", lambda x: np.tanh(-x) * x, False),
        ("Sub(x, Tanh(x))", lambda x: np.tanh(x) - x, False),
        ("Add(x, -0.1)", lambda x: x + -0.1, True),
        ("AddV2(x, 1)", lambda x: x + 2, False),
        ("AddV2(x, 1)", lambda x: x + np.ones(2), False),
        ("MatMul(x, x)", lambda x: x @ x, True),
        ("MatMul(x, x)", lambda x: wb.matmul(x, x, transpose_a=True), False),
        ("MatMul(x, x, transpose_a=True)", lambda x: wb.matmul(x, x, transpose_a=True), True),
        ("Log(Exp(x))", lambda x: np.log(on_gpu(np.exp, x)), False),
        ("Log(Exp(x))", lambda x: on_gpu(np.log, on_gpu(np.exp, x)), True),
    ],
)
def test_what_fits(pattern, build, fits):
    @wb.register_rule(pattern)
    def mark(x):
        return np.zeros_like(x)

    session, y = step(build, gpus=0, emulate=True)
    with session:
        assert (session.run(y, {"x": X}) == 0).all() == fits


def test_a_rule_can_read_attrs_and_constants_and_decline():
    @wb.register_rule("Sum(Mul(x, c), axes, keep_dims=keep)")
    def scale_last(x, c, axes, keep):
        if c.shape != ():
            return None
        return c * x.sum(tuple(axes.node.attrs["value"].ravel().tolist()), keepdims=keep)

    session, y = step(lambda x: (3 * x).sum(1, keepdims=True) + (x * x).sum(0))
    assert len(own_changes(session, y)) == 1
    assert_array_equal(session.run(y, {"x": X}), (3 * X).sum(1, keepdims=True) + (X * X).sum(0))


def test_inner_results_and_the_order_of_writes_survive(softplus):
    with wb.Graph() as g:
        v = wb.variable(0.0)
        inner = np.exp(v)
        total = inner + 1
        with wb.control_dependencies([wb.assign(v, 5.0)]):
            y = np.log(total)
    session = wb.Session(g)
    assert any("softplus" in change.reason for change in session.explain([inner, y]).changes)
    assert_allclose(session.run([inner, y]), [1, np.log(2)])
    assert session.run(v) == 5


def test_one_rules_result_feeds_another_and_then_the_jit(softclip):
    @wb.register_rule("Softclip(Softclip(x))")
    def once(x):
        return softclip(x, limit=2)

    @wb.register_rule("Tanh(x)")
    def own_tanh(x):
        return softclip(x)

    session, y = step(lambda x: np.tanh(np.tanh(x)), jit=True)
    assert "Softclip" not in {node.op for node in session.explain(y, ["x"]).stages["simplify"]}
    assert_allclose(session.run(y, {"x": X}), 2 * np.tanh(X / 2))


@pytest.mark.parametrize("seed", range(20))
def test_sound_rules_change_no_result(seed):
    case = random_graph(seed, devices=(None, None, "cpu:0", "cpu:1"))
    expected = outcome(case, optimize=False, cpus=2)
    times = wb.register_op("Times", fusable=True)(lambda a, b: a * b)

    @wb.register_rule("Mul(a, b)")
    def own_product(a, b):
        return wb.identity(times(b, a))

    @wb.register_rule("Sub(a, b)")
    def add_negative(a, b):
        return a + -b

    @wb.register_rule("Identity(x)")
    def skip(x):
        return x

    assert_agree(case, outcome(case, cpus=2, jit=seed % 4 == 0), expected)


def test_a_fetched_identity_can_be_matched():
    @wb.register_rule("Identity(x)")
    def skip(x):
        return x

    session, y = step(lambda x: wb.identity(wb.identity(x)))
    assert_array_equal(session.run(y, {"x": X}), X)


def returns_another_graphs(x):
    with wb.Graph():
        return wb.constant(X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.astype("float32"), r"returned float32 \(2, 2\) in the place of float64"),
        (lambda x: x[0], r"returned float64 \(2,\) in the place of float64 \(2, 2\)"),
        (lambda x: 0, "returned 0, which is not a tensor"),
        (returns_another_graphs, "not a tensor made from its arguments"),
        (lambda x: x + wb.variable(1.0), "made a VariableV2"),
        (lambda x: wb.placeholder("float64"), "made a Placeholder"),
        (lambda x: x.nonsense(), r"raised \w+: .*nonsense.* \(line \d+ of bad\)"),
    ],
)
def test_a_bad_rule(function, message):
    @wb.register_rule("Tanh(x)")
    def bad(x):
        return function(x)

    session, y = step(np.tanh)
    with pytest.raises(errors.InvalidArgumentError, match=f"{message}.*remove") as caught:
        session.run(y, {"x": X})
    assert str(caught.value).startswith("The rule bad failed on Tanh 'Tanh'")
    assert (caught.value.node, len(y.graph)) == ("Tanh", 2)


@pytest.mark.parametrize("growth", [np.tanh, lambda x: np.tanh(np.tanh(x))])
def test_a_rule_that_never_settles(growth):
    @wb.register_rule("Tanh(x)")
    def again(x):
        return growth(x)

    session, y = step(np.tanh)
    with pytest.raises(errors.InvalidArgumentError, match=r"'Tanh' never settles.* by again"):
        session.run(y, {"x": X})


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("Log(x", "never closed"),
        ("Log", "it has no op"),
        ("Log(x + 1)", r"x \+ 1 is not an op"),
        ("log(x)", "Did you mean 'Log'"),
        ("Log(x, x)", "Log takes the inputs x"),
        ("MatMul(x, x, flip=True)", "no attr 'flip'"),
        ("MatMul(x, x, transpose_a=x)", "for a tensor and for an attr"),
        ("Assign(x, x)", "not a function of its inputs alone"),
        ("Neg(" * 13 + "x" + ")" * 13, "over 12 ops"),
        ("Mul(x, y)", r"def rule\(x, y\)"),
        (np.log, "not a string"),
    ],
)
def test_a_bad_pattern(pattern, message):
    def rule(x):
        return x

    with pytest.raises(errors.WorkbenchError, match=message):
        wb.register_rule(pattern)(rule)
