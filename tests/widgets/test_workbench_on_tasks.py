"""What a Workbench shows when its session has several tasks."""

from contextlib import closing

import pytest

import workbench as wb


@pytest.fixture
def graph():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (10,), name="x")
        with wb.device("/task:1/gpu:0"):
            y = wb.op("Square", x, name="y")
        with wb.device("/task:0/cpu:0"):
            wb.op("Sum", y, 0, name="total")
    return g


def test_each_transfer_has_its_bytes_and_an_arrow_from_its_sender(cluster, graph):
    session = wb.Session(graph, cluster.target, gpus=1, emulate=True)
    with session, closing(wb.Workbench(session=session)) as bench:
        bench.run(wait=True)
        assert bench.values["total"] == 10
        devices, timeline = bench._graph_document["devices"], bench._timeline_document
    assert [(device["task"], device["name"]) for device in devices] == [
        (task, f"task:{task}/{kind}:0") for task in (0, 1) for kind in ("CPU", "GPU")
    ]
    assert len({device["colour"] for device in devices}) == 4
    assert all(device in devices for device in timeline["devices"])
    lanes = [lane["device"] for lane in timeline["lanes"]]
    transfers = [activity for activity in timeline["activities"] if activity["kind"] == "network"]
    assert [(t["name"], t["nbytes"], lanes[t["sender"]], lanes[t["lane"]]) for t in transfers] == [
        ("x", 40, "task:0/CPU:0", "task:1/GPU:0"),
        ("y", 40, "task:1/GPU:0", "task:0/CPU:0"),
    ]


def test_a_canvas_without_a_session_gives_a_tasks_device_the_same_colour(cluster, graph):
    session = wb.Session(graph, cluster.target, gpus=1, emulate=True)
    colours = []
    with session:
        for widget in wb.GraphCanvas(graph), wb.Workbench(session=session):
            with closing(widget):
                colours.append({d["name"]: d["colour"] for d in widget._graph_document["devices"]})
    asked, real = colours
    assert asked == {name: real[name] for name in ("task:0/CPU:0", "task:1/GPU:0")}


def test_runs_on_tasks_are_compared(cluster, graph):
    session = wb.Session(graph, cluster.target, gpus=1, emulate=True)
    with session, closing(wb.Workbench(session=session)) as bench:
        bench.run(2, wait=True)
        graph.place("y", "/task:0/cpu:0")
        bench.run(2, wait=True)
    comparison = wb.compare(*bench.runs)
    (change,) = comparison.changes
    assert change.text == "y moved from task 1 GPU:0 (emulated) to task 0 CPU:0"
    copies = {row.name: row.after_on for row in comparison.rows if row.kind == "copy"}
    assert copies == {"x": (), "y": ()}
