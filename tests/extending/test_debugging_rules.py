"""The debugger computes what the session does, even where the user's rules change that."""

import numpy as np
import pytest

import workbench as wb
from workbench.errors import FailedPreconditionError


@pytest.fixture
def graph():
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (2,), name="x")
        wb.op("Neg", wb.op("Log", wb.op("Exp", x, name="e"), name="log"), name="y")
    return graph


def test_a_rule_that_avoids_an_overflow(graph):
    @wb.register_rule("Log(Exp(x))")
    def cancel_log(x):
        return x

    debugger = wb.Session(graph).debug("y", {"x": [1000, 1]})
    assert debugger.find_nan(inf=True) is None
    assert debugger.result.tolist() == [-1000, -1]
    assert "Your rules (cancel_log) rewrote 'log'" in repr(debugger)
    with pytest.raises(FailedPreconditionError, match=r"'e' does not run in this step. Your rules"):
        debugger["e"]

    as_written = wb.Session(graph, optimize=False).debug("y", {"x": [1000, 1]})
    assert as_written.find_nan(inf=True).node == "e" and "rule" not in repr(as_written)


def test_a_rule_that_makes_a_nan(graph):
    @wb.register_rule("Log(Exp(x))")
    def careless(x):
        return np.square(np.sqrt(x))

    session, feeds = wb.Session(graph), {"x": [4, -1]}
    debugger = session.debug("y", feeds)
    frame = debugger.find_nan()
    assert frame.node == "log/Sqrt" and "Sqrt(-1) is nan" in frame.reason
    assert debugger.nodes == ["x", "log/Sqrt", "log", "y"]
    np.testing.assert_array_equal(debugger.result, session.run("y", feeds))


def test_a_rule_that_does_not_apply_changes_nothing(graph):
    @wb.register_rule("Exp(Log(x))")
    def cancel_exp(x):
        return x

    debugger = wb.Session(graph).debug("y", {"x": [1, 2]})
    assert debugger.nodes == ["x", "e", "log", "y"] and "rule" not in repr(debugger)
