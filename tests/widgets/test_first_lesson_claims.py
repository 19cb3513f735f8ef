"""What the first notebook tells its reader is true."""

import json
import re
from pathlib import Path

import pytest

CELLS = json.loads(
    (Path(__file__).parents[2] / "notebooks/01-power-iteration.ipynb").read_text(encoding="utf-8")
)["cells"]


@pytest.fixture(scope="module")
def lesson():
    """The notebook's variables, after its cells and its hidden solution have run."""
    variables = {}
    for cell in CELLS:
        source = "".join(cell["source"])
        solutions = re.findall(r"```python\n(.*?)```", source, re.DOTALL)
        for code in [source] if cell["cell_type"] == "code" else solutions:
            exec(code, variables)
    yield variables
    variables["bench"].close()


def test_it_is_saved_without_outputs():
    assert not any(cell.get("outputs") for cell in CELLS)


def test_the_residual_halves(lesson):
    history = lesson["wb"].power_iteration([[3, 2], [-1, 0]]).history
    assert history[12].residual / history[11].residual == pytest.approx(0.5, abs=0.01)


def test_the_number_of_copies(lesson):
    for node, device, copies in [("y", "gpu:0", 2), ("A", "cpu:0", 3)]:
        lesson["graph"].place(node, device)
        lesson["bench"].run(2, wait=True)
        spans = lesson["bench"].trace.spans
        assert sum(span.kind == "copy" and not span.cold for span in spans) == copies


def test_pagerank_and_the_exercise(lesson):
    assert lesson["result"].eigenvalue == pytest.approx(1)
    assert lesson["smallest"] == pytest.approx(2 - 2**0.5)
    tie = lesson["wb"].power_iteration(lesson["B"] - 2 * lesson["np"].eye(3))
    assert "tie" in tie.reason
