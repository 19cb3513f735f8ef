"""The screen and the next step agree, and a click or a key does only what it was meant to."""

import itertools

import pytest
from playwright.sync_api import expect

from tests.browser.test_editor_in_lab import Editor

pytestmark = pytest.mark.browser

GRAPH = """\
import threading, workbench as wb
with wb.Graph() as g:
    A = wb.constant([[1, 2], [3, 4]], 'float32', name='A')
    with wb.name_scope('layer'):
        y = wb.op('Neg', wb.op('LeakyRelu', A, name='r'), name='y')
    total = wb.op('Sum', y, [0, 1], name='total')
    side = wb.op('Abs', A, name='side')
bench = wb.Workbench(g, fetches=[total, side])
bench"""
NOTEBOOK = "jupyterapp.shell.currentWidget"


@pytest.fixture
def editor(lab):
    lab.run(GRAPH)
    editor = Editor(lab, lab.view("workbench"))
    editor.card("A").click()
    expect(editor.panel.get_by_label("Row 1, column 1")).to_have_value("1")
    return editor


def step(editor, count):
    editor.view.get_by_role("button", name="Step", exact=True).click()
    expect(editor.view.locator(".wb-status")).to_have_text(f"{count} step{'s' * (count > 1)} run")


def test_a_step_uses_what_was_typed_or_is_refused(lab, editor):
    panel, run = editor.panel, editor.view.get_by_role("button", name="Run", exact=True)
    first, last = panel.get_by_label("Row 1, column 1"), panel.get_by_label("Row 2, column 2")
    first.fill("11")
    step(editor, 1)
    assert lab.python("float(bench.values['total'])") == "-20.0"

    first.fill("21")
    last.fill("sqrt(2)")
    run.click()
    problem = editor.view.locator(".wb-alert")
    expect(problem).to_contain_text("value of 'A' was refused. Row 2, column 2: Cannot read 'sqrt")
    expect(editor.view.locator(".wb-status")).to_have_text("1 step run")
    expect(panel.locator("[aria-invalid=true]")).to_have_value("sqrt(2)")

    editor.card("layer/r").click()
    panel.get_by_label("alpha").fill("half")
    editor.card("A").click()
    expect(first).to_have_value("21")
    last.fill("4")
    run.click()
    expect(problem).to_contain_text("alpha of 'layer/r' was refused")
    editor.card("layer/r").click()
    expect(panel.get_by_label("alpha")).to_have_value("half")
    panel.get_by_role("button", name="Take it back").click()
    expect(panel.get_by_label("alpha")).to_have_value("0.2")
    step(editor, 2)
    assert lab.python("float(bench.values['total'])") == "-30.0"


def test_answers_that_come_late_wipe_nothing(lab, editor, tmp_path):
    panel, keys, flag = editor.panel, editor.keys, tmp_path / "go"
    busy = f"import os, time\nwhile not os.path.exists({str(flag)!r}): time.sleep(0.02)"
    kernel = f"{NOTEBOOK}.sessionContext.session.kernel"
    lab.page.evaluate(f"code => void {kernel}.requestExecute({{code, silent: true}})", busy)
    try:
        lab.page.wait_for_function(f"{kernel}.status === 'busy'")
        panel.get_by_label("Name", exact=True).fill("B")
        panel.get_by_label("Row 1, column 1").fill("5")
        keys.press("Enter")
        panel.get_by_label("Row 1, column 2").fill("6")
    finally:
        flag.touch()
    expect(panel.get_by_label("Value as a list")).to_have_value("[[5.0, 2.0], [3.0, 4.0]]")
    expect(panel.get_by_label("Row 1, column 2")).to_have_value("6")
    keys.type("0\n")
    expect(panel.get_by_label("Value as a list")).to_have_value("[[5.0, 60.0], [3.0, 4.0]]")
    assert lab.python("g['B'].attrs['value'].tolist()") == "[[5.0, 60.0], [3.0, 4.0]]"


def test_keys_stay_in_the_view_wherever_it_was_clicked(lab, editor):
    view, panel = editor.view, editor.panel
    step(editor, 1)
    places = {
        "a heading in the side panel": lambda: panel.locator("h5").first.click(),
        "the toolbar": lambda: view.locator(".wb-status").click(),
        "a plot": lambda: lab.click_centre(view.locator(".wb-bar").first),
        "the canvas": lambda: editor.canvas.click(position={"x": 5, "y": 5}),
        "a button that then goes": lambda: (
            panel.get_by_role("button", name="Stop fetching side").click(),
            expect(panel.get_by_role("button", name="Stop fetching side")).to_have_count(0),
        ),
    }
    for place, click in places.items():
        lab.notebook.locator(".cm-content").click()
        click()
        editor.keys.type("ddxb")
        cells = lab.page.evaluate(f"{NOTEBOOK}.model.sharedModel.cells.map(cell => cell.source)")
        assert cells == [GRAPH], place
        assert view.evaluate("view => view.contains(document.activeElement)"), place


def test_a_double_click_acts_once_and_a_copied_scope_covers_nothing(lab, editor):
    view = editor.view
    editor.panel.get_by_role("button", name="Add a column").dblclick()  # a stepper counts both
    expect(editor.panel.get_by_label("Row 1, column 4")).to_be_visible()

    editor.canvas.locator("[data-scope=layer]").click(modifiers=["Shift"])
    editor.card("A").click(modifiers=["Shift"])
    expect(editor.panel).to_contain_text("2 nodes selected")
    view.get_by_role("button", name="Duplicate").dblclick()
    expect(editor.canvas.locator("[data-scope=layer_1]")).to_be_attached()
    view.get_by_role("button", name="Fit the graph").click()
    frames = editor.canvas.locator(".wb-frame")
    expect(frames).to_have_count(2)
    boxes = [part.bounding_box() for part in [*frames.all(), *map(editor.card, ["side", "total"])]]
    for a, b in itertools.combinations(boxes, 2):
        sides = [("x", "width"), ("y", "height")]
        assert not all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in sides)

    view.get_by_role("button", name="Show the palette").click()
    view.locator("[data-choice=Sqrt]").dblclick()
    expect(editor.panel.get_by_label("Name", exact=True)).to_have_value("Sqrt")
    made = "[node.name for node in g if node.op in ('Neg', 'Sqrt')]"
    assert lab.python(made) == "['layer/y', 'layer_1/y', 'Sqrt']"


def test_a_long_device_leaves_room_for_the_name(lab):
    lab.run(
        "import workbench as wb\n"
        "with wb.Graph() as g, wb.device('/job:w/task:12/device:XLA_COMPOSITE_ACCELERATOR:10'):\n"
        "    wb.op('Neg', wb.placeholder('float32', (), name='input'), name='minus')\n"
        "g"
    )
    names = lab.view("canvas").locator(".wb-card-name")
    expect(names).to_have_text(["input", "minus"])
    assert names.evaluate_all("all => all.every(name => name.scrollWidth <= name.clientWidth)")
    expect(lab.view("canvas").locator(".wb-card-op b").first).to_contain_text("ACCELERATOR:10")
