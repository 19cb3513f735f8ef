"""Outputs outlive their kernel: through a reload, a restart, a shutdown and later releases."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from benchmarks.lab import NOTEBOOK, Lab
from tests.support.outputs import PICTURE, SNAPSHOT, WIDGET, unpack

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"
SAVE_STATE = "@jupyter-widgets/jupyterlab-manager:saveWidgetState"
SETUP = """
import workbench as wb
def iteration():
    with wb.Graph() as g:
        x = wb.placeholder("float64", (2, 1), name="x")
        y = wb.matmul(wb.constant([[3.0, 2.0], [-1.0, 0.0]], name="A"), x, name="y")
        with wb.name_scope("scale"):
            length = wb.op("Sqrt", (y * y).sum(), name="length")
        unit = wb.identity(y / length, name="unit")
    bench = wb.Workbench(g, feeds={x: [[1.0], [0.0]]})
    bench.feed_back(unit, into=x)
    return bench
"""


@pytest.fixture
def write(lab):
    """Writes a notebook of these cells. Afterwards it is closed and its kernel stopped."""

    def write(name, *sources):
        notebook = nbformat.read(lab.folder / "scratch.ipynb", as_version=4)
        notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources]
        nbformat.write(notebook, lab.folder / name)

    yield write
    close(lab)


def close(lab):
    # Disposing sets off a collection, which can take the promise that `evaluate` waits for.
    lab.page.evaluate(f"() => {{ window.closing = {NOTEBOOK} }}")
    lab.page.evaluate("void closing.sessionContext.shutdown().then(() => closing.dispose())")
    lab.page.wait_for_function("closing.isDisposed")


def open_without_kernel(lab, name):
    lab.command("docmanager:open", path=name, kernelPreference={"shouldStart": False})
    lab.page.wait_for_function(f"name => {NOTEBOOK}?.context?.path === name", arg=name)


def save(lab):
    lab.page.evaluate(f"{NOTEBOOK}.context.save()")
    return lab.folder / lab.page.evaluate(f"{NOTEBOOK}.context.path")


def wait_for_saved_steps(lab, steps):
    """Until the output of the second cell, as the page would save it, has run so many steps."""
    data = f"{NOTEBOOK}.model.toJSON().cells[1].outputs[0].data"
    while unpack(seen := lab.page.evaluate(data))["documents"]["progress"]["steps"] != steps:
        changed = f"old => {data}['{SNAPSHOT}'].packed !== old"
        lab.page.wait_for_function(changed, arg=seen[SNAPSHOT]["packed"])


def outputs_of(path):
    return [out for cell in nbformat.read(path, as_version=4).cells for out in cell.outputs]


def zoom_of(view):
    return view.locator(".react-flow__viewport").first.get_attribute("style")


def change_zoom(view):
    before = zoom_of(view)
    view.get_by_role("button", name="Zoom out of the graph").click()
    expect(view.locator(".react-flow__viewport")).not_to_have_attribute("style", before)


def explore(bench):
    """Everything that a saved Workbench of the power iteration can do."""
    bench.locator(".wb-card[data-node=y]").click()
    measured = bench.locator(".wb-timeline").last  # after a move, the prediction is above it
    expect(measured.locator(".wb-selected[data-kind=op]")).to_have_attribute("data-name", "y")
    expect(bench.get_by_role("button", name="Run", exact=True, disabled=False)).to_have_count(0)

    change_zoom(bench)
    bench.get_by_role("combobox", name="Find a node").fill("length")
    bench.page.keyboard.press("Enter")
    expect(bench.locator("[data-node='scale/length']")).to_have_attribute("aria-selected", "true")

    bench.get_by_role("tab", name="Values").click()
    expect(bench.locator(".wb-value[data-tensor=unit]")).to_contain_text("0.8944")
    bench.get_by_role("tab", name="Passes").click()
    bench.locator(".wb-pipeline").get_by_text("partition").click()
    expect(bench.get_by_label("What the pass did")).to_contain_text("copied from CPU:0 to GPU:0")
    bench.get_by_role("tab", name="Code").click()
    expect(bench.get_by_label("Listing")).to_contain_text('name="y"')


def test_a_workbench_keeps_its_last_state_through_a_reload_a_restart_and_a_shutdown(lab, write):
    write("kept.ipynb", SETUP, "bench = iteration()\nbench")
    lab.open("kept.ipynb")
    lab.run_all()
    bench = lab.view("workbench")
    bench.locator(".wb-card[data-node=y]").click()
    bench.get_by_role("button", name="Move to GPU:0").click()
    expect(bench.locator(".wb-card[data-node=y]")).to_have_attribute("data-device", "GPU:0")
    change_zoom(bench)
    mounted, zoom = bench.element_handle(), zoom_of(bench)
    bench.get_by_role("button", name="Run", exact=True).click()
    wait_for_saved_steps(lab, 50)
    assert mounted.evaluate("element => element.isConnected")
    assert zoom_of(bench) == zoom
    (output,) = outputs_of(save(lab))
    assert unpack(output.data)["documents"]["progress"]["steps"] == 50

    # A new page finds the widget alive, and newer than the file.
    lab.python("bench.run(5, wait=True)")
    with lab.page.context.new_page() as page:
        reloaded = Lab(page, f"{lab.base}lab/workspaces/reloaded?reset", lab.folder)
        reloaded.open("kept.ipynb")
        wait_for_saved_steps(reloaded, 55)
        reloaded.view("workbench").get_by_role("button", name="Step", exact=True).click()
        expect(reloaded.view("workbench").locator(".wb-status")).to_have_text("56 steps run")
    wait_for_saved_steps(lab, 56)
    assert reloaded.bundles_received == 1
    lab.bundles_received -= 1  # a kernel answers every page, so the first one saw that bundle too

    bench.get_by_role("tab", name="Code").click()
    bench.get_by_role("button", name="Insert as code cell").click()
    expect(lab.notebook.locator(".jp-Cell").nth(2)).to_contain_text("wb.Graph()")
    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    expect(bench.get_by_role("note")).to_contain_text("Saved output")
    expect(bench.locator(".wb-status")).to_contain_text("56 steps")

    save(lab)
    close(lab)
    open_without_kernel(lab, "kept.ipynb")
    bench = lab.view("workbench")
    explore(bench)
    bench.get_by_role("button", name="Insert as code cell").click()
    expect(lab.notebook.locator(".jp-Cell")).to_have_count(4)
    expect(lab.notebook).not_to_contain_text("model not found")


def test_ten_workbenches_save_small_with_widget_state_and_export_as_pictures(lab, write):
    write("ten.ipynb", SETUP, *["bench = iteration()\nbench.run(200, wait=True)\nbench"] * 10)
    lab.command(SAVE_STATE)
    try:
        lab.page.wait_for_function(f"jupyterapp.commands.isToggled('{SAVE_STATE}')")
        lab.open("ten.ipynb")
        lab.run_all()
        expect(lab.view("workbench")).to_have_count(10)
        path = save(lab)
    finally:
        lab.command(SAVE_STATE)
    notebook = nbformat.read(path, as_version=4)
    (state,) = notebook.metadata.widgets.values()
    assert {output.data[SNAPSHOT]["model"] for output in outputs_of(path)} <= set(state["state"])
    assert path.stat().st_size < 2_000_000
    page, _ = HTMLExporter().from_notebook_node(notebook)
    assert page.count(f"data:{PICTURE};base64") >= 10
    assert f'<script type="{WIDGET}"' not in page

    # Saved state makes models again, but dead ones.
    close(lab)
    lab.open("ten.ipynb")
    expect(lab.view("workbench").get_by_role("note")).to_have_count(10)


def test_a_notebook_of_version_1_opens_untrusted(lab, write):
    shutil.copy(Path(__file__).parent / "fixtures/outputs_version_1.ipynb", lab.folder)
    open_without_kernel(lab, "outputs_version_1.ipynb")
    explore(lab.view("workbench"))
    assert not lab.page.evaluate(f"{NOTEBOOK}.model.cells.get(1).trusted")

    graph, trace = lab.view("canvas"), lab.view("trace")
    graph.locator("[data-scope=layer0]").click()
    expect(graph.locator("[data-node='layer0/tanh']")).to_be_attached()
    trace.locator(".wb-card[data-node=y]").click()
    expect(trace.locator(".wb-selected[data-kind=op]")).to_have_attribute("data-name", "y")
    expect(lab.view("timeline").locator(".wb-bar[data-kind=op][data-name=y]")).to_be_visible()
    expect(lab.view("power-iteration").locator(".wb-eigenvalue")).to_have_text("2")
    expect(lab.notebook.get_by_role("alert")).to_have_count(0)


def test_a_name_that_is_markup_stays_text_in_every_view(lab, write):
    (lab.folder / "markup.pbtxt").write_text(
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
        f'node {{ name: {json.dumps(MARKUP)} op: "Neg" input: "x" }}'
    )
    write(
        "markup.ipynb",
        "import workbench as wb\ng = wb.load_graph('markup.pbtxt')\n"
        "bench = wb.Workbench(g, feeds={'x': 1.0})\nbench.run(2, wait=True)\n"
        "display(bench, g, bench.trace, wb.GraphCanvas(g), wb.Timeline(bench.trace))",
    )

    def check_every_view():
        bench = lab.view("workbench")
        for canvas in (bench, lab.view("canvas").first, lab.view("canvas").last, lab.view("trace")):
            canvas.get_by_role("option", name=f"{MARKUP}: Neg").click()
        expect(bench.locator(".wb-inspector").get_by_role("heading", name=MARKUP)).to_be_visible()
        for timeline in (bench, lab.view("trace"), lab.view("timeline")):
            lab.click_centre(timeline.locator(".wb-bar[data-kind=op]"))
            expect(timeline.locator(".wb-tooltip")).to_contain_text(MARKUP)
        for tab in ("Values", "Passes", "Code"):
            bench.get_by_role("tab", name=tab).click()
            expect(bench.get_by_role("tabpanel")).to_contain_text("<img src=x")
            expect(lab.page.locator("img[src=x], [onerror]")).to_have_count(0)

    lab.open("markup.ipynb")
    lab.run_all()
    check_every_view()
    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
    expect(lab.notebook.get_by_role("note")).to_have_count(3)
    check_every_view()

    outputs = outputs_of(save(lab))
    assert len(outputs) == 5
    for output in outputs:
        picture = ElementTree.fromstring(output.data[PICTURE])
        assert "<img src=x" in "".join(picture.itertext())
        assert not any(part.tag.endswith("img") or part.get("onerror") for part in picture.iter())


def test_a_front_end_without_our_extension_has_a_live_widget_and_a_figure(lab):
    lab.run(
        SETUP + "bench = iteration()\nbench.run(wait=True)\n"
        "for data in bench._repr_mimebundle_()[0], bench.trace._repr_mimebundle_():\n"
        f"    del data['{SNAPSHOT}']\n"
        "    display(data, raw=True)"
    )
    bench = lab.view("workbench")
    mounted, first = bench.element_handle(), lab.python("hash(bench._picture)")
    bench.get_by_role("button", name="Run", exact=True).click()
    expect(bench.locator(".wb-status")).to_have_text("51 steps run")

    figure = lab.notebook.locator(".jp-RenderedPlotly")
    figure.scroll_into_view_if_needed()
    expect(figure.locator(".barlayer .point").first).to_be_attached()
    expect(figure.locator(".modebar-btn[data-title*=Zoom]").first).to_be_attached()
    expect(figure.locator(".modebar-btn[data-title*=Share]")).to_have_count(0)
    assert figure.locator(".main-svg").first.bounding_box()["width"] > 800
    assert lab.python("bench._follower.deliver() or hash(bench._picture)") != first
    assert mounted.evaluate("element => element.isConnected")
