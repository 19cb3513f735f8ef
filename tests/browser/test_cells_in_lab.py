"""A `%%graph` cell and the Code tab, in JupyterLab."""

import pytest
from playwright.sync_api import expect

from benchmarks.lab import NOTEBOOK

pytestmark = pytest.mark.browser

SET_UP = "import numpy as np, workbench as wb\n%load_ext workbench\ncells = wb.Graph()"
CELL = """%%graph cells
{} = wb.placeholder("float32", (2, 1))
wb.Workbench(cells)"""


def test_a_cell_replaces_its_nodes_and_their_code_goes_to_a_new_cell(lab):
    lab.run(SET_UP)
    lab.run(CELL.format("first"))
    lab.run(CELL.format("second"))  # only the cell's id says that this is the same cell
    bench = lab.view("workbench")
    bench.get_by_role("tab", name="Code").click()
    listing = bench.get_by_role("region", name="Listing")
    expect(listing).to_contain_text('second = wb.placeholder("float32", (2, 1), name="second")')
    expect(listing).not_to_contain_text("first")

    lab.python("-second")
    expect(listing).to_contain_text("neg = -second")
    bench.get_by_role("button", name="Copy", exact=True).click()
    expect(bench.get_by_role("button", name="Copied")).to_be_visible()
    bench.get_by_role("button", name="Insert as code cell").click()
    lab.page.wait_for_function(f"{NOTEBOOK}.model.cells.length === 2")
    source = lab.page.evaluate(f"{NOTEBOOK}.model.cells.get(1).sharedModel.getSource()")
    lab.page.evaluate(f"{NOTEBOOK}.model.sharedModel.deleteCell(1)")
    assert repr(source + "\n") == lab.python("cells.to_python()")
