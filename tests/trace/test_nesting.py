import workbench as wb
from workbench.analysis.spans import rows_of


def spans(*rows, lane="main"):
    return [wb.Span(name, "op", "/cpu:0", lane, 0, start, end - start) for name, start, end in rows]


def times(spans):
    return {row.name: (row.self_ns, row.total_ns) for row in wb.Trace(spans).summary()}


def test_a_callee_s_time_is_not_its_caller_s_own():
    calls = spans(("inner", 0, 30), ("outer", 0, 100), ("leaf", 10, 20), ("inner", 50, 100))
    assert rows_of(calls) == [1, 0, 2, 1]
    assert times(calls) == {"outer": (20, 100), "inner": (70, 80), "leaf": (10, 10)}
    assert "self" in repr(wb.Trace(calls).summary())
    assert "self" not in repr(wb.Trace(calls[:1]).summary())


def test_a_recursive_call_is_in_the_total_once():
    assert times(spans(("f", 0, 100), ("g", 10, 90), ("f", 20, 50))) == {
        "f": (50, 100),
        "g": (50, 80),
    }


def test_callees_that_overlap_are_taken_off_once():
    assert times(spans(("f", 0, 100), ("a", 10, 50), ("b", 40, 60)))["f"] == (50, 100)


def test_other_lanes_and_other_steps_are_not_inside():
    outer, inner = spans(("outer", 0, 100), ("inner", 10, 20))
    for apart in (inner._replace(lane="other"), inner._replace(step=1)):
        assert times([outer, apart])["outer"] == (100, 100)


def test_a_staircase_of_overlaps_needs_two_rows():
    assert rows_of(spans(*[("f", 10 * i, 10 * i + 15) for i in range(6)])) == [0, 1] * 3


def test_rounding_on_a_stream_makes_no_second_row():
    assert rows_of(spans(("a", 0, 5200), ("b", 5000, 9000), lane="stream")) == [0, 0]
