"""The table of a trace, on spans whose times are chosen."""

import csv
import io
import sys

import numpy as np
import pytest

import workbench as wb
from workbench.trace.span import Span

CPU, GPU = (f"/job:localhost/replica:0/task:0/device:{name}:0" for name in ("CPU", "GPU"))
PRODUCT_NS = [9000, 100, 400, 200, 300, 1000]  # the first step is cold


@pytest.fixture(scope="module")
def trace():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (10, 10), name="x")
        with wb.name_scope("layer"):
            a = wb.op("Neg", wb.matmul(x, x, name="product"), name="a")
        wb.op("Neg", a, name="b")
    spans = []
    for step, product in enumerate(PRODUCT_NS):
        work = [
            ("layer/product", "op", CPU, "MatMul", product, 400),
            ("layer/a", "op", CPU, "Neg", 100, 400),
            ("b", "op", CPU, "Neg", 200, 400),
            ("b:0", "copy", GPU, "", 100, 400),
            ("b:0", "wait", GPU, "", 5000, 0),
        ]
        now = step * 100_000
        for name, kind, device, op, ns, nbytes in work:
            nodes = (name.removesuffix(":0"),)
            spans.append(
                Span(name, kind, device, "", step, now, ns, nbytes, nodes, not step, op=op)
            )
            now += ns
    return wb.Trace(spans, graph=g)


def test_a_row_has_its_statistics_and_rates(trace):
    row = next(row for row in trace.summary() if row.name == "layer/product")
    low, middle, high = np.percentile(PRODUCT_NS[1:], [25, 50, 75])
    assert (row.calls, row.total_ns, row.median_ns, row.spread_ns) == (5, 2000, middle, high - low)
    assert (row.share, row.nbytes, row.nodes) == (0.5, 2000, ("layer/product",))
    assert (row.gflop_per_s, row.gb_per_s) == (5 * 2000 / 2000, 5 * 800 / 2000)
    assert trace.summary().cold[0].total_ns == 9000


def test_a_copy_has_a_bandwidth_and_a_wait_has_no_share(trace):
    rows = {row.kind: row for row in trace.summary().warm}
    assert (rows["copy"].gb_per_s, rows["copy"].gflop_per_s, rows["wait"].share) == (4, None, None)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("node", {"layer/product": 2000, "b": 1000, "layer/a": 500}),
        ("op", {"MatMul": 2000, "Neg": 1500}),
        ("scope", {"layer": 2500, "(top level)": 1000}),
        ("device", {"CPU:0": 3500}),
        ("line", {'name="a")': 2500, 'name="b")': 1000}),
    ],
)
def test_grouping(trace, by, expected):
    table = trace.summary(by).warm
    ops = [row for row in table if row.kind == "op"]
    assert [row.total_ns for row in ops] == list(expected.values())
    assert all(map(str.endswith, (row.name for row in ops), expected))
    assert sum(row.share or 0 for row in table) == pytest.approx(1)


def test_a_cluster_is_in_the_scope_that_holds_all_its_nodes():
    span = Span("cluster_0", "op", CPU, "", nodes=("net/l1/a", "net/l12/b"), op="_Cluster")
    assert wb.Trace([span]).summary("scope")[0].name == "net"


def test_sorting_keeps_cold_rows_apart_and_blanks_last(trace):
    table = trace.summary().sort("gflop_per_s", descending=False)
    assert [row.gflop_per_s for row in table[:5]] == [0.5, 1, 5, None, None]
    assert [row.cold for row in table] == [False] * 5 + [True] * 5


def test_mistakes_are_told_the_choices(trace):
    with pytest.raises(wb.errors.InvalidArgumentError, match="node, op, scope, device, line"):
        trace.summary("type")
    with pytest.raises(wb.errors.InvalidArgumentError, match="total_ns"):
        trace.summary().sort("total")


def test_csv_and_pandas_hold_the_same_rows(trace, tmp_path):
    import pandas

    table = trace.summary()
    table.to_csv(tmp_path / "ops.csv")
    read, frame = pandas.read_csv(tmp_path / "ops.csv"), table.to_pandas()
    assert list(frame.total_ns) == [row.total_ns for row in table]
    pandas.testing.assert_frame_equal(
        read.drop(columns="nodes"), frame.drop(columns="nodes"), check_dtype=False
    )


def test_without_pandas_it_says_how_to_get_it(trace, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(wb.errors.UnavailableError, match="pip install pandas"):
        trace.summary().to_pandas()


def test_names_stay_text():
    names = ["=1+1", " @x", "-2", "+3", '<b>,"\n']
    table = wb.Trace(Span(n, "op", "a thread", n, nodes=(n,)) for n in names).summary()
    rows = list(csv.DictReader(io.StringIO(table.to_csv())))
    safe = ["'=1+1", "' @x", "'-2", "'+3", '<b>,"\n']
    assert [row["name"] for row in rows] == [row["nodes"] for row in rows] == safe
    assert "&lt;b&gt;" in table._repr_html_() and "<b>" not in table._repr_html_()


def test_what_needs_a_graph_says_so():
    trace = wb.Trace([Span("f", "op", CPU, "main", duration_ns=5)])
    for ask in (trace.critical_path, lambda: trace.summary("line"), lambda: trace.summary("scope")):
        with pytest.raises(wb.errors.FailedPreconditionError, match=r"needs? (a|the) graph"):
            ask()
    assert trace.summary("op")[0].total_ns == 5


@pytest.mark.parametrize("by", ["line", "scope", "device"])
def test_a_call_of_a_line_or_scope_or_device_is_all_its_work_in_a_step(by):
    with wb.Graph() as g, wb.name_scope("f"):
        y = np.tanh(np.exp(-wb.placeholder("float32", name="x")))
    ran = wb.Session(g).trace(y, {"f/x": 1}, steps=4)
    costs = {"Neg": 1, "Exp": 10, "Tanh": 100}
    ops = [span for span in ran.spans if span.kind == "op"]
    spans = [
        span._replace(start_ns=1000 * index, duration_ns=costs[span.op] * span.step)
        for index, span in enumerate(ops)
    ]
    (row,) = wb.Trace(spans, graph=g).summary(by).warm
    assert (row.calls, row.median_ns, row.spread_ns, row.total_ns) == (3, 222, 111, 666)
