"""The Ops tab, the critical path and the canvas's colours, live and with no kernel."""

import csv

import pytest
from playwright.sync_api import expect

import workbench as wb
from workbench.trace.span import Span

pytestmark = pytest.mark.browser

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
LIVE = """
import workbench as wb
with wb.Graph() as g:
    y = wb.op("Exp", wb.op("Neg", wb.placeholder("float32", (4,), name="x"), name="n"), name="y")
bench = wb.Workbench(g, fetches=y, feeds={"x": [1, 2, 3, 4]})
bench.run(4)
bench
"""


def cells(view, field):
    return view.locator(f".wb-ops td[data-field={field}]")


def test_the_table_follows_the_runs_of_a_workbench(lab):
    lab.run(LIVE)
    view = lab.view("workbench")
    view.get_by_role("tab", name="Ops").click()
    expect(cells(view, "calls")).to_have_text(["3"] * 4)
    view.locator(".wb-ops").get_by_role("button", name="n", exact=True).click()
    expect(view.locator(".wb-card[aria-selected=true]")).to_have_attribute("data-node", "n")
    view.get_by_role("button", name="Step", exact=True).click()
    expect(cells(view, "calls")).to_have_text(["1"] * 4)


def test_a_page_sorts_exports_colours_and_shows_the_critical_path(lab, tmp_path):
    with wb.Graph() as g:
        a = wb.op("Neg", wb.placeholder("float32", (4,), name="x"), name="a")
        wb.op("Add", wb.op("Exp", a, name="b"), wb.op("Sin", a, name="c"), name="d")
    times = {"a": (0, 100), "b": (100, 400), "c": (500, 600), "d": (1100, 100)}
    spans = [Span(n, "op", CPU, "ops", 0, *t, 16, (n,), op=g[n].op) for n, t in times.items()]
    wb.Trace(spans, graph=g).to_html(tmp_path / "page.html")
    with lab.page.context.browser.new_context(offline=True) as window:
        page = window.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        page.get_by_role("tab", name="Ops").click()
        expect(cells(page, "name")).to_have_text([*"cbad"])
        page.get_by_label("Group by").select_option("op")
        page.get_by_role("button", name="Op type").click()
        expect(cells(page, "name")).to_have_text(["Add", "Exp", "Neg", "Sin"])
        with page.expect_download() as saved:
            page.get_by_role("button", name="Save CSV").click()
        rows = csv.DictReader(saved.value.path().read_text().splitlines())
        assert [row["total_ns"] for row in rows] == ["100", "400", "100", "600"]

        page.get_by_label("Group by").select_option("line")
        expect(cells(page, "calls")).to_have_text(["1", "1"])
        expect(cells(page, "median")).to_have_text(["100 ns", "1.1 µs"])

        page.get_by_label("Colour the nodes by").select_option("time")
        expect(page.locator(".wb-card[data-node=c]")).to_have_attribute("data-heat", "600 ns")

        expect(page.locator(".wb-ops")).to_contain_text("at most 1.5 times as fast")
        page.get_by_role("button", name="Critical path").click()
        expect(page.locator(".wb-card[data-lit=true] .wb-card-name")).to_have_text([*"acd"])
        expect(page.locator(".wb-timeline")).to_be_visible()
