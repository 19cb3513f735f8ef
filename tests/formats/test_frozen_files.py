"""Files that earlier code wrote open whole. None is ever rewritten: a new field gets a new file.

All the folders hold version 1. The second has optional fields: positions, unfinished nodes,
buffers, fed shapes, predictions and tasks. The third has nodes' premises.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.saved_graphs import assert_same_graph, graph_with_all_our_fields
from workbench.formats.graphdef import marks
from workbench.formats.wire.graph_pb2 import GraphDef

FIXTURES = Path(__file__).parent / "fixtures"
FIRST, SECOND = FIXTURES / "version_1_first", FIXTURES / "version_1_second"
TRACES = sorted(FIXTURES.glob("*/*.json"))
FEEDS = {"x": [[3], [-4]]}


def the_graph():
    with graph_with_all_our_fields() as g:
        rate = wb.placeholder("float32", (), name="rate")
        rows = wb.placeholder("float32", (None, 2), name="rows")
        seen = wb.variable(wb.op("Where", [True, False, True]), name="seen")
        wb.assign(seen, [[5]], name="see")
        wb.op("Abs", np.uint8(7), name="seven")
        wb.identity(rows * rate, name="scaled")
    return g


@pytest.mark.parametrize("folder", [FIRST, SECOND], ids=lambda folder: folder.name)
def test_a_graph_is_the_one_that_was_saved(folder):
    graph = wb.load_graph(folder / "graph.pb")
    if folder is SECOND:
        assert graph["Sub"].position == (40, 80)
        with pytest.raises(wb.errors.FailedPreconditionError, match="'x'"):
            wb.Session(graph).run("Sub", {"rate": 1})
        graph.connect("rows", "Sub", "x")
        assert wb.Session(graph).run("Sub", {"rows": [[5, 7]], "rate": 1}).tolist() == [[4, 6]]
        graph.remove("Sub")
    assert_same_graph(graph, the_graph())
    found = wb.Session(graph).run(["step", "sum", "seen"])
    assert [x.tolist() for x in found] == [[[7, 10], [15, 22]], 144, [[0], [2]]]
    with pytest.raises(wb.errors.InvalidArgumentError, match="variable's shape is"):
        wb.Session(graph).run("see")


def test_a_saved_graph_still_knows_what_its_nodes_rest_on():
    graph = wb.load_graph(FIXTURES / "version_1_third" / "graph.pb")
    found = wb.Session(graph).run(["sorted", "slope"])
    assert [x.tolist() for x in found] == [[1, 3], [6, 2]]
    assert graph["stale"].obstacle is not None
    graph.connect("x", "square", 0)  # as it was
    assert graph["slope"].obstacle is None
    graph.connect("other", "square", 0)
    assert graph["slope"].obstacle is not None
    assert graph["sorted"].obstacle is None
    graph.connect("longer", "x")
    assert graph["sorted"].obstacle is not None


def test_each_of_our_fields_in_a_graph_is_in_a_file():
    graphs = [GraphDef.FromString(path.read_bytes()) for path in FIXTURES.glob("*/graph.pb")]
    stored = {field for graph in graphs for node in graph.node for field in marks.read_mark(node)}
    assert stored == set(marks._FIELDS)


def test_variables():
    session = wb.Session(the_graph())
    session.restore_variables(FIRST / "variables.npz")
    assert session.run("the count").tolist() == [[7, 10], [15, 22]]


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


def saved(trace, folder):
    trace.save(folder / "saved.json")
    return json.loads((folder / "saved.json").read_text())


@pytest.mark.parametrize("path", TRACES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_trace_loses_nothing_when_it_is_loaded_and_saved(path, tmp_path):
    trace, before = wb.load_trace(path), leaves(json.loads(path.read_text()))
    if before.pop(("workbench", "graph")) is None:
        assert trace.graph is None
    else:
        trace.graph.place("y", None)
        assert wb.Session(trace.graph).run("unit", FEEDS).ravel() == pytest.approx([-0.6, 0.8])
    after = leaves(saved(trace, tmp_path))
    assert {at: after.get(at) for at in before} == before
    assert sum(row.calls for row in trace.summary()) == len(trace.spans)


def test_what_the_optional_fields_of_a_trace_mean():
    first, second = (wb.load_trace(folder / "jit.json") for folder in (FIRST, SECOND))
    assert first.peak_bytes == {}
    assert "y" in [buffer.name for buffer in second.memory()["GPU:0"].alive]
    assert ("y", 2, 16) in [(p.name, p.flops, p.nbytes) for p in second.roofline().points]

    predicted = wb.load_trace(SECOND / "predicted.json")
    assert {span.timing for span in predicted.spans} == {"predicted"}
    assert "T4" in predicted.devices[1].label

    cluster, served = (wb.load_trace(SECOND / name) for name in ("cluster.json", "served.json"))
    assert [device.label for device in cluster.devices] == ["task 0 CPU:0", "task 1 CPU:0"]
    assert [span.nbytes for span in cluster.spans if span.direction == "network"] == [8, 8]
    assert [device.label for device in served.devices] == ["CPU:0"]


def test_each_field_that_a_trace_gets_today_is_in_a_file(tmp_path):
    def fields(document):
        paths = (at for at in leaves(document) if "fed_shapes" not in at)
        return {tuple(key for key in at if isinstance(key, str)) for at in paths}

    session = wb.Session(wb.load_trace(SECOND / "jit.json").graph, emulate=True)
    stored = set().union(*(fields(json.loads(path.read_text())) for path in TRACES))
    assert fields(saved(session.trace("unit", FEEDS), tmp_path)) <= stored
