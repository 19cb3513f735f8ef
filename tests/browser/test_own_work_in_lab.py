"""Large graphs, other programs' traces and training, as a user meets them."""

import json
import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

LAYERS = """
import workbench as wb
with wb.Graph() as g:
    y = wb.placeholder("float32", (4,), name="x")
    for i in range(40):
        with wb.name_scope(f"{'encoder' if i < 20 else 'decoder'}/layer{i}"):
            scaled = wb.op("Mul", y, wb.constant([1.0] * 4, "float32", name="gain"), name="scaled")
            y = wb.op("Exp" if i == 33 else "Tanh", scaled, name="out")
canvas = wb.GraphCanvas(g)
canvas
"""


def test_finding_the_way_in_a_graph_with_scopes(lab):
    lab.run(LAYERS)
    canvas, keys = lab.view("canvas"), lab.page.keyboard
    cards = canvas.locator(".wb-card")
    expect(cards).to_have_text([re.compile(start) for start in ("^x", "^encoder60", "^decoder60")])

    canvas.get_by_role("listbox", name="Graph").focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        keys.press(key)
    expect(canvas.locator("[data-scope='encoder/layer0']")).to_be_visible()
    keys.press("Enter")
    expect(cards).to_have_count(3)

    keys.type("/relu\n")
    expect(canvas).to_contain_text("No node has that in its name")
    keys.press("Control+a")
    keys.type("exp\n")
    found = canvas.locator("[data-node='decoder/layer33/out']")
    expect(found).to_have_attribute("aria-selected", "true")
    expect(found).to_be_in_viewport()
    pill, reader = (
        canvas.locator(f"[data-node='decoder/layer33/{name}']").bounding_box()
        for name in ("gain", "scaled")
    )
    assert reader["y"] < pill["y"] + pill["height"] / 2 < reader["y"] + reader["height"]
    assert 0 < reader["x"] - pill["x"] - pill["width"] < 20

    canvas.get_by_role("img", name="Minimap").click(position={"x": 25, "y": 6})
    expect(canvas.locator("[data-node=x]")).to_be_visible()
    expect(found).to_have_count(0)

    canvas.get_by_role("button", name="Descendants").click()
    expect(canvas.get_by_role("status")).to_contain_text("its 12 descendants")
    expect(found).to_be_visible()
    lab.python("setattr(canvas, 'selection', ['encoder/layer2/out'])")  # outside what is shown
    expect(canvas.locator("[data-node='encoder/layer2/out']")).to_be_visible()
    canvas.get_by_role("button", name="Fold all").click()
    expect(cards).to_have_count(3)


def test_one_of_many_nested_spans_can_be_reached(lab):
    events = [{"ph": "X", "name": "<b>all</b>", "ts": 0, "dur": 100_000}]
    events += [{"ph": "X", "name": f"call {i}", "ts": 10 * i, "dur": 9} for i in range(10_000)]
    (lab.folder / "calls.json").write_text(json.dumps(events))
    lab.run("import workbench as wb\nwb.Timeline(wb.load_trace('calls.json'))")
    timeline = lab.view("timeline")
    bars, merged = timeline.locator(".wb-bar"), timeline.locator(".wb-merged")
    expect(bars.first).to_have_text("<b>all</b>")
    outer, inner = bars.first.bounding_box(), merged.first.bounding_box()
    assert inner["y"] > outer["y"] + outer["height"] - 2

    lab.click_centre(merged.nth(40))
    expect(merged).to_have_count(0)
    name = bars.nth(20).get_attribute("data-name")
    lab.click_centre(bars.nth(20))
    expect(bars).to_have_text(["<b>all</b>", name])


@pytest.mark.parametrize("devices", [("cpu:0",), ("cpu:0", "gpu:0")], ids=len)
def test_the_loss_is_a_live_curve_while_training_runs(lab, devices):
    lab.run(
        "import workbench as wb\n"
        "from workbench.examples.mlp import mlp_training\n"
        f"t = mlp_training(devices={devices})\n"
        "wb.Workbench(t.graph, fetches=[t.loss, t.step])"
    )
    bench = lab.view("workbench")
    loss = bench.locator("[data-tensor=loss]")
    bench.get_by_role("button", name="Step", exact=True).click()
    assert float(loss.locator("output").inner_text()) > 1

    bench.get_by_label("Number of steps").fill("1000000000")
    bench.get_by_role("button", name="Run", exact=True).click()
    expect(loss.locator("output")).to_have_text(re.compile(r"^0\.[0-4]|e-"))
    curve = loss.locator(".scatterlayer .js-line")
    expect(curve).not_to_have_attribute("d", curve.get_attribute("d"))
    expect(bench.locator(".wb-status")).to_contain_text("of 1000000000")
    bench.get_by_role("button", name="Stop", exact=True).click()
    expect(bench.locator(".wb-status")).to_contain_text("steps run")
    expect(bench.get_by_role("alert")).to_have_count(0)
