"""Live bytes, the Memory tab, the roofline and the step slider, live and with no kernel."""

import nbformat
import pytest
from playwright.sync_api import expect

from benchmarks.lab import NOTEBOOK
from tests.support.outputs import SNAPSHOT

pytestmark = pytest.mark.browser

# The fed-back matrix doubles its rows, so that every step has another peak.
GROWING = """
import numpy as np, workbench as wb
with wb.Graph() as g:
    x = wb.placeholder("float32", (None, 250), name="x")
    a = wb.op("Cos", x, name="a")
    y = np.concatenate([a, a])
bench = wb.Workbench(g, fetches=y, feeds={x: np.ones((100, 250), "float32")})
bench.feed_back(y, into=x)
bench.run(3, wait=True)
bench
"""


def explore(view):
    expect(view.locator(".wb-memory-name")).to_contain_text("memory ≤ 1.2 MB")
    expect(view.locator(".wb-memory-track .wb-memory-area")).to_be_visible()

    view.get_by_role("tab", name="Memory").click()
    for step, peak, size in ((0, "300 kB", "100 kB"), (2, "1.2 MB", "400 kB")):
        view.get_by_label("Step shown").fill(str(step))
        expect(view.locator(".wb-memory .wb-headline")).to_contain_text(f"CPU:0 peaks at {peak}")
        expect(view.locator(".wb-memory tbody tr").nth(1)).to_contain_text(size)
    view.locator(".wb-memory").get_by_role("button", name="a", exact=True).click()
    expect(view.locator(".wb-card[aria-selected=true]")).to_have_attribute("data-node", "a")

    view.get_by_role("tab", name="Ops").click()
    view.locator(".wb-roofline summary").click()
    expect(view.locator(".wb-roofline-op[data-name=a]")).to_have_count(3)
    expect(view.locator(".wb-roofline .wb-headline")).to_contain_text("of its roof")
    expect(view.locator(".wb-roofs")).to_contain_text("GB/s")


def test_memory_follows_the_slider_live_and_in_a_saved_output(lab):
    lab.run(GROWING)
    explore(lab.view("workbench"))

    data = lab.page.evaluate(f"{NOTEBOOK}.model.toJSON().cells[0].outputs[0].data")
    notebook = nbformat.read(lab.folder / "scratch.ipynb", as_version=4)
    output = nbformat.v4.new_output("display_data", {SNAPSHOT: data[SNAPSHOT]})
    notebook.cells = [nbformat.v4.new_code_cell("", outputs=[output])]
    nbformat.write(notebook, lab.folder / "memory.ipynb")
    lab.command("docmanager:open", path="memory.ipynb", kernelPreference={"shouldStart": False})
    lab.page.wait_for_function(f"{NOTEBOOK}?.context?.path === 'memory.ipynb'")
    try:
        explore(lab.view("workbench"))
    finally:
        lab.page.evaluate(f"{NOTEBOOK}.dispose()")
