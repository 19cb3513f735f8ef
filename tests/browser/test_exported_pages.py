"""Files from `to_html`, opened from the disk with no network, and the pictures they export."""

import struct
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.support import ailing_graphs
from workbench.examples.other_tools import JAX_TRACE

pytestmark = pytest.mark.browser

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = "<img src=x onerror=alert(1)>"
SCRIPT = "</script><!--<script>"
GRAPH = f"""
node {{ name: "{SCRIPT}" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
node {{ name: "{MARKUP}" op: "Neg" input: "{SCRIPT}" device: "/gpu:0" }}
node {{ name: "out" op: "Tanh" input: "{MARKUP}" }}
"""
FEEDS = {SCRIPT: [1.0, 2.0]}


@pytest.fixture
def session(tmp_path):
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    with wb.Session(wb.load_graph(tmp_path / "graph.pbtxt"), gpus=1, emulate=True) as session:
        yield session


@pytest.fixture
def open_page(shared_lab, tmp_path):
    """Also checks that a page asked for nothing, broke no rule of its policy and ran no name."""
    windows, mishaps = [], []

    def open_page(shown, **options):
        shown.to_html(path := tmp_path / f"page{len(windows)}.html")
        windows.append(shared_lab.page.context.browser.new_context(offline=True, **options))
        page = windows[-1].new_page()
        page.on(
            "request", lambda r: r.url.startswith((path.as_uri(), "data:")) or mishaps.append(r)
        )
        page.on("console", lambda message: message.type != "error" or mishaps.append(message.text))
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_page
    for window in windows:
        window.close()
    assert mishaps == []


def card(page, name):
    return page.locator(f'.wb-card[data-node="{name}"]')


def exported(page, view, kind):
    page.get_by_role("button", name=f"Export the {view} as a picture").click()
    with page.expect_download() as download:
        page.get_by_role("menuitem", name=f"Export as {kind}").click()
    assert download.value.suggested_filename == f"{view}.{kind.lower()}"
    return Path(download.value.path()).read_bytes()


def words(source):
    """Those of an SVG file that is plain enough for any program."""
    assert not any(part in source for part in (b"foreignObject", b"var(", b"color(", b"style"))
    return [text.text for text in ElementTree.fromstring(source).iter(f"{SVG}text")]


def test_a_trace_is_explored_offline(open_page, session):
    page = open_page(session.trace("out", FEEDS, steps=3))
    expect(card(page, MARKUP)).to_contain_text("onerror=alert(1)>")
    expect(card(page, SCRIPT)).to_contain_text(SCRIPT.partition("/")[2])  # "<" is its scope

    search = page.get_by_role("combobox", name="Find a node")
    search.fill("onerror")
    expect(page.get_by_role("listbox", name="Matches")).to_contain_text(MARKUP)
    search.press("Enter")
    expect(card(page, MARKUP)).to_have_attribute("aria-selected", "true")
    expect(page.locator('.wb-selected[data-kind="op"]')).to_have_attribute("data-name", MARKUP)

    before = card(page, MARKUP).bounding_box()["width"]
    page.get_by_role("button", name="Zoom out of the graph").click()
    assert card(page, MARKUP).bounding_box()["width"] < before
    expect(page.locator("img")).to_have_count(0)


def test_long_planning_shows_its_time_and_leaves_room_for_the_ops(open_page):
    plan = wb.Span("planning", "plan", "/device:CPU:0", "ops", duration_ns=440_000_000, cold=True)
    op = plan._replace(name="y", kind="op", start_ns=440_000_000, duration_ns=1_500_000)
    page = open_page(wb.Trace([plan, op]))
    expect(page.locator('.wb-bar[data-kind="plan"]')).to_have_text("planning · 440 ms")
    expect(page.locator(".wb-tick text", has_text="441 ms")).to_be_visible()
    surface = page.locator(".wb-timeline-surface").bounding_box()
    assert page.locator('.wb-bar[data-kind="op"]').bounding_box()["width"] > surface["width"] / 2


