import random
from html.parser import HTMLParser

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.comparison import band_of

CPU, GPU = (f"/job:localhost/replica:0/task:0/device:{name}" for name in ("CPU:0", "GPU:0"))


def work(nodes, ns, kind="op", device=CPU, **fields):
    """`ns` is a time, or a list with one for each step."""
    return ns, wb.Span(nodes, kind, device, "ops", nodes=tuple(nodes.split()), **fields)


def trace_of(*works, steps=5, graph=None, cold=0):
    """Each step does the work back to back."""
    spans, now = [], 0
    for step in range(steps):
        for ns, span in works:
            if took := ns[step] if isinstance(ns, list) else ns:
                spans += [
                    span._replace(step=step, start_ns=now, duration_ns=took, cold=step < cold)
                ]
                now += took
        now += 1_000_000
    return wb.Trace(spans, graph=graph)


def rows(comparison):
    return {(r.kind, *sorted(r.nodes)): (r.before_ns, r.after_ns) for r in comparison.rows}


def told(comparison):
    return [change.text for change in comparison.changes]


def test_clusters_that_overlap_share_a_row():
    before = trace_of(work("a b", 300), work("c", 200), work("d", 100), work("e", 40))
    after = trace_of(work("a", 50), work("b c", 70), work("d", 100), work("e", 90))
    comparison = wb.compare(before, after)
    assert rows(comparison) == {
        ("op", "a", "b", "c"): (500, 120),
        ("op", "e"): (40, 90),
        ("op", "d"): (100, 100),
    }
    assert [row.verdict for row in comparison.rows] == ["faster", "slower", "within noise"]
    assert told(comparison) == ["c ran fused", "a ran apart"]
    assert comparison.speedup == 640 / 310
    assert comparison.headline == (
        "The second trace is 2.1× faster than the first trace: 310 ns a step against 640 ns."
    )
    assert wb.compare(after, before).verdict == "slower"


def test_a_move_costs_its_op_and_its_copies_but_not_the_wait_for_them():
    with wb.Graph() as g:
        a = wb.op("Neg", wb.placeholder("float32", name="x"), name="a")
        wb.op("Neg", a, name="b")
    before = trace_of(work("a", 10), work("b", 100), graph=g)
    after = trace_of(
        work("a", 15),
        work("a", 200, "copy", GPU),
        work("b", 30, device=GPU),
        work("b", 400, "copy", GPU),
        work("b", 5000, "wait"),
        graph=g,
    )
    assert wb.compare(before, after).changes == (("b moved from CPU:0 to GPU:0", ("b",), 530),)


@pytest.mark.parametrize(
    ("op", "wait", "doubt"),
    [(900, 0, None), (200, 700, "explains 100 ns of the 800 ns"), (50, 900, "explains none of")],
)
def test_a_difference_that_no_work_explains_is_doubted(op, wait, doubt):
    after = trace_of(work("a", op), work("b", wait, "wait"))
    note = wb.compare(trace_of(work("a", 100)), after).notes[0]
    assert doubt in note if doubt else "explains" not in note


def test_a_difference_with_no_change_is_doubted():
    before, after = (trace_of(work("a", ns), graph=wb.Graph()) for ns in (100, 900))
    assert "what else the machine was doing" in wb.compare(before, after).notes[0]


def test_a_large_difference_that_noise_hides_is_explained():
    def notes(times):
        runs = (trace_of(work("a", ns), graph=wb.Graph()) for ns in (100, times))
        comparison = wb.compare(*runs)
        assert comparison.verdict == "within noise"
        return " ".join(comparison.notes)

    assert "second trace vary from 90 ns to 900 ns" in notes([90, 800, 800, 800, 900])
    assert "vary" not in notes([90, 100, 100, 100, 900])


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ([100, 101, 99, 100, 100], "within noise"),
        ([108] * 5, "within noise"),  # apart, but by less than a machine drifts
        ([150, 150, 150, 150, 100], "within noise"),  # apart, but for one step in five
        ([150, 150, 150, 150, 120], "slower"),
        ([150] * 19 + [100], "slower"),
        ([150] * 4, "too few steps"),
    ],
)
def test_noise(times, verdict):
    steady = trace_of(work("a", [98, 100, 102, 100, 100]))
    assert wb.compare(steady, trace_of(work("a", times), steps=len(times))).verdict == verdict


@pytest.mark.parametrize("steps", [5, 8, 20, 50])
def test_runs_of_the_same_work_rarely_differ_and_twice_the_work_is_seen(steps):
    draw = random.Random(steps)

    def run(ns):
        times = [int(ns * draw.lognormvariate(0, 0.15)) for _ in range(steps)]
        return trace_of(work("a", times), steps=steps)

    assert sum(wb.compare(run(1000), run(1000)).verdict != "within noise" for _ in range(100)) <= 2
    assert sum(wb.compare(run(1000), run(2000)).verdict == "slower" for _ in range(100)) >= 90


