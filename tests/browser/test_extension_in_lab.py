"""The JupyterLab extension: files with no kernel, the launcher, the side panel, and Notebook 7."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import workbench as wb
from workbench.formats.wire.graph_pb2 import GraphDef

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"
DIRTY = re.compile("jp-mod-dirty")
CURRENT = "jupyterapp.shell.currentWidget"


@pytest.fixture
def lab(lab):
    """The page is left as it was found, for the other tests that share it."""
    tabs = "[...jupyterapp.shell.widgets('main')]"
    before = lab.page.evaluate(f"{tabs}.map(tab => tab.id)")
    yield lab
    lab.page.evaluate(
        f"""async before => {{
            for (const tab of {tabs}.filter(tab => !before.includes(tab.id))) {{
                if (tab.sessionContext?.session) await tab.sessionContext.shutdown();
                tab.dispose();
            }}
            jupyterapp.shell.collapseLeft();
            jupyterapp.shell.collapseRight();
        }}""",
        before,
    )


def double_click(lab, name):
    lab.page.evaluate("jupyterapp.shell.activateById('filebrowser')")
    lab.command("filebrowser:go-to-path", path="/")
    lab.command("filebrowser:refresh")
    lab.page.locator(".jp-DirListing-item", has=lab.page.get_by_text(name, exact=True)).dblclick()
    lab.page.wait_for_function(f"name => {CURRENT}?.context?.path === name", arg=name)
    return lab.notebook


def kernels(lab):
    return {kernel["id"] for kernel in lab.page.request.get(f"{lab.base}api/kernels").json()}


def names_in(path):
    return {node.name for node in wb.load_graph(path)}


def save_small_graph(path):
    with wb.Graph() as graph:
        wb.op("Neg", wb.placeholder("float32", (2,), name="x"), name="y")
    graph.save(path)


def rename(tab, old, new):
    """Leaves the new name in its box, not yet entered."""
    tab.locator(f"[data-node='{old}']").click()
    expect(tab.get_by_label("Name", exact=True)).to_have_value(old)
    tab.get_by_label("Name", exact=True).fill(new)


def save_while_typing(page, name):
    page.keyboard.press("Control+s")
    model = f"{CURRENT}.context.model"
    page.wait_for_function(f"name => atob({model}).includes(name) && !{model}.dirty", arg=name)


def test_corpus_files_open_with_no_kernel(lab, corpus):
    shutil.copy(corpus / "graphs/tfnet_xor.meta", lab.folder / "xor.meta")
    shutil.copy(corpus / "traces/kineto_alexnet_cuda.json.gz", lab.folder / "net.json.gz")
    before = kernels(lab)

    tab = double_click(lab, "xor.meta")
    expect(tab).to_contain_text(f"MetaGraphDef, {len(names_in(lab.folder / 'xor.meta'))} nodes")
    expect(tab.locator("[data-node]").first).to_be_visible()
    tab.get_by_role("button", name="Edit a copy").dblclick()
    expect(lab.page.locator(".wb-root[data-view='file-editor'] [data-node]").first).to_be_visible()

    tab = double_click(lab, "net.json.gz")
    spans = len(wb.load_trace(lab.folder / "net.json.gz").spans)
    expect(tab).to_contain_text(f"Trace, {spans:,} spans")
    expect(tab.locator(".wb-bar").first).to_be_attached()
    assert kernels(lab) == before
    assert [path.name for path in lab.folder.glob("xor-*")] == ["xor-graph.pb"]


def test_other_json_keeps_its_viewer_and_gets_ours_too(lab):
    factories = "path => jupyterapp.docRegistry.preferredWidgetFactories(path).map(f => f.name)"
    for name, first in [
        ("a.json", "JSON"),
        ("a.json.gz", "Workbench Viewer"),
        ("a.1.trace.json", "Workbench Viewer"),
        ("a.saved_model.pb", "Workbench Viewer"),
    ]:
        offered = lab.page.evaluate(factories, name)
        assert (offered[0], "Workbench Viewer" in offered) == (first, True)
    (lab.folder / "settings.json").write_text('{"volume": 11}')
    lab.command("docmanager:open", path="settings.json", factory="Workbench Viewer")
    expect(lab.page.locator(".wb-lab-panel").get_by_role("alert")).to_contain_text("traceEvents")


def test_editing_and_saving_a_graph_file(lab):
    save_small_graph(path := lab.folder / "small.pbtxt")
    keys, label = lab.page.keyboard, lab.page.locator(".lm-TabBar-tab", has_text="small.pbtxt")
    double_click(lab, "small.pbtxt").get_by_role("button", name="Edit", exact=True).click()
    tab = lab.page.locator(".wb-root[data-view='file-editor']")
    rename(tab, "y", "minus")
    keys.press("Enter")
    expect(label).to_have_class(DIRTY)
    assert names_in(path) == {"x", "y"}
    keys.press("Control+s")
    expect(label).not_to_have_class(DIRTY)
    assert names_in(path) == {"x", "minus"}

    # Saving takes in what is still being typed, even if the server has forgotten this editor.
    key = lab.page.evaluate(f"{CURRENT}.content.graph.remote.key")
    lab.page.evaluate(f"key => {CURRENT}.content.graph.server.closeEditor(key)", key)
    rename(tab, "x", "given")
    save_while_typing(lab.page, "given")
    assert names_in(path) == {"given", "minus"}

    save_small_graph(path)  # by somebody else
    rename(tab, "minus", "mine")
    keys.press("Enter")
    expect(label).to_have_class(DIRTY)
    keys.press("Control+s")
    expect(lab.page.get_by_role("dialog")).to_contain_text("has changed on disk")
    lab.page.get_by_role("dialog").get_by_text(re.compile("^(Revert|Reload)")).click()
    expect(tab.locator("[data-node='y']")).to_be_visible()
    assert names_in(path) == {"x", "y"}

    lab.page.evaluate("void jupyterapp.commands.execute('docmanager:save-as')")
    lab.page.get_by_role("dialog").locator("input").fill("binary.pb")
    with lab.page.expect_response(re.compile("conversions/binary.pb")):
        keys.press("Enter")
    binary = GraphDef.FromString((lab.folder / "binary.pb").read_bytes())
    assert [node.name for node in binary.node] == ["x", "y"]
    lab.page.wait_for_function(f"{CURRENT}?.context?.path === 'binary.pb'")


def edit_file(lab, name):
    lab.command("docmanager:open", path=name, factory="Workbench Graph Editor")
    return lab.notebook


@contextmanager
def edits_held(page):
    """As with a large graph, the server's answers come late."""
    held = []
    page.route(re.compile("workbench/api/editors/"), lambda route: held.append(route), times=1)
    yield
    (route,) = held
    route.continue_()