def test_a_timeline_that_scrolls_keeps_its_axis_in_view(open_page):
    page = open_page(wb.load_trace(JAX_TRACE), viewport={"width": 900, "height": 1000})
    expect(page.locator(".wb-tick text", has_text="ms").first).to_be_in_viewport(ratio=1)
    assert page.locator(".wb-scrolling").evaluate("e => e.scrollHeight > e.clientHeight + 20")


def test_a_workbench_follows_the_theme_and_exports_what_it_shows(open_page, session):
    widget = wb.Workbench(session.graph, session=session, fetches=["out"], feeds=FEEDS)
    widget.run(3, wait=True)
    page = open_page(widget, color_scheme="dark")
    widget.close()
    expect(page.locator(".wb-root")).to_have_css("background-color", "rgb(33, 33, 33)")
    expect(card(page, "out")).to_be_visible()
    card(page, "out").evaluate(
        "card => card.style.cssText += 'transition: none; background: oklab(1 0 0)'"
    )
    graph = exported(page, "graph", "SVG")
    assert b'fill="#000000"' not in graph  # a colour in any notation is read
    assert {"out", "Tanh", "GPU:0", SCRIPT.partition("/")[2]} <= set(words(graph))
    assert ElementTree.fromstring(graph).find(f"{SVG}rect").get("fill") == "#212121"

    page.get_by_role("button", name="Dark theme").click()
    timeline = exported(page, "timeline", "SVG")
    assert {"CPU:0", "(emulated)", "copies data in", "copy"} <= set(words(timeline))
    root = ElementTree.fromstring(timeline)
    assert root.find(f"{SVG}rect").get("fill") == "#ffffff"

    png = exported(page, "timeline", "PNG")
    assert png.startswith(b"\x89PNG")
    assert struct.unpack(">II", png[16:24]) == tuple(
        3 * int(root.get(s)) for s in ("width", "height")
    )


def test_without_scripts_a_page_shows_its_picture(open_page, session):
    page = open_page(session.graph, java_script_enabled=False)
    expect(page.get_by_role("img", name="A graph of 3 nodes.")).to_contain_text(MARKUP)
    expect(page.get_by_role("button", name="Dark theme")).to_be_hidden()


def test_one_slider_moves_every_view_and_any_run_can_be_compared(open_page):
    with wb.Graph() as g:
        x = wb.placeholder("float64", (), name="x")
        y = wb.op("AddV2", x, x, name="y")
    bench = wb.Workbench(g, feeds={x: 1})
    bench.feed_back(y, into=x)
    for device in ("cpu:0", "gpu:0", "cpu:0"):
        g.place(y, device)
        bench.run(6, wait=True)
    page = open_page(bench)
    bench.close()
    panel, slider = page.get_by_role("tabpanel"), page.get_by_role("slider")

    slider.press("Home")  # it starts at the median step, which may be 13
    slider.fill("13")
    expect(panel.get_by_text("step 13", exact=True)).to_be_visible()
    page.get_by_role("tab", name="Values").click()
    expect(panel.locator(".wb-scalar")).to_have_text(str(2**14))
    expect(panel.locator(".shapelayer path")).to_have_count(1)
    slider.press("Home")
    card(page, "y").click()
    expect(page.locator(".wb-scalar")).to_have_text(["2", "2"])  # also in the side panel
    page.get_by_role("tab", name="Memory").click()
    expect(panel.get_by_role("note")).to_contain_text("This is step 12.")

    page.get_by_role("tab", name="Compare").click()
    changes = panel.get_by_role("list", name="What changed")
    expect(changes).to_contain_text("y moved from GPU:0")
    panel.get_by_label("Run before the change").select_option("1")
    expect(changes).to_have_text("No node, device or option changed.")


def test_a_page_shows_a_findings_evidence_but_offers_no_fix(open_page):
    case = ailing_graphs.bounce()
    page = open_page(case.session().trace(case.fetch, case.feeds, steps=5))
    page.get_by_role("tab", name="Findings").click()
    finding = page.get_by_role("tabpanel").get_by_role("listitem")
    expect(finding).to_contain_text("Fix: Move 'Tanh' to GPU:0.")
    expect(finding.get_by_role("button")).to_have_text(["Show the evidence"])
    finding.get_by_role("button").click()
    expect(page.locator(".wb-bar:not(.wb-dimmed-bar)")).to_have_count(3)
