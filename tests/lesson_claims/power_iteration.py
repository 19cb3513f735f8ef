import numpy as np
from pytest import approx

import workbench as wb


def claim_the_residual_halves():
    history = wb.power_iteration([[3, 2], [-1, 0]]).history
    assert history[12].residual / history[11].residual == approx(0.5, abs=0.01)


def claim_a_narrower_gap_takes_more_steps():
    *runs, tie = (wb.power_iteration(np.diag([1, second])) for second in [0.5, 0.9, 0.99, -1])
    assert [run.steps for run in runs] == approx([33, 200, 2000], rel=0.15)
    assert not tie.converged


def claim_pagerank_has_a_gap(names, result, first, second):
    assert len(names) == approx(200, rel=0.2)
    assert result.eigenvalue == approx(1) == first
    assert second <= 0.85
    assert result.steps < 150


def claim_the_number_of_copies(graph, bench):
    for node, device, copies in [("y", "gpu:0", 2), ("A", "cpu:0", 3)]:
        graph.place(node, device)
        bench.run(2, wait=True)
        assert sum(span.kind == "copy" and not span.cold for span in bench.trace.spans) == copies


def claim_what_shifts_do(B, plain, shifted, c):
    assert shifted.eigenvalue + c == approx(plain.eigenvalue) == 2 + 2**0.5
    assert shifted.steps / plain.steps == approx(0.5, abs=0.1)
    assert wb.power_iteration(B - 4 * np.eye(3)).eigenvalue + 4 == approx(2 - 2**0.5)
    assert "tie" in wb.power_iteration(B - 2 * np.eye(3)).reason
