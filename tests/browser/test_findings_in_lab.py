import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

MISPLACED = """
import numpy as np, workbench as wb

def spread(x):
    gaps = x[:, None] - x[None, :]
    return np.abs(gaps).max()

captured = wb.capture(spread, x := np.linspace(0, 1, 1000, dtype="float32"))
for node in captured.graph:
    captured.graph.place(node.name, "cpu:0" if node.op == "Abs" else "gpu:0")
bench = wb.Workbench(captured.graph, feeds={"x": x})
bench
"""
CANCELLING = """
import numpy as np, workbench as wb
captured = wb.capture(lambda x: x + np.float64(1e9) - (1e9 - 0.01), x := np.ones((512, 512), "f"))
nodes = list(captured.graph)
wb.Workbench(captured.graph, feeds={"x": x})
"""


def test_from_a_finding_to_its_fix_to_the_comparison(lab):
    lab.run(MISPLACED)
    bench = lab.view("workbench")
    panel, tab = bench.get_by_role("tabpanel"), bench.get_by_role("tab", name="Findings")
    tab.click()
    expect(panel).to_contain_text("Press Run to see")
    bench.get_by_label("Number of steps to run").fill("12")
    bench.get_by_role("button", name="Run", exact=True).click()
    finding = panel.get_by_role("listitem")
    expect(finding).to_contain_text("to CPU:0 for 'Abs', and the result comes straight back")
    expect(finding).to_contain_text("The copies move 8 MB")
    expect(tab).to_have_text("Findings1")

    finding.get_by_role("button", name="Show the evidence").click()
    lit = panel.locator(".wb-bar:not(.wb-dimmed-bar)")
    expect(lit).to_have_count(3)
    assert sorted(bar.get_attribute("data-kind") for bar in lit.all()) == ["copy", "copy", "op"]

    tab.click()
    finding.get_by_role("button", name="Move 'Abs' to GPU:0").press("Enter")
    expect(panel.get_by_role("button", name="Run again")).to_be_focused()
    lab.page.keyboard.press("Enter")
    expect(panel).to_contain_text("Nothing stands out")
    assert lab.python("float(bench.values['Max'])") == "1.0"

    panel.get_by_role("button", name="Compare the runs").click()
    expect(panel.locator(".wb-changes")).to_contain_text("Abs moved from CPU:0 to GPU:0")
    expect(panel).to_contain_text("The fetched values of Max are identical.")

    tab.click()
    panel.get_by_role("button", name="Undo the fix").click()
    expect(panel).to_contain_text("The step has changed since this run")
    assert lab.python("captured.graph['Abs'].device") == "'/device:CPU:0'"


def test_a_double_click_fixes_once_and_compare_shows_the_changed_results(lab):
    lab.run(CANCELLING)
    bench = lab.view("workbench")
    panel, tab = bench.get_by_role("tabpanel"), bench.get_by_role("tab", name="Findings")
    tab.click()
    bench.get_by_role("button", name="Run", exact=True).click()
    panel.get_by_role("button", name="Compute in float32").dblclick()
    panel.get_by_role("button", name="Run again").click()
    expect(bench.get_by_role("alert")).to_have_count(0)
    panel.get_by_role("button", name="Compare the runs").click()
    expect(panel).to_contain_text("The results differ.")
    expect(panel).to_contain_text("it went from 1.01 to 0.")
    tab.click()
    panel.get_by_role("button", name="Undo the fix").click()
    expect(panel).not_to_contain_text("Applied")
    assert lab.python("list(captured.graph) == nodes") == "True"
