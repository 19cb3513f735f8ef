"""A notebook that was saved with every tab's document. It is never rewritten."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import workbench as wb
from benchmarks.lab import NOTEBOOK
from tests.support.outputs import unpack

FIXTURE = Path(__file__).parent / "fixtures/tabs_version_1.ipynb"
ANALYSES = {
    "Ops": "The critical path takes",
    "Memory": "GPU:0 (emulated) peaks at 131 kB, during total.",
    "Findings": "Fix: Move 'squashed' to GPU:0.",
}
TABS = {
    "Timeline": "The run used an emulated GPU, not the T4.",
    "Values": "16384",
    **ANALYSES,
    "Compare": "total moved from CPU:0 to GPU:0 (emulated)",
    "Passes": "squashed → written over product",
    "Code": 'squashed = wb.op("Tanh", product, name="squashed")',
}


def test_it_has_each_document_that_a_workbench_saves():
    (output,) = json.loads(FIXTURE.read_text())["cells"][0]["outputs"]
    bench = wb.Workbench()
    assert set(bench._document_names) - {"editor", "palette", "hand_work"} <= set(
        unpack(output["data"])["documents"]
    )
    bench.close()


@pytest.mark.browser
def test_every_tab_opens_without_a_kernel(lab):
    shutil.copy(FIXTURE, lab.folder)
    lab.command("docmanager:open", path=FIXTURE.name, kernelPreference={"shouldStart": False})
    lab.page.wait_for_function(f"name => {NOTEBOOK}?.context?.path === name", arg=FIXTURE.name)
    bench, suggested = lab.view("workbench").first, lab.view("workbench").last
    expect(bench).to_contain_text("Step 18: 2 of 5 nodes")  # the debugger
    expect(bench.locator(".legend")).to_contain_text("T4 (predicted)")  # the sweep
    expect(suggested).to_contain_text(re.compile(r"All \d+ placements were simulated"))
    expect(lab.view("timeline")).to_contain_text("Nothing ran on the T4.")

    for view, tabs in ((bench, TABS), (lab.view("trace"), ANALYSES)):
        for tab, words in tabs.items():
            view.get_by_role("tab", name=tab).click()
            expect(view.get_by_role("tabpanel")).to_contain_text(words)
    bench.get_by_role("tab", name="Ops").click()
    bench.locator(".wb-roofline summary").click()
    expect(bench.locator(".wb-roofline .wb-headline")).to_contain_text("of its roof")
    lab.page.evaluate(f"{NOTEBOOK}.dispose()")
