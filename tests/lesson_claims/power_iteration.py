import numpy as np
from pytest import approx

import workbench as wb


def claim_the_residual_halves():
    history = wb.power_iteration([[3, 2], [-1, 0]]).history
    assert history[12].residual / history[11].residual == approx(0.5, abs=0.01)


def claim_the_number_of_copies(graph, bench):
    for node, device, copies in [("y", "gpu:0", 2), ("A", "cpu:0", 3)]:
        graph.place(node, device)
        bench.run(2, wait=True)
        assert sum(span.kind == "copy" and not span.cold for span in bench.trace.spans) == copies


def claim_pagerank_and_the_exercise(result, smallest, B):
    assert result.eigenvalue == approx(1)
    assert smallest == approx(2 - 2**0.5)
    assert "tie" in wb.power_iteration(B - 2 * np.eye(3)).reason
