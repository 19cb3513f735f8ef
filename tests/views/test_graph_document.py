import json

import numpy as np
import pytest

import workbench as wb
from workbench.views.graph import graph_document
from workbench.views.outputs import snapshot_of


@pytest.fixture
def graph():
    with wb.Graph() as graph:
        A = wb.constant([[3, 2], [-1, 0]], "float32", name="A")
        x = wb.placeholder("float32", (2, 1), name="x")
        with wb.device("gpu:0"):
            y = wb.matmul(A, x, name="y")
        with wb.device("cpu:0"), wb.control_dependencies([x]):
            wb.op("Mul", y, y, name="square")
        wb.op("Neg", y, name="unused")
    return graph


def explained(graph, **options):
    with wb.Session(graph, **options) as session:
        return graph_document(graph, session.devices, session.explain("square", ["x"]))


def by_name(document, field):
    return {node["name"]: node[field] for node in document["nodes"]}


def crossings(document):
    return {(e["source"], e["target"]): e["nbytes"] for e in document["edges"] if e["crosses"]}


def test_a_step_shows_its_devices_copies_and_pruning(graph):
    document = explained(graph, gpus=1, emulate=True)
    devices = by_name(document, "device")
    assert (devices["A"], devices["y"], devices["square"]) == ("GPU:0", "GPU:0", "CPU:0")
    assert crossings(document) == {("x", "y"): 8, ("y", "square"): 8}
    assert [name for name, pruned in by_name(document, "pruned").items() if pruned] == ["unused"]
    assert all(by_name(document, "reason").values())


def test_a_feed_is_drawn_where_its_copy_starts_unless_it_asks_for_a_device(graph):
    assert by_name(explained(graph, gpus=1, emulate=True), "device")["x"] == "CPU:0"
    graph.place("x", "gpu:0")
    assert by_name(explained(graph, gpus=1, emulate=True), "device")["x"] == "GPU:0"


@pytest.mark.filterwarnings("ignore::workbench.errors.PlacementWarning")
@pytest.mark.parametrize(
    ("emulate", "device", "copies"),
    [
        (True, "GPU:0", {("x", "y"): 8, ("y", "square"): 8, ("y", "unused"): 8}),
        (False, "CPU:0", {}),
    ],
)
def test_a_traces_graph_agrees_with_its_timeline(graph, emulate, device, copies):
    with wb.Session(graph, gpus=0, emulate=emulate) as session:
        trace = session.trace(["square", "unused"], {"x": [[1], [1]]})
    document = snapshot_of(trace)["documents"]["graph"]
    devices = by_name(document, "device")
    assert (devices["x"], devices["y"], devices["unused"]) == ("CPU:0", device, "CPU:0")
    assert crossings(document) == copies
    assert [d["label"] for d in document["devices"]] == [d.label for d in trace.devices]


@pytest.mark.filterwarnings("ignore::workbench.errors.PlacementWarning")
def test_soft_placement_shows_both_the_request_and_the_device(graph):
    document = explained(graph, gpus=0)
    assert by_name(document, "requested")["y"] == "/device:GPU:0"
    assert by_name(document, "device")["y"] == "CPU:0"
    assert crossings(document) == {}


def test_without_a_step_nodes_show_what_they_ask_for(graph):
    document = graph_document(graph)
    assert [by_name(document, "device")[name] for name in ("x", "y")] == [None, "GPU:0"]
    assert crossings(document) == {("y", "square"): 8}
    assert len({device["colour"] for device in document["devices"]}) == 2


def test_an_input_read_twice_is_one_edge_and_a_control_edge_has_no_shape(graph):
    edges = [e for e in graph_document(graph)["edges"] if e["target"] == "square"]
    assert [(e["source"], e["shape"]) for e in edges] == [("y", "2×1"), ("x", None)]


def test_readers_on_one_device_share_a_copy(graph):
    with graph, wb.device("cpu:0"):
        wb.op("Abs", graph.tensor("y"), name="second")
    edges = [e for e in graph_document(graph)["edges"] if e["crosses"]]
    assert [(e["target"], e["copies"]) for e in edges] == [("square", True), ("second", False)]


def test_only_an_unnamed_constant_is_shown_as_its_value():
    with wb.Graph() as graph:
        with wb.name_scope("layer"):
            x = wb.constant(3, name="bias")
        np.sum(x[None] * 2)
    literals = by_name(graph_document(graph), "literal")
    assert literals["layer/bias"] is None
    assert {"2", "[0]"} <= set(literals.values())


def test_a_large_constant_stays_out_of_the_document():
    with wb.Graph() as graph:
        wb.constant(np.full((500, 500), np.nan))
    text = json.dumps(graph_document(graph), allow_nan=False, ensure_ascii=False)
    assert "500×500 array" in text
    assert len(text) < 2000
