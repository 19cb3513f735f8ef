"""What the canvas, the Passes tab and the Code tab are told about the compiler's work."""

import json

import numpy as np
import pytest

import workbench as wb
from workbench.views.code import code_document
from workbench.views.graph import graph_document
from workbench.views.passes import passes_document


@pytest.fixture
def graph():
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (4, 8), name="x")
        root = wb.op("Sqrt", wb.constant(4, "float32", name="four"), name="root")
        same = wb.op("Mul", x, wb.constant(1, "float32", name="one"), name="same")
        z = wb.op("RealDiv", same, root, name="z")
        e, twin = wb.op("Exp", z, name="e"), wb.op("Exp", z, name="twin")
        wb.op("Tanh", wb.op("AddV2", e, twin, name="sum"), name="y")
        wb.op("Neg", x, name="unused")
    return graph


def explain(graph, fetches="y", feeds=("x",), **options):
    with wb.Session(graph, **{"gpus": 0} | options) as session:
        return session.devices, session.explain(fetches, list(feeds))


def shown(graph, stage, **options):
    return passes_document(graph, *explain(graph, **options), stage)["shown"]


def field(document, name):
    return {node["name"]: node[name] for node in document["nodes"] if node[name]}


def test_the_canvas_says_what_became_of_each_node(graph):
    document = graph_document(graph, *explain(graph, jit=True))
    assert field(document, "fate") == {
        "four": "folded",
        "root": "folded",
        "one": "simplified",
        "same": "simplified",
        "twin": "merged",
    }
    assert field(document, "changes")["twin"][0]["result"] == "e instead"
    assert set(field(document, "cluster")) == {node.name for node in graph} - {"x", "unused"}
    fusion = field(document, "fusion")
    assert fusion["x"] == "In no cluster: it is fed."
    assert "compiled into" in fusion["root"] and "does not run" in fusion["same"]
    assert fusion.keys().isdisjoint({"z", "e", "twin", "sum", "y"})

    plain = graph_document(graph, *explain(graph, optimize=False))
    assert field(plain, "fate") == field(plain, "cluster") == field(plain, "fusion") == {}


@pytest.mark.parametrize("after", ["order state", "fold", "simplify", "merge duplicates"])
def test_a_users_pass_has_its_own_purpose_and_fate(graph, after):
    @wb.register_pass(after=after)
    def linearise(function):
        """Near 0, tanh(x) is x."""
        return wb.rewrite(function, lambda node, *xs: xs[0] if node.op == "Tanh" else None)

    with graph:
        wb.op("Neg", graph.tensor("y"), name="out")
    try:
        devices, explanation = explain(graph, "out")
        stage = passes_document(graph, devices, explanation, "linearise")["shown"]
    finally:
        linearise.remove()
    assert stage["purpose"] == "Near 0, tanh(x) is x."
    document = graph_document(graph, devices, explanation)
    fates = field(document, "fate")
    assert (fates["y"], fates["same"], fates["twin"]) == ("replaced", "simplified", "merged")
    assert [change["stage"] for change in field(document, "changes")["y"]] == ["linearise"]


def test_a_copy_is_drawn_even_if_its_source_was_simplified_away(graph):
    for name in ("z", "e", "twin", "sum", "y"):
        graph.place(name, "cpu:1")
    edges = graph_document(graph, *explain(graph, cpus=2))["edges"]
    assert [(e["source"], e["target"], e["nbytes"]) for e in edges if e["copies"]] == [
        ("same", "z", 4 * 8 * 4)
    ]


@pytest.mark.parametrize(
    ("stage", "marks"),
    [
        ("prune", {"x": "rewritten", "unused": "removed", "_retval_0": "added"}),
        ("fold", {"four": "removed", "root": "rewritten"}),
        ("simplify", {"one": "removed", "same": "removed", "z": "rewired"}),
        ("merge duplicates", {"twin": "removed", "sum": "rewired"}),
        ("cluster", {}),
        ("reuse buffers", {"e": "in place", "sum": "in place", "y": "in place"}),
    ],
)
def test_a_pass_marks_what_it_changed_and_gives_reasons(graph, stage, marks):
    stage = shown(graph, stage)
    assert field(stage["graph"], "mark") == marks
    assert bool(stage["notes"]) == bool(marks)
    assert all(note["reason"] for note in stage["notes"])


@pytest.mark.parametrize("jit", [False, True])
def test_every_pass_can_be_drawn_and_leads_back_to_the_users_nodes(graph, jit):
    with graph:
        total = wb.variable(np.zeros((4, 8), "float32"), name="total")
        with wb.device("gpu:0"):
            write = wb.assign(total, graph.tensor("y"))
        with wb.control_dependencies([write]):
            wb.op("Neg", total, name="read")
        sums = wb.all_reduce([graph.tensor("z"), write]) + wb.all_reduce([graph.tensor("e"), write])
    explained = explain(graph, ["read", *sums], emulate=True, jit=jit, scoped_allocator=True)
    stages = [stage["name"] for stage in passes_document(graph, *explained)["stages"]]
    assert stages == [*explained[1].stages, "reuse buffers", *["replay"] * jit]
    for name in stages:
        stage = json.loads(json.dumps(passes_document(graph, *explained, name)))["shown"]
        assert stage["purpose"]
        nodes, edges = stage["graph"]["nodes"], stage["graph"]["edges"]
        position = {node["name"]: index for index, node in enumerate(nodes)}
        assert all(position[edge["source"]] < position[edge["target"]] for edge in edges)
        named = [node["origins"] for node in nodes] + [note["nodes"] for note in stage["notes"]]
        assert all(name in graph for names in named for name in names)


def test_a_scoped_buffer_lists_its_fields_and_padding():
    with wb.Graph() as graph:
        for name, size in (("a", 10), ("b", 24), ("c", 5)):
            wb.op("Neg", wb.placeholder("float32", (size,), name=name), name=f"minus_{name}")
    request = {"fetches": [f"minus_{name}" for name in "abc"], "feeds": "abc"}
    (buffer,) = shown(graph, "scoped allocator", scoped_allocator=True, **request)["buffers"]
    fields = [tuple(field.values()) for field in buffer["fields"]]
    assert fields == [("a", 0, 40), ("b", 64, 96), ("c", 192, 20)]
    assert (buffer["used"], buffer["nbytes"]) == (156, 212)


def test_only_the_listing_that_is_asked_for_is_made(graph):
    explanation = explain(graph, jit=True)[1]
    (cluster,) = explanation.clusters
    plan = code_document(explanation, "a cluster that is gone")["shown"]
    assert (plan["form"], plan["text"]) == ("python", explanation.source.rstrip("\n"))
    assert "exp(" in code_document(explanation, cluster.name, "loops")["shown"]["text"]
    assert "define " in code_document(explanation, cluster.name, "llvm")["shown"]["text"]
    assert "assembly" not in vars(cluster)
    assert ".globl" in code_document(explanation, cluster.name, "assembly")["shown"]["text"]
    cuda = code_document(explanation, cluster.name, "cuda")["shown"]["text"]
    assert cuda.index("__global__") < cuda.index("struct alignas")  # the cluster's own code first
    assert set(cluster.cuda.splitlines()) <= set(cuda.splitlines())


def test_the_figure_captions_a_compilation_with_its_reason(graph):
    with wb.Session(graph, gpus=0, jit=True) as session:
        figure = session.trace("y", {"x": np.ones((4, 8))}).figure()
    (bars,) = [bars for bars in figure.data if bars.name == "compile"]
    assert bars.text == ("compile cluster_0: first run",)
    assert "first run" in bars.hovertext[0]
