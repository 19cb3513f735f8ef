"""Editing inside a Workbench: what it feeds, fetches and selects follows the edits."""

import pytest

import workbench as wb
from workbench.examples.gallery import GALLERY


@pytest.fixture
def bench():
    bench = wb.Workbench()
    yield bench
    bench.close()


@pytest.fixture
def edit(bench, press):
    def edit(kind, **fields):
        press(bench, "edit", edit={"kind": kind, **fields})
        assert bench._editor_document["refusal"] is None
        assert bench._progress_document["problem"] is None

    return edit


def test_the_power_iteration_is_built_from_nothing(bench, edit, press):
    edit("add", op="Const", name="A")
    edit("set_cells", node="A", cells=[["3", "2"], ["-1", "0"]])
    edit("add", op="Placeholder", name="x")
    edit("add", op="MatMul", source="A")
    assert bench._signature_document["fetches"] == ["A"]
    edit("connect", source="x", target="MatMul", port=1)
    for op, source in [("Square", "MatMul"), ("Sum", "Square"), ("Sqrt", "Sum")]:
        edit("add", op=op, source=source)
    edit("add", op="RealDiv", source="MatMul")
    edit("connect", source="Sqrt", target="RealDiv", port=1)
    press(bench, "fetch", tensor="Sqrt", wanted=True)
    press(bench, "feed_back", tensor="x", output="RealDiv")
    edit("rename", node="Sqrt", name="eigenvalue")
    bench.run(25, wait=True)
    assert bench.values["eigenvalue"] == pytest.approx(2)


def test_feeds_and_selection_follow_renames_and_come_back_with_an_undo(bench, edit, press):
    def feeds():
        return [(f["tensor"], f["text"], f["follows"]) for f in bench._signature_document["feeds"]]

    edit("gallery", name="square-root")
    press(bench, "feed", tensor="x", text="7")
    press(bench, "form", node="x")
    bench.selection = ["x"]
    edit("group", nodes=["x", "better"], scope="s")
    assert (feeds(), bench.selection) == ([("s/x", "7.0", "s/better")], ["s/x"])
    assert bench._editor_document["form"]["node"] == "s/x"
    edit("remove", nodes=["s/x"])
    assert (feeds(), bench.selection, bench._signature_document["fetches"]) == ([], [], ["a"])
    edit("undo")
    edit("undo")
    assert feeds() == [("x", "7.0", "better")]


def test_two_views_of_one_graph_agree(bench, edit, press, until):
    other = wb.Workbench(bench.graph)
    edit("add", op="Neg", position=[5, 6])
    drawn = until(other, "graph", lambda document: document["nodes"])
    assert drawn["nodes"] == bench._graph_document["nodes"]
    press(other, "edit", edit={"kind": "undo"})
    assert until(bench, "editor", lambda document: document["redo"])["redo"] == "add Neg"
    other.close()


def test_each_graph_of_the_gallery_runs_to_its_result(bench, edit):
    results = {
        "power-iteration": ("eigenvalue", pytest.approx(2)),
        "square-root": ("better", pytest.approx(2**0.5)),
        "line-fit": ("update", pytest.approx(3, abs=0.03)),
        "layer": ("probabilities", pytest.approx([0.0474, 0.9526], abs=1e-4)),
        "two-devices": ("mean", pytest.approx(1, abs=0.5)),
    }
    for name in GALLERY:
        edit("gallery", name=name)
        assert bench.values == {}
        bench.run(1 if name == "two-devices" else 25, wait=True)
        tensor, expected = results[name]
        assert bench.values[tensor].squeeze().tolist() == expected


def test_values_and_their_curves_follow_a_rename_and_its_undo(bench, edit):
    def curves():
        return {value["tensor"]: value["steps"] for value in bench._values_document["values"]}

    edit("gallery", name="square-root")
    bench.run(2, wait=True)
    edit("rename", node="better", name="root")
    assert (curves(), list(bench.values)) == ({"root": [0, 1]}, ["root"])
    bench.run(1, wait=True)
    edit("undo")
    assert curves() == {"better": [0, 1, 2]}