@pytest.mark.parametrize("zeros", range(8))
def test_work_that_some_steps_skip_takes_no_time_in_them(zeros):
    times = [7, 3, 9, 4]
    assert band_of(times, 4 + zeros).median == np.median(times + [0] * zeros)


def test_cold_steps_count_only_where_there_are_no_others():
    warm = trace_of(work("a", [9000] + [100] * 5), steps=6, cold=1)
    comparison = wb.compare(warm, trace_of(work("a", 9000), steps=6, cold=6))
    assert (comparison.before.steps, comparison.before.high_ns) == (5, 100)
    assert comparison.verdict == "too few steps"
    assert "9 µs (cold) a step against 100 ns" in comparison.headline


def test_a_prediction_needs_one_step_and_is_labelled():
    predicted = trace_of(work("a", 500, timing="predicted"), steps=1)
    comparison = wb.compare(predicted, trace_of(work("a", 100, timing="emulated")))
    assert comparison.verdict == "faster"
    assert "100 ns (emulated) a step against 500 ns (predicted)" in comparison.headline


def test_foreign_spans_are_matched_by_name_and_nested_time_counts_once():
    def foreign(inner):
        spans = [("main", 0, 100 + inner), ("parse", 10, inner)]
        return wb.Trace([wb.Span(name, "op", "python", "main", 0, *at) for name, *at in spans])

    comparison = wb.compare(foreign(50), foreign(20))
    found = [(row.name, row.before_ns, row.after_ns) for row in comparison.rows]
    assert found == [("parse", 50, 20), ("main", 100, 100)]
    assert "no graph" in repr(comparison)


def traced(scale=2.0, op="Tanh", dtype="float32", size=4, extra=False, **options):
    with wb.Graph() as g:
        x = wb.placeholder(dtype, name="x")
        k = wb.constant([scale, np.nan], dtype, name="k")
        t = wb.op(op, wb.op("Mul", x, k, name="m"), name="t")
        wb.op("Exp", wb.op("Neg", t, name="n") if extra else t, name="y")
    with wb.Session(g, **options) as session:
        return session.trace("y", {"x": np.ones((size, 2))}, steps=2)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"scale": 3.0}, ["k got another value"]),
        ({"op": "Sin"}, ["t changed from Tanh to Sin"]),
        ({"size": 1000}, ["x went from 32 B to 8 kB"]),
        ({"extra": True}, ["n joined the graph", "y got other inputs"]),
    ],
)
def test_what_changed_between_real_traces(change, expected):
    assert told(wb.compare(traced(), traced(**change))) == expected


def test_a_fused_run_lines_up_with_the_nodes_that_it_fused():
    before, after = traced(extra=True), traced(extra=True, jit=True)
    comparison = wb.compare(before, after)
    assert told(comparison) == ["m, t, n and y ran fused"]
    expected = tuple(
        sum(span.duration_ns for span in trace.spans if span.kind == "op" and not span.cold)
        for trace in (before, after)
    )
    assert rows(comparison)["op", "m", "n", "t", "y"] == expected


def test_peak_memory_is_compared_too():
    before, after = traced(size=1000), traced(size=1000, dtype="float64")
    comparison = wb.compare(before, after)
    assert comparison.peak_bytes == {"CPU:0": (before.peak_bytes[CPU], after.peak_bytes[CPU])}
    assert "Peak memory went from 16 kB to 32 kB on CPU:0" in repr(comparison)


def test_a_saved_trace_compares_as_it_did(tmp_path):
    before, after = traced(), traced(dtype="float64")
    before.save(tmp_path / "before.json")
    comparison = wb.compare(wb.load_trace(tmp_path / "before.json"), after)
    assert "k changed from float32 (2,) to float64 (2,)" in told(comparison)
    before.result = None  # a file keeps no fetched values
    assert repr(comparison) == repr(wb.compare(before, after))


def test_names_stay_text():
    name = "<img/src=x>&amp;"
    tags, words, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), words.append
    moved = trace_of(work(name, 5, device=GPU))
    parser.feed(wb.compare(trace_of(work(name, 5)), moved)._repr_html_())
    assert "img" not in tags
    assert "".join(words).count(name) == 2


@pytest.mark.parametrize(("other", "message"), [(2, "bench.runs"), (wb.Trace(), "no spans")])
def test_what_cannot_be_compared(other, message):
    with pytest.raises(wb.errors.InvalidArgumentError, match=message):
        wb.compare(trace_of(work("a", 1)), other)
