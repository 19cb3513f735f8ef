import numpy as np
import pytest

import workbench as wb
from workbench import errors


def planned(build, stage="merge duplicates", value=(1.0, 2.0), **options):
    """The ops that are left, and the explanation. The result must be the unoptimised one."""
    value = np.asarray(value)
    with wb.Graph() as g:
        x = wb.placeholder(value.dtype, value.shape, name="x")
        y = wb.identity(build(x), name="y")
    session, plain = wb.Session(g, **options), wb.Session(g, optimize=False, **options)
    assert repr(session.run(y, {x: value})) == repr(plain.run(y, {x: value}))
    explanation = session.explain(y, [x])
    assert explanation.placement.keys() >= {
        n.name for n in explanation.stages["prune"] if n.name in g
    }
    ops = [node.op for node in explanation.stages[stage]]
    return [op for op in ops if op not in ("NoOp", "_Arg", "_Retval", "Const")][:-1], explanation


SPECIAL = [[0.0, -0.0], [np.inf, np.nan]]


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: x * np.sqrt(wb.constant(2.0) + 2), ["Mul"]),
        (lambda x: wb.op("Reshape", x.ravel(), wb.op("Shape", x)), ["Reshape", "Reshape"]),
        (lambda x: (1 * x / 1 - 0) ** 1, []),
        (lambda x: np.negative(-x).T.T.reshape(2, 2), []),
        (lambda x: wb.op("AddN", x, x, x), ["Mul"]),
        (lambda x: wb.op("Pow", x, 2), ["Square"]),
        (lambda x: x.T @ x, ["MatMul"]),
        (lambda x: np.exp(x * 2) - np.exp(2 * x), ["Mul", "Exp", "Sub"]),
        # These look like identities, but are not for special values.
        (lambda x: 1 / (x + 0), ["AddV2", "RealDiv"]),
        (lambda x: x - (-0.0), ["Sub"]),
        (lambda x: x * 0 + (x - x), ["Mul", "Sub", "AddV2"]),
        (lambda x: x * np.ones((3, 1, 1)), ["Mul"]),
        (lambda x: x.astype("complex128") * 1, ["Cast", "Mul"]),
    ],
)
def test_rewrites(build, left):
    assert planned(build, value=SPECIAL)[0] == left


def test_integers_wrap_as_before():
    assert planned(lambda x: wb.op("AddN", *[x + 0] * 130), value=np.int8([100, -3]))[0] == ["Mul"]


def test_changes_are_recorded_and_bars_lead_back_to_the_users_nodes():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (2000,), name="x")
        y = wb.op("Exp", x, name="one") * wb.op("Exp", x, name="two")
    session = wb.Session(g)
    merged, reused = session.explain(y, [x]).changes
    assert merged[:3] == ("merge duplicates", ("two",), "one instead") and "same" in merged.reason
    assert reused[:3] == ("reuse buffers", ("Mul",), "written over one")
    spans = session.trace(y, {x: np.ones(2000)}).spans
    assert [span.nodes for span in spans if span.op == "Exp"] == [("one", "two")]


def test_large_constants_are_not_folded():
    assert planned(lambda x: x[0] + wb.op("Fill", [100_000], 1.0))[0] == [
        *("StridedSlice", "Fill", "AddV2")
    ]


def test_state_and_randomness_are_left_alone():
    def build(x):
        v = wb.variable(0.0)
        twice = wb.op("AssignAdd", v, 1.0) + wb.op("AssignAdd", v, 1.0)
        return (
            x
            * twice
            * (wb.random_normal((), "float64", seed=1) < wb.random_normal((), "float64", seed=1))
        )

    ops = planned(build)[0]
    assert ops.count("AssignAdd") == ops.count("RandomStandardNormal") == 2


def test_control_inputs_survive():
    with wb.Graph() as g:
        x, v = wb.placeholder("float32"), wb.variable(0)
        with wb.control_dependencies([wb.op("AssignAdd", v, 1)]):
            same = x * 1
        size = wb.op("Size", wb.op("AssignAdd", v, 10)) + 0
    session = wb.Session(g)
    session.run([-same, size], {x: 1})
    assert session.run(v) == 11


def test_an_error_is_left_for_the_step_to_raise():
    with wb.Graph() as g:
        y = -wb.op("FloorDiv", 1, 0, name="bad")
    session = wb.Session(g)
    assert "bad" in session.explain(y).stages["fold"]
    with pytest.raises(errors.InvalidArgumentError, match="'bad'"):
        session.run(y)


def test_no_crossing_is_lost_or_added():
    def build(x):
        with wb.device("cpu:1"):
            there = x * 1 + (wb.constant(2.0) + 1) * 5
        return there * 5

    ops, explanation = planned(build, cpus=2)
    assert ops == ["Mul", "AddV2", "Mul", "AddV2", "Mul"]
    assert len(explanation.copies) == 2  # each device keeps a 5 of its own


@pytest.mark.parametrize(
    ("first", "second"), [({"alpha": 0.0}, {"alpha": -0.0}), ({"_note": [[1]]}, {"_note": [[2]]})]
)
def test_nodes_whose_attrs_differ_in_any_way_are_not_merged(first, second):
    def build(x):
        return np.stack([wb.op("LeakyRelu", x, **attrs) for attrs in (first, second)])

    assert planned(build, value=[-1.0])[0] == ["LeakyRelu", "LeakyRelu", "Pack"]
