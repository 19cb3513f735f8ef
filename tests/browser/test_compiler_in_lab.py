import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

GRAPH = """
import numpy as np, workbench as wb
with wb.Graph() as g:
    x = wb.placeholder("float32", (10,), name="x")
    w = wb.placeholder("float32", (24,), name="w")
    wb.identity(np.tanh(np.exp(-(x * 1)) + x), name="y")
    wb.op("Neg", w, name="minus")
wb.Workbench(session=wb.Session(g, scoped_allocator=True))
"""


def test_from_the_jit_switch_to_assembly(lab):
    lab.run(GRAPH)
    bench, keys = lab.view("workbench"), lab.page.keyboard
    panel, step = bench.get_by_role("tabpanel"), bench.get_by_role("button", name="Step").first
    step.click()
    expect(bench.locator(".wb-status")).to_have_text("1 step run")

    bench.get_by_role("tab", name="Passes").click()
    panel.get_by_role("radio", name="fold").click()
    keys.press("ArrowRight")
    expect(panel.locator("[data-node=Mul]")).to_have_attribute("data-mark", "removed")
    panel.get_by_role("button", name="Mul → x instead").click()
    expect(bench.get_by_label("Inspector", exact=True)).to_contain_text("It does not run")
    panel.get_by_role("radio", name="scoped allocator").click()
    expect(panel.get_by_role("button", name="w: 96 B at offset 64")).to_be_visible()
    expect(panel.locator(".wb-padding")).to_have_attribute("title", "24 B of padding")

    bench.get_by_role("tab", name="Timeline").click()
    bench.get_by_role("switch", name="JIT").press("Space")
    expect(bench.locator(".wb-outline")).to_have_attribute("data-cluster", "cluster_0")
    expect(panel).to_contain_text("from before the JIT was switched on")
    bench.locator("[data-node=minus]").click()
    expect(bench.locator(".wb-fusion")).to_contain_text("In no cluster: only 1 fusable")
    step.click()
    expect(panel.locator(".wb-bar[data-kind=compile]")).to_have_text("compile cluster_0: first run")
    expect(panel.locator(".wb-outdated")).to_have_count(0)

    bench.get_by_role("tab", name="Code").click()
    listing = panel.get_by_role("region", name="Listing")
    expect(listing).to_contain_text("with wb.Graph() as graph:")
    panel.get_by_role("radio", name="Plan").click()
    expect(listing).to_contain_text("def cpu_0(")
    panel.get_by_role("radio", name="Plan").press("ArrowDown")
    expect(listing).to_contain_text(re.compile(r"for \w+ in range"))
    panel.get_by_role("radio", name="Assembly").click()
    expect(listing).to_contain_text(".globl")
    panel.get_by_role("radio", name="CUDA").click()
    expect(listing).to_contain_text("__global__ void")
    bench.get_by_role("switch", name="JIT").click()
    expect(panel).to_contain_text("Switch on JIT")
    expect(listing).to_contain_text("def cpu_0(")
