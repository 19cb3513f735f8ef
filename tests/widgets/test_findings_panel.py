"""The Findings tab's commands, as the page sends them."""

import numpy as np

import workbench as wb
from tests.support import ailing_graphs


def ran(case, **options):
    bench = wb.Workbench(session=case.session(), feeds=case.feeds, **options)
    bench.run(12, wait=True)
    return bench


def send(bench, kind, **fields):
    bench._receive(None, {"type": kind, **fields}, [])
    problem = bench._progress_document["problem"]
    return problem and problem["message"]


def test_a_feed_becomes_a_variable_and_the_toolbars_undo_brings_its_value_back():
    case = ailing_graphs.feed()
    bench, expected = ran(case), case.feeds["w"][3] * case.feeds["x"]
    assert send(bench, "fix", run=1, finding=0) is None
    assert bench._editor_document["undo"] == "make 'w' a variable on GPU:0"
    bench.run(4, wait=True)
    assert bench._findings_document["findings"] == []
    assert bench._findings_document["applied"]["run"] == 1
    assert "w:0" not in {span.name for span in bench.trace.spans if span.kind == "copy"}
    np.testing.assert_array_equal(bench.values["y"], expected)

    send(bench, "edit", edit={"kind": "undo"})
    assert bench._findings_document["applied"] is None
    bench.run(12, wait=True)
    assert [finding["kind"] for finding in bench._findings_document["findings"]] == ["feed"]
    np.testing.assert_array_equal(bench.values["y"], expected)
    bench.close()


def test_a_finding_lapses_with_a_change_and_returns_with_its_undo():
    bench = ran(ailing_graphs.bounce())
    send(bench, "place", nodes=["Sum"], device="cpu:0")
    assert "out of date" in send(bench, "fix", run=1, finding=0)
    send(bench, "edit", edit={"kind": "undo"})
    assert "out of date" in send(bench, "fix", run=7, finding=0)
    assert "out of date" in send(bench, "fix", run=1, finding=-1)
    assert send(bench, "fix", run=1, finding=0) is None
    assert bench.graph["Tanh"].device == "/device:GPU:0"
    send(bench, "undo_fix")
    assert bench.graph["Tanh"].device == "" and not bench._findings_document["outdated"]
    bench.close()


def test_a_fix_that_is_asked_for_twice_is_applied_once():
    bench = ran(ailing_graphs.float64())
    nodes = list(bench.graph)
    assert [send(bench, "fix", run=1, finding=0) for _ in range(2)] == [None, None]
    send(bench, "undo_fix")
    assert list(bench.graph) == nodes
    bench.close()


def test_compare_tells_what_float32_did_to_the_results():
    x = np.ones((256, 256), "float32")
    captured = wb.capture(lambda x: (x + np.float64(1e9) + 0.01) - 1e9, x)
    bench = wb.Workbench(captured.graph, feeds={"x": x})
    bench.run(12, wait=True)
    kinds = [finding["kind"] for finding in bench._findings_document["findings"]]
    send(bench, "fix", run=1, finding=kinds.index("float64"))
    bench.run(12, wait=True)
    send(bench, "compare", before=None, after=None)
    shown = bench._compare_document["shown"]
    assert shown["agreement"] == "different" and "it went from 1.01 to 0." in shown["values"]
    bench.close()


def test_a_tensor_that_grows_as_it_is_fed_back_keeps_recompiling():
    case = ailing_graphs.recompile()
    with case.graph as graph:
        longer = np.concatenate([np.tanh(graph.tensor("y")), np.ones(1, "float32")])
    bench = wb.Workbench(session=case.session(), feeds=case.feeds)
    bench.feed_back(longer, into="x")
    bench.run(5, wait=True)
    send(bench, "fix", run=1, finding=0)
    assert not bench._progress_document["jit"]
    send(bench, "undo_fix")
    assert bench._progress_document["jit"]
    bench.close()


def test_a_fix_that_would_cut_a_loop_is_refused():
    x, w = ailing_graphs.normal(256, 256), np.ones((256, 256))
    captured = wb.capture(lambda x, w: x + w, x, w)
    nodes = list(captured.graph)
    bench = wb.Workbench(captured.graph, feeds={"x": x, "w": w})
    bench.feed_back(captured.outputs, into="w")
    bench.run(6, wait=True)
    assert "nothing could be fed back into 'w'" in send(bench, "fix", run=1, finding=0)
    assert list(captured.graph) == nodes
    bench.close()


def test_the_evidence_is_in_the_saved_timeline():
    bench = ran(ailing_graphs.bounce())
    documents = bench._snapshot()["documents"]
    timeline, (finding,) = documents["timeline"], documents["findings"]["findings"]
    spans = timeline["spans"]
    times = zip(spans["start"], spans["duration"], strict=True)
    names = dict(zip(times, spans["name"], strict=True))
    shown = [timeline["names"][names[start, duration]] for start, duration in finding["spans"]]
    assert shown == ["Mul:0", "Tanh", "Tanh:0"]
    bench.close()