def test_closing_a_file_keeps_what_is_typed_or_on_its_way(lab):
    save_small_graph(path := lab.folder / "closed.pbtxt")
    keys, label = lab.page.keyboard, lab.page.locator(".lm-TabBar-tab", has_text="closed.pbtxt")

    def close_and_save():
        label.locator(".lm-TabBar-tabCloseIcon").click()
        lab.page.get_by_role("dialog").get_by_text("Save", exact=True).click()

    tab = edit_file(lab, "closed.pbtxt")
    rename(tab, "y", "x")
    keys.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("already a node named 'x'")
    expect(label).not_to_have_class(DIRTY)
    rename(tab, "y", "typed")
    lab.page.evaluate(f"{CURRENT}.context.save()")  # as the autosave does
    assert names_in(path) == {"x", "y"}
    close_and_save()
    expect(label).to_have_count(0)
    assert names_in(path) == {"x", "typed"}

    tab = edit_file(lab, "closed.pbtxt")
    tab.locator("[data-node='typed']").click()
    expect(tab.get_by_label("Name", exact=True)).to_have_value("typed")
    with edits_held(lab.page):
        keys.press("Delete")
        close_and_save()
    expect(label).to_have_count(0)
    assert names_in(path) == {"x"}


def test_several_views_of_one_file(lab):
    save_small_graph(path := lab.folder / "views.pbtxt")
    keys, viewer = lab.page.keyboard, double_click(lab, "views.pbtxt")
    viewer.locator("[data-node='y']").click()
    content = path.read_bytes()
    lab.command("docmanager:save")
    assert path.read_bytes() == content

    first = edit_file(lab, "views.pbtxt")
    rename(first, "y", "minus")
    keys.press("Enter")
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")
    lab.command("docmanager:clone", options={"mode": "split-bottom"})
    both = lab.page.locator(".wb-root[data-view='file-editor']")
    expect(both.locator("[data-node='minus']")).to_have_count(2)
    rename(both.last, "x", "given")
    keys.press("Enter")
    expect(first.locator("[data-node='given']")).to_be_visible()
    lab.command("docmanager:save-all")
    assert names_in(path) == {"given", "minus"}
    expect(viewer.locator("[data-node='given']")).to_be_attached()

    first.get_by_role("button", name="Undo rename x").click()
    both.last.get_by_role("button", name="Undo rename y").click()
    expect(both.locator("[data-node='y']")).to_have_count(2)


