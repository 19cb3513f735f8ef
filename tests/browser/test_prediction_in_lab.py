import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

GRAPH = """
import workbench as wb, workbench.analysis.prediction.resizing
workbench.analysis.prediction.resizing._MAX_BYTES = 1024
with wb.Graph() as g:
    x = wb.placeholder("float32", (8, 8), name="x")
    wb.op("Tanh", wb.matmul(x, x, name="product"), name="y")
wb.Workbench(g)
"""
RESHAPING = """
import numpy as np, workbench as wb, workbench.analysis.prediction.resizing
workbench.analysis.prediction.resizing._MAX_BYTES = 1024
with wb.Graph() as g:
    x = wb.placeholder("float32", (None, 9), name="x")
    wb.matmul(x.reshape(-1, 3, 3).sum(axis=1), np.ones((3, 5), "float32"), name="y")
wb.Workbench(g, feeds={x: np.ones((1, 9))})
"""


def test_from_a_move_to_its_prediction_its_error_and_a_better_placement(lab):
    lab.run(GRAPH)
    bench = lab.view("workbench")
    panel = bench.get_by_role("tabpanel")
    predicted = panel.get_by_role("region", name="Predicted step")
    bench.locator("[data-node=y]").click()
    bench.get_by_role("button", name="Move to GPU:0").click()
    panel.get_by_role("switch", name="Predict").click()
    expect(predicted.locator(".wb-bar[data-kind=copy]")).to_have_count(2)
    expect(predicted).to_contain_text("predicted, not measured")

    bench.get_by_role("button", name="Run", exact=True).click()
    expect(panel).to_contain_text(re.compile(r"error [+−]?[\d,]+%\. Median of 49 warm steps"))
    axes = panel.locator(".wb-timeline-surface")
    expect(axes).to_have_count(2)
    above, below = (axis.locator(".wb-tick text") for axis in (axes.first, axes.last))
    expect(above.first).to_have_text("0")  # A chart is drawn a frame after it learns its width.
    expect(below).to_have_text(above.all_text_contents())

    panel.get_by_label("GPU to predict for").select_option("H100")
    expect(panel).to_contain_text("not the H100")
    panel.get_by_role("button", name="Suggest").click()
    expect(panel).to_contain_text("Move 1 node")
    panel.get_by_role("button", name="Apply").click()
    expect(panel).to_contain_text("No node is on the H100")
    expect(predicted.locator(".wb-bar[data-kind=copy]")).to_have_count(0)

    panel.get_by_role("button", name="Sweep").click()
    panel.get_by_role("button", name="Start").click()
    expect(panel).to_contain_text(re.compile(r"H100 \(predicted\) (does not beat|beats) CPU:0"))
    expect(panel.locator(".legend")).to_contain_text("CPU:0 (measured)")


def test_another_feed_size_has_no_error_and_a_sweep_starts_from_the_batch(lab):
    lab.run(RESHAPING)
    bench = lab.view("workbench")
    panel = bench.get_by_role("tabpanel")
    panel.get_by_role("switch", name="Predict").click()
    expect(panel).to_contain_text("Press Run to measure it")
    bench.get_by_role("button", name="Run", exact=True).click()
    expect(panel).to_contain_text("Median of 49 warm steps")
    bench.locator("[data-node=x]").click()
    feed = bench.get_by_label("Value fed to x")
    feed.fill(str([[1] * 9] * 2))
    feed.press("Enter")
    expect(panel).to_contain_text("Press Run to measure it")
    expect(panel).not_to_contain_text("error")

    panel.get_by_role("button", name="Sweep").click()
    sweep = panel.get_by_role("region", name="Size sweep")
    axes = ["the batch: the first axis of x, now 2", re.compile("length 2"), re.compile("length 5")]
    expect(sweep.get_by_role("option")).to_have_text(axes)
    sweep.get_by_role("button", name="Start").click()
    expect(sweep).to_contain_text("The size is of the batch")
    expect(sweep.locator(".xtick")).to_have_text(["4", "8", "16"])
    sweep.get_by_label("Vary").select_option(index=2)
    sweep.get_by_role("button", name="Start").click()
    expect(sweep).to_contain_text("The size is of every axis of length 5")
