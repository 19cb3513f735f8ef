"""Graphs from files draw whatever they hold, and the Workbench says why one cannot run."""

import csv
import json

import pytest

import workbench as wb
from workbench import errors

ODD = """
node { name: "words" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } }
       attr { key: "shape" value { shape { dim { size: 1 } } } } }
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } } } } }
node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "a" op: "Mystery" input: "words" input: "b" device: "tpu" }
node { name: "b" op: "NextIteration" input: "a" device: "/device:CPU:*" }
node { name: "end" op: "Mystery" input: "b" }
"""


def test_the_part_of_an_odd_graph_that_can_run_does(tmp_path, press):
    (tmp_path / "odd.pbtxt").write_text(ODD)
    graph = wb.load_graph(tmp_path / "odd.pbtxt")
    drawn = wb.GraphCanvas(graph)._graph_document
    assert [device["label"] for device in drawn["devices"]] == ["CPU:0", "tpu"]
    assert {("a", "b"), ("b", "a")} <= {(edge["source"], edge["target"]) for edge in drawn["edges"]}
    assert {"a", "end"} <= {node["name"] for node in drawn["nodes"] if node["obstacle"]}

    bench = wb.Workbench(graph)
    assert "Mystery" in bench._progress_document["problem"]["message"]
    press(bench, "fetch_nothing")
    press(bench, "fetch", tensor="y", wanted=True)
    bench.run(wait=True)
    assert bench.values["y"].tolist() == [-1]
    press(bench, "passes", stage="prune")
    marks = {n["name"]: n["mark"] for n in bench._passes_document["shown"]["graph"]["nodes"]}
    assert marks["a"] == marks["b"] == "removed"
    press(bench, "feed", tensor="words", text="ones")
    assert "Only numbers" in bench._progress_document["problem"]["message"]
    bench.close()


@pytest.mark.filterwarnings("ignore::workbench.errors.PlacementWarning")
def test_every_corpus_graph_draws(corpus):
    with (corpus / "graphs" / "INDEX.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["expect"] != "refuse"]
    for row in rows:
        graph = wb.load_graph(corpus / "graphs" / row["file"])
        bench = wb.Workbench(graph)
        drawn = json.loads(bench.get_state()["_graph_document"])
        names = {node["name"] for node in drawn["nodes"]}
        assert len(names) == int(row["nodes"]), row["file"]
        assert {edge[end] for edge in drawn["edges"] for end in ("source", "target")} <= names
        if row["expect"] == "loops":
            assert "not implemented" in bench._progress_document["problem"]["message"], row["file"]
            with pytest.raises(errors.UnimplementedError):
                bench.run(wait=True)
        bench.close()
    assert rows
