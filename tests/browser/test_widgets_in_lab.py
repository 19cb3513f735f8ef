import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

DOUBLING = """
import ipywidgets, workbench as wb
with wb.Graph() as g:
    x = wb.placeholder("float64", (), name="x")
    y = wb.op("AddV2", x, x, name="y")
"""
MARKUP = "<img src=x onerror=alert(1)>"


def test_the_workbench_works_from_the_keyboard_alone(lab):
    lab.run(DOUBLING + "bench = wb.Workbench(g)\nbench")
    bench, keys = lab.view("workbench"), lab.page.keyboard

    def tab_to(role, name, key="Tab"):
        target = bench.get_by_role(role, name=re.compile(f"^{name}")).last
        expect(target).to_be_visible()
        for _ in range(bench.locator("a, button, input, select, [tabindex]").count()):
            keys.press(key)
            assert bench.evaluate("root => root.contains(document.activeElement)"), "focus left"
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"{key} never reached {name}")

    bench.get_by_role("button", name="Step").focus()
    keys.press("b")  # JupyterLab's key for a new cell
    tab_to("textbox", "Value fed to x")
    keys.type("3\n")
    tab_to("combobox", "Output fed back into x")
    keys.press("ArrowDown")
    expect(bench.locator("[data-node=x]")).to_contain_text("feed ← y")

    tab_to("listbox", "Graph", "Shift+Tab")
    keys.press("ArrowRight")
    expect(bench.locator("[data-node=x]")).to_have_attribute("aria-selected", "true")
    keys.press("ArrowRight")
    tab_to("button", "Move to GPU:0")
    keys.press("Enter")
    expect(bench.locator("[data-node=y]")).to_have_attribute("data-device", "GPU:0")

    tab_to("spinbutton", "Number of steps", "Shift+Tab")
    keys.type("4\n")
    expect(bench.locator(".wb-status")).to_have_text("4 steps run")
    assert lab.python("float(bench.values['y']), bench.selection") == "(48.0, ['y'])"

    tab_to("textbox", "Name")
    tab_to("application", "Timeline")
    keys.press("ArrowRight")
    expect(bench.locator(".wb-tooltip")).to_contain_text("feed x")
    expect(lab.notebook.locator(".jp-Cell")).to_have_count(1)


def test_stop_reset_and_errors(lab):
    lab.run(DOUBLING + "wb.Workbench(g)")
    bench = lab.view("workbench")
    bench.get_by_label("Number of steps").fill("1000000000")
    bench.get_by_role("button", name="Run", exact=True).click()
    expect(bench.locator(".wb-status")).to_have_text(re.compile(r"^[1-9]\d* of 1000000000"))
    assert lab.python("6 * 7") == "42"  # the kernel is free meanwhile
    bench.get_by_role("button", name="Stop", exact=True).click()
    expect(bench.locator(".wb-status")).to_contain_text("steps run")
    bench.get_by_role("button", name="Reset").click()
    expect(bench.get_by_role("tabpanel")).to_contain_text("Press Step or Run")

    bench.get_by_label("Value fed to x").fill(MARKUP)
    lab.page.keyboard.press("Enter")
    expect(bench.get_by_role("alert")).to_contain_text(MARKUP)
    expect(bench.locator(".wb-faulty")).to_have_attribute("data-node", "x")
    expect(bench.locator("img")).to_have_count(0)


def test_a_canvas_and_a_timeline_link_in_a_layout_and_share_one_bundle(lab):
    lab.run(
        DOUBLING + "canvas = wb.GraphCanvas(g)\n"
        "timeline = wb.Timeline(wb.Session(g).trace(y, {x: 1}, steps=3))\n"
        "ipywidgets.link((canvas, 'selection'), (timeline, 'selection'))\n"
        "ipywidgets.VBox([ipywidgets.HBox([canvas, wb.GraphCanvas(g)]), timeline])"
    )
    linked, other = lab.view("canvas").first, lab.view("canvas").last
    linked.locator("[data-node=y]").click()
    expect(lab.view("timeline").locator(".wb-selected[data-kind=op]")).to_have_count(1)
    expect(other.locator(".wb-card")).to_have_count(2)
    expect(other.locator("[aria-selected=true]")).to_have_count(0)

    lab.python("g.place('y', 'gpu:0')")
    expect(other.locator("[data-node=y]")).to_have_attribute("data-device", "GPU:0")
    assert lab.bundles_received == 1
    assert int(lab.python("len(str(canvas.get_state()))")) < 10_000


def test_a_graph_of_thousands_of_nodes_draws_only_what_is_in_view(lab):
    lab.run(
        DOUBLING + "with g:\n"
        "    for i in range(3000):\n"
        "        y = wb.op('AddV2', y, x, name=f'sum{i}')\n"
        "bench = wb.Workbench(g)\n"
        "bench"
    )
    bench = lab.view("workbench")
    expect(bench.locator("[data-node=x]")).to_be_visible()
    bench.get_by_role("button", name="sum2999", exact=True).click()
    expect(bench.locator("[data-node=sum2999]")).to_have_attribute("aria-selected", "true")
    bench.get_by_role("button", name="Step", exact=True).click()
    expect(bench.get_by_label("Inspector").locator("output")).to_have_text("3002")
    assert bench.locator(".wb-card").count() < 100
    expect(bench.locator(".wb-bar").first).to_be_attached()
    assert bench.locator(".wb-bar").count() < 1000


def test_typing_and_uploading_a_matrix(lab):
    lab.run("import workbench as wb\nwb.PowerIterationWidget()")
    lab.hurry_play()
    widget = lab.view("power-iteration")
    widget.get_by_label("Matrix, one row").fill("1 2 3")
    widget.get_by_role("button", name="Play").click()
    expect(widget.get_by_role("alert")).to_contain_text("not square")

    widget.get_by_label("Matrix, one row").fill("0 -1\n1 0")
    widget.get_by_role("button", name="Step").click()
    expect(widget.locator(".wb-readings dd").last).to_have_text("1")
    expect(widget.get_by_role("img", name="The vector is")).to_be_visible()
    widget.get_by_role("button", name="Play").click()
    expect(widget.locator(".wb-verdict")).to_contain_text("complex pair")
    expect(widget.locator(".wb-eigenvalue")).to_have_text("not found")

    file = {"name": f"{MARKUP}.csv", "mimeType": "text/csv", "buffer": b"-700,0,0\n0,1,0\n0,0,2\n"}
    widget.locator("input[type=file]").set_input_files(file)
    expect(widget.locator(".wb-matrix")).to_contain_text(f"{MARKUP}.csv: 3×3")
    widget.get_by_role("button", name="Play").click()
    expect(widget.locator("[data-state=converged] .wb-eigenvalue")).to_have_text("-700")
