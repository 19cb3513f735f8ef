"""A comparison always says how the fetched values differ, or why it cannot."""

import numpy as np
import pytest

import workbench as wb

NAN, INF = np.nan, np.inf


def run_with(**values):
    return wb.Trace([wb.Span("y", "op", "/device:CPU:0", "ops", 0, 0, 5)], result=values)


@pytest.mark.parametrize(
    ("before", "after", "agreement", "words"),
    [
        ([1, NAN, INF], [1, NAN, INF], "identical", "The fetched values of y are identical."),
        ([], [], "identical", "identical"),
        (np.ones(2), np.ones(2, "f"), "identical", "float64 to float32, with the same values."),
        (1.01, 0.0, "different", "y differs: it went from 1.01 to 0."),
        (0.1, np.float32(0.1), "close", "differs slightly: it went from 0.1 to 0.100000001."),
        (1.0, 1.00001, "different", "from 1 to 1.00001."),
        ([1, 2, 1e-17], [1, 2, 3e-17], "close", "slightly in 1 of 3 elements, by up to 2e-17"),
        ([1e12, 1, 1], [1e12 + 4, 1, 0], "different", "by up to 4: at [2] it went from 1 to 0."),
        ([[1.0, 2]], [[9, NAN]], "different", "2 of 2 elements: at [0, 1] it went from 2 to nan."),
        ([INF, 1], [5.0, 1], "different", "from inf to 5."),
        (2**60, 2**60 + 1, "different", f"from {2**60} to {2**60 + 1}."),
        (np.uint8([1, 5]), np.uint8([2, 3]), "different", "by up to 2:"),
        ([True, False], [True, True], "different", "from False to True."),
        (1j, -1j, "different", "from 0+1j to -0-1j."),
        (np.ones((2, 3)), np.ones((3, 2)), "different", "in shape: (2, 3), then (3, 2)."),
    ],
)
def test_each_kind_of_difference(before, after, agreement, words):
    comparison = wb.compare(run_with(y=np.array(before)), run_with(y=np.array(after)))
    assert comparison.agreement == agreement
    assert words in comparison.values
    assert words in repr(comparison) and words in comparison._repr_html_()


def test_of_many_fetches_the_worst_is_first_and_none_goes_unmentioned():
    before = run_with(a=1.0, b=1.0, c=1.0, d=1.0, e=1.0, gone=1.0)
    after = run_with(a=1 + 1e-12, b=1.0, c=2.0, d=3.0, e=4.0, new=1.0)
    assert wb.compare(before, after).values == (
        "c differs: it went from 1 to 2. d differs: it went from 1 to 3. e differs: it went from "
        "1 to 4. So does a. The fetched values of b are identical. Only one of the two fetched "
        "gone and new."
    )


def test_it_says_why_values_cannot_be_compared(tmp_path):
    with wb.Graph() as g:
        y = wb.op("Neg", wb.constant(1.0), name="y")
    session, ran = wb.Session(g), run_with(y=-1.0)
    session.trace(y).save(tmp_path / "trace.json")
    for other, why in [
        (session.predict(y), "the second trace is a prediction"),
        (wb.load_trace(tmp_path / "trace.json"), "the second trace has none"),
        (run_with(z=1), "no tensor was fetched both times"),
    ]:
        comparison = wb.compare(ran, other)
        assert comparison.agreement == "unknown" and why in comparison.values


def test_a_workbenchs_runs_keep_their_values_through_a_rename_while_there_is_room(monkeypatch):
    monkeypatch.setattr("workbench.jupyter.models.compare.MAX_VALUE_BYTES", 1)
    with wb.Graph() as g:
        wb.op("Neg", wb.placeholder("float32", (2,), name="x"), name="y")
    bench = wb.Workbench(g)
    bench.run(wait=True)
    g.rename("y", "z")
    bench.run(wait=True)
    assert wb.compare(*bench.runs).values == "The fetched values of z are identical."
    bench.run(wait=True)
    assert "those of run 1 are no longer kept" in wb.compare(*bench.runs[:2]).values
    assert wb.compare(*bench.runs[1:]).agreement == "identical"
    bench.close()


def test_a_feed_of_another_shape_with_as_many_bytes_is_a_change():
    with wb.Graph() as g:
        y = wb.placeholder("float32", name="x").sum()
    wide, tall = (wb.Session(g).trace(y, {"x": np.ones(shape)}) for shape in [(1, 6), (6, 1)])
    assert wb.compare(wide, tall).changes[0].text == "x went from the shape (1, 6) to (6, 1)"


@pytest.mark.parametrize("fetches", ["y", ["y"], {"answer": ("y",)}])
def test_a_sessions_results_are_compared_by_tensor_however_they_are_nested(fetches):
    with wb.Graph() as g:
        wb.op("Neg", wb.placeholder("float32", name="x"), name="y")
    before, after = (wb.Session(g).trace(fetches, {"x": x}) for x in (1, 2))
    assert wb.compare(before, after).values == "y differs: it went from -1 to -2."
