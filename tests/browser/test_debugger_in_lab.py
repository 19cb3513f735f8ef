import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from workbench.views.html import write_page

pytestmark = pytest.mark.browser

SOFTMAX = """
import numpy as np, workbench as wb
with wb.Graph() as g:
    x = wb.placeholder("float32", (40, 30), name="x")
    e = wb.op("Exp", x, name="e")
    p = wb.op("RealDiv", e, np.sum(e, axis=1, keepdims=True), name="p")
    wb.identity(np.mean(p), name="loss")
logits = np.zeros((40, 30))
logits[7, 3] = 100
bench = wb.Workbench(g, feeds={x: logits})
bench
"""


def test_from_a_breakpoint_to_the_first_nan_and_on_to_a_page(lab, tmp_path):
    lab.run(SOFTMAX)
    bench = lab.view("workbench")
    panel = bench.get_by_label("Debugged node")
    bench.get_by_role("button", name="Debug", exact=True).click()
    bench.get_by_role("button", name="Next node").click()
    expect(panel).to_contain_text("x is fed")
    expect(panel.get_by_role("img", name="Heat map, from 0 to 100")).to_be_visible()

    bench.locator("[data-node=e]").click()
    expect(panel).to_contain_text("It has yet to run")
    panel.get_by_label("Breakpoint").click()
    expect(bench.locator("[data-node=e]")).to_contain_text("break")
    bench.get_by_role("button", name="Continue").click()
    expect(bench.locator("[data-node=e]")).to_contain_text("paused")
    expect(panel.get_by_label("Tensor e")).to_contain_text("1 infinite")

    bench.get_by_role("button", name="Find first NaN").click()
    expect(panel).to_contain_text("first at [7, 3]: RealDiv(inf, inf) is nan")
    expect(bench.locator("[data-node=p]")).to_have_attribute("aria-selected", "true")
    panel.get_by_role("button", name="Go to e").click()
    expect(panel).to_contain_text("e = Exp(x)")

    lab.python(f"bench.to_html({str(path := tmp_path / 'nan.html')!r})")
    with lab.page.context.browser.new_context(offline=True) as window:
        page = window.new_page()
        page.goto(path.as_uri())
        page.get_by_role("button", name="Previous node").click()
        expect(page.get_by_label("Debugged node")).to_contain_text("x is fed")
        page.locator("[data-node=p]").click()
        expect(page.get_by_label("Tensor p")).to_contain_text("1 NaN")

    bench.get_by_role("button", name="Step", exact=True).click()
    bench.get_by_role("tab", name="Values").click()
    loss = bench.locator(".wb-value[data-tensor=loss]")
    expect(loss.get_by_role("note")).to_contain_text("first seen in step 0")
    expect(loss.locator(".wb-plot")).to_have_count(0)


def test_a_debugger_saved_in_version_1_still_opens(shared_lab, tmp_path):
    saved = (Path(__file__).parent / "fixtures/debugger_version_1.json").read_text()
    write_page(json.loads(saved), path := tmp_path / "saved.html")
    with shared_lab.page.context.browser.new_context(offline=True) as window:
        page = window.new_page()
        page.goto(path.as_uri())
        expect(page.get_by_label("Tensor Sum").get_by_role("cell", name="inf")).to_be_visible()
        page.get_by_role("button", name="Go to e").click()
        expect(page.get_by_role("img", name="Heat map, from 0 to 100")).to_be_visible()


OUT_OF_RANGE = """
import numpy as np, workbench as wb
@wb.register_rule("Neg(Abs(x))")
def unsigned(x):
    return -x
with wb.Graph() as g:
    wb.op("Acos", -np.abs(wb.placeholder("float32", (2,), name="x")), name="y")
wb.Workbench(g, feeds={"x": [0.5, 1.0000001]})
"""


def test_the_digits_that_matter_and_the_rules_that_apply(lab):
    lab.run(OUT_OF_RANGE)
    try:
        bench = lab.view("workbench")
        panel = bench.get_by_label("Debugged node")
        bench.get_by_role("button", name="Debug", exact=True).click()
        bench.get_by_role("button", name="Find first NaN").click()
        expect(panel).to_contain_text("Acos(-1.0000001) is nan")
        expect(panel.get_by_label("Tensor Neg")).to_contain_text("-1.0000001")
        expect(panel).to_contain_text("Your rules (unsigned) rewrote")
    finally:
        lab.python("unsigned.remove()")