def test_a_name_from_a_file_stays_text(lab):
    (lab.folder / "odd.pbtxt").write_text(f'node {{ name: "{MARKUP}" op: "NoOp" }}')
    event = {"ph": "X", "name": MARKUP, "ts": 0, "dur": 5}
    (lab.folder / "odd.trace.json").write_text(json.dumps([event]))
    expect(double_click(lab, "odd.trace.json")).to_contain_text(MARKUP)
    viewer = double_click(lab, "odd.pbtxt")
    viewer.locator("[data-node]").click()
    expect(viewer.get_by_label("Inspector")).to_contain_text(MARKUP)
    assert lab.page.locator(".wb-lab-panel img").count() == 0
    viewer.get_by_role("button", name="Edit", exact=True).click()
    editor = lab.page.locator(".wb-root[data-view='file-editor']")
    editor.locator("[data-node]").click()
    expect(editor.get_by_label("Name", exact=True)).to_have_value(MARKUP)
    assert lab.page.locator(".wb-lab-panel img").count() == 0


def test_a_new_notebook_from_the_launcher_and_its_side_panel(lab):
    lab.command("launcher:create")
    expect(lab.page.locator(".jp-LauncherCard:visible", has_text="Lessons")).to_be_visible()
    lab.page.locator(".jp-LauncherCard:visible[title='A notebook with an empty canvas']").click()
    lab.page.wait_for_function(f"{CURRENT}?.sessionContext?.session?.kernel?.status === 'idle'")

    lab.command("workbench:show-sessions")
    panel = lab.page.locator("#workbench-sessions")
    expect(panel).to_contain_text("This kernel does not use the workbench")
    assert lab.python("[m for m in __import__('sys').modules if 'workbench' in m]") == "[]"

    lab.page.evaluate(
        f"source => void {CURRENT}.model.sharedModel.addCell({{cell_type: 'code', source}})",
        "with wb.Graph() as g, wb.device('gpu:0'):\n"
        "    w = wb.variable(np.zeros(500, 'float32'))\n"
        "mine = wb.Session(g, emulate=True)\n"
        "_ = mine.run(w)",
    )
    lab.run_all()
    expect(lab.view("workbench")).to_be_visible()
    expect(panel.get_by_label("mine")).to_contain_text(re.compile(r"GPU:0.*2 kB"))
    expect(panel).to_contain_text(re.compile(r"Memory in use [\d.]+ [MG]B"))
    assert lab.python("get_ipython().execution_count") == "4"


def test_notebook_7_edits_a_file(lab):
    save_small_graph(path := lab.folder / "seven.pb")
    with lab.page.context.new_page() as viewer:
        viewer.goto(f"{lab.base}edit/seven.pb")
        with viewer.context.expect_page() as opened:
            viewer.get_by_role("button", name="Edit", exact=True).click()
    with opened.value as editor:
        rename(editor, "y", "minus")
        assert editor.evaluate("jupyterapp.name") == "Jupyter Notebook"
        save_while_typing(editor, "minus")
    assert names_in(path) == {"x", "minus"}
