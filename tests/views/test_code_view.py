"""The graph's own Python, as the Code tab gets it."""

import numpy as np

import workbench as wb
from workbench.graph.graph import graph_of
from workbench.views.code import code_document


def test_the_graph_is_listed_whole_with_no_step_planned():
    with wb.Graph() as g:
        wb.placeholder("float32", name="x") + 1
    code = code_document(form="graph", graph=g)
    assert (code["shown"]["text"], code["planned"], code["refusal"]) == (g.to_python(), False, None)
    assert code_document(form="python", graph=g)["shown"] is None


def test_a_graph_that_is_too_large_is_not_listed_in_part(rng):
    with wb.Graph() as heavy:
        wb.constant(rng.random(70_000))
    long = graph_of(wb.Node(f"n{i}", "NoOp") for i in np.arange(5001))
    for graph in (heavy, long):
        code = code_document(form="graph", graph=graph)
        assert code["shown"]["text"] == ""
        assert "graph.to_python()" in code["refusal"]
