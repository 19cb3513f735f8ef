"""The first notebook, used as a new reader uses it."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_moving_the_matmul_to_the_gpu(lab):
    lab.open("01-power-iteration.ipynb")
    lab.run_all()
    bench = lab.view("workbench")
    matmul = bench.get_by_role("option", name="y: MatMul")
    expect(matmul).to_have_attribute("data-device", "CPU:0")
    expect(bench.locator(".wb-copy")).to_have_count(0)

    matmul.click()
    bench.get_by_role("button", name="Move to GPU:0").click()
    expect(matmul).to_have_attribute("data-device", "GPU:0")
    expect(bench.locator(".wb-copy").first).to_have_text("copy 8 B")

    bench.get_by_role("button", name="Run", exact=True).click()
    expect(bench.locator(".wb-status")).to_have_text("50 steps run")
    expect(bench.get_by_role("switch", name="Predict")).not_to_be_checked()
    measured = bench.locator(".wb-timeline")
    expect(measured.locator(".wb-bar[data-kind=copy]")).to_have_count(2)

    # A node selects its bars, and a bar its node.
    matmul_bar = measured.locator(".wb-bar[data-kind=op][data-name=y]")
    expect(matmul_bar).to_have_class(re.compile("wb-selected"))
    bench.get_by_role("option", name="unit: RealDiv").click()
    expect(measured.locator(".wb-selected[data-kind=op]")).to_have_attribute("data-name", "unit")
    lab.click_centre(matmul_bar)
    expect(matmul).to_have_attribute("aria-selected", "true")
    expect(bench.locator(".wb-card[aria-selected=true]")).to_have_count(1)
    expect(bench.locator(".wb-tooltip")).to_contain_text("y = MatMul(A, x")

    bench.get_by_role("tab", name="Values").click()
    eigenvalue = bench.locator("[data-tensor=eigenvalue]")
    assert float(eigenvalue.locator("output").inner_text()) == pytest.approx(2, abs=1e-5)
    expect(eigenvalue.locator(".scatterlayer .trace")).to_have_count(1)

    # The lesson's other widget.
    iteration = lab.view("power-iteration")
    lab.hurry_play()
    iteration.get_by_role("button", name="Play").click()
    expect(iteration.locator("[data-state=converged] .wb-eigenvalue")).to_have_text("2")

    assert lab.bundles_received == 1
