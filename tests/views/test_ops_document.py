"""The Ops tab's document, for our traces and for those of other programs."""

import json

import numpy as np

import workbench as wb
from workbench.analysis.spans import self_times
from workbench.views.ops import MAX_ROWS, ops_document
from workbench.views.timeline import timeline_document


def spans_behind(row, ops, timeline, cold):
    """The durations that the page finds for a row."""
    names = row["names"] and {ops["names"][index] for index in row["names"]}
    spans, wanted = timeline["spans"], (row["kind"], row["device"], cold)
    fits = [
        (a["kind"], timeline["lanes"][a["lane"]]["device"], a["cold"]) == wanted
        for a in timeline["activities"]
    ]
    return [
        duration
        for at, name, duration in zip(
            spans["activity"], spans["name"], spans["duration"], strict=True
        )
        if fits[at] and (not names or timeline["names"][name] in names)
    ]


def test_each_row_leads_to_its_own_spans():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (4, 4))
        with wb.name_scope("layer"), wb.device("gpu:0"):
            y = np.tanh(x @ x)
        y = np.tanh(y)
    trace = wb.Session(g, emulate=True).trace(y, {x: np.eye(4)}, steps=3)
    ops, timeline = ops_document(trace), timeline_document(trace)
    for table in ops["tables"].values():
        for part, cold in (("warm", False), ("cold", True)):
            found = [spans_behind(row, ops, timeline, cold) for row in table[part]["rows"]]
            calls = [2 - cold if table["byStep"] else len(durations) for durations in found]
            assert calls == [row["calls"] for row in table[part]["rows"]]
            assert [*map(sum, found)] == [row["total"] for row in table[part]["rows"]]
            assert sum(map(len, found)) == sum(span.cold == cold for span in trace.spans)


def test_other_programs_traces_have_tables_and_say_what_needs_a_graph(corpus):
    paths = [path for path in sorted((corpus / "traces").iterdir()) if path.suffix != ".tsv"]
    assert paths
    for path in paths:
        trace = wb.load_trace(path)
        ops, timeline = ops_document(trace), timeline_document(trace)
        json.dumps(ops, allow_nan=False)
        assert "needs the graph" in ops["path"]["refusal"]
        assert "needs the graph" in ops["tables"]["line"]["refusal"]
        by_device = ops["tables"]["device"]["warm"]["rows"]
        assert sum(row["self"] for row in by_device) == sum(self_times(trace.spans))
        for by in ("node", "op"):
            rows = ops["tables"][by]["warm"]["rows"]
            assert 0 < len(rows) <= MAX_ROWS
            for row in rows[:3]:
                assert len(spans_behind(row, ops, timeline, False)) == row["calls"], path.name


def test_a_workbench_answers_for_its_latest_run_and_saves_the_answer():
    with wb.Graph() as g:
        y = wb.op("Neg", wb.placeholder("float32", name="x"), name="y")
    bench = wb.Workbench(g, fetches=y, feeds={"x": 1})
    try:
        for steps, calls in ((4, 3), (2, 2)):
            bench.run(steps, wait=True)
            saved = bench._snapshot()["documents"]["ops"]
            assert {row["calls"] for row in saved["tables"]["node"]["warm"]["rows"]} == {calls}
        bench._handle_custom_msg({"type": "ops"}, [])
        assert bench._ops_document == saved
        bench.reset()
        assert "tables" not in bench._ops_document | bench._snapshot()["documents"]["ops"]
    finally:
        bench.close()
