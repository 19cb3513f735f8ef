import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
PASTE = """(box, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


class Editor:
    """A Workbench, as a user's hands meet it."""

    def __init__(self, lab, view):
        self.view, self.mouse, self.keys = view, lab.page.mouse, lab.page.keyboard
        self.canvas = view.get_by_role("listbox", name="Graph.")
        self.panel = view.get_by_label("Inspector", exact=True)

    def card(self, name):
        return self.canvas.locator(f"[data-node='{name}']")

    def inlet(self, name, port):
        return self.card(name).locator(f"[data-port='{port}']")

    def outlet(self, name):
        return self.card(name).locator("[data-tensor]")

    def drag(self, start, end):
        self.mouse.move(*centre(start))
        self.mouse.down()
        self.mouse.move(*centre(end), steps=3)
        self.mouse.up()

    def pick(self, words):
        expect(self.view.locator(".wb-popup [role=option]").first).to_be_visible()
        self.keys.type(f"{words}\n")

    def rename(self, old, new):
        expect(self.panel.get_by_label("Name", exact=True)).to_have_value(old)
        self.keys.press("F2")
        self.keys.type(f"{new}\n")
        expect(self.card(new)).to_have_attribute("aria-selected", "true")


def centre(target, right=0, down=0):
    if isinstance(target, tuple):
        return target
    box = target.bounding_box()
    return box["x"] + box["width"] / 2 + right, box["y"] + box["height"] / 2 + down


def build_power_iteration(editor):
    view, panel, keys = editor.view, editor.panel, editor.keys
    expect(view.get_by_role("group", name="Starting graphs")).to_contain_text("Power iteration")
    view.locator("[data-choice=Const]").first.drag_to(
        editor.canvas, target_position={"x": 110, "y": 36}
    )
    editor.rename("Const", "A")
    view.get_by_role("button", name="Show the palette").click()
    panel.get_by_label("Row 1, column 1").evaluate(PASTE, "a;b\n0,5;1,5\n2,5;3,5")
    expect(panel.get_by_label("Row 2, column 2")).to_have_value("3.5")
    panel.get_by_label("Row 1, column 1").click()
    for cell, key in [("3", "Tab"), ("2", "Tab"), ("-1", "Tab"), ("0", "Enter")]:
        keys.type(cell)
        keys.press(key)

    editor.canvas.focus()
    keys.press("a")
    editor.pick("placeh")
    editor.rename("Placeholder", "x")
    panel.get_by_label("shape", exact=True).fill("2, 1")
    keys.press("Enter")
    expect(panel.locator(".wb-type")).to_have_text("float32 2×1")

    editor.mouse.dblclick(*centre(editor.card("A"), 90, 80))
    editor.pick("matmul")
    editor.rename("MatMul", "y")
    expect(editor.card("y")).to_have_attribute(
        "aria-label", re.compile("unfinished, needs a and b")
    )
    editor.drag(editor.outlet("x"), editor.inlet("y", 0))
    expect(editor.card("y")).to_have_attribute("aria-label", re.compile("needs b"))
    editor.drag(editor.outlet("A"), editor.inlet("y", 1))
    expect(view.get_by_role("alert")).to_contain_text("cannot multiply")
    editor.drag(editor.inlet("y", 0), editor.inlet("y", 1))
    expect(editor.card("y")).to_have_attribute("aria-label", re.compile("needs a"))
    editor.drag(editor.inlet("y", 0), editor.outlet("A"))
    expect(panel.locator(".wb-type")).to_have_text("float32 2×1")

    for source, op in [("y", "Square"), ("Square", "Sum"), ("Sum", "Sqrt")]:
        editor.drag(editor.outlet(source), centre(editor.card(source), 70 * (source == "y"), 76))
        editor.pick(op)
        expect(editor.card(op)).to_have_attribute("aria-selected", "true")
    editor.rename("Sqrt", "length")
    expect(panel.get_by_label("Fetch")).not_to_be_checked()
    panel.get_by_label("Fetch").click()
    expect(panel.get_by_label("Fetch")).to_be_checked()
    editor.drag(editor.outlet("length"), editor.inlet("Square", 0))
    expect(view.get_by_role("alert")).to_contain_text("cycle")

    keys.press("a")
    editor.pick("divide")
    editor.rename("RealDiv", "unit")
    keys.press("c")
    editor.pick("y")
    editor.pick("length")
    expect(panel.locator(".wb-type")).to_have_text("float32 2×1")
    keys.press("t")
    expect(view.get_by_role("button", name="Undo tidy")).to_be_visible()


def test_the_power_iteration_is_built_by_hand_and_its_code_gives_the_same_result(lab):
    lab.run("import workbench as wb\nbench = wb.Workbench()\nbench")
    editor = Editor(lab, lab.view("workbench"))
    bench, panel = editor.view, editor.panel
    build_power_iteration(editor)

    editor.card("x").click()
    panel.get_by_label("Output fed back into x").select_option("unit")
    expect(editor.card("x")).to_contain_text("feed ← unit")
    editor.card("length").click()
    expect(editor.card("length")).to_contain_text("fetch")
    bench.get_by_role("button", name="Run", exact=True).click()
    expect(bench.locator(".wb-status")).to_have_text("50 steps run")
    expect(panel.locator("output")).to_have_text("2")
    by_hand = lab.python("float(bench.values['length'])")
    assert float(by_hand) == pytest.approx(2, abs=1e-5)

    bench.get_by_role("tab", name="Code").click()
    listing = bench.get_by_role("region", name="Listing")
    expect(listing).to_contain_text("matmul(A, x")
    code = listing.inner_text()
    assert lab.python(f"bench.graph.to_python().strip() == {code.strip()!r}") == "True"
    lab.run(
        f"{code}\n"
        "assert x.graph is not bench.graph\n"
        "session, vector = wb.Session(x.graph), [[1], [1]]\n"
        "for _ in range(50):\n"
        "    result, vector = session.run([length, unit], {x: vector})"
    )
    assert lab.python("float(result)") == by_hand
    expect(lab.notebook.locator(".jp-Cell")).to_have_count(1)


def test_two_views_of_one_graph_agree_and_keys_act_on_the_focused_one(lab):
    lab.run(
        "import ipywidgets, workbench as wb\n"
        "with wb.Graph() as g:\n"
        "    x = wb.placeholder('float32', (), name='x')\n"
        "    y = wb.op('Neg', x, name='y')\n"
        "    z = wb.op('Exp', y, name='z')\n"
        "first, second = wb.Workbench(g), wb.Workbench(g)\n"
        "ipywidgets.VBox([first, second])"
    )
    one, other = (Editor(lab, lab.view("workbench").nth(index)) for index in range(2))

    def places(editor):
        return editor.canvas.locator(".react-flow__node").evaluate_all(
            "all => Object.fromEntries(all.map(node => [node.dataset.id, node.style.transform]))"
        )

    other.card("x").click()
    one.card("z").click()
    one.keys.press("Delete")
    expect(other.card("z")).to_have_count(0)
    assert lab.python("[node.name for node in g], second.selection") == "(['x', 'y'], ['x'])"
    one.keys.press("Control+z")
    expect(other.card("z")).to_have_count(1)

    one.card("z").click()
    expect(one.card("z")).to_have_attribute("aria-selected", "true")
    one.keys.press("Control+d")
    expect(other.card("z_1")).to_be_visible()
    one.view.get_by_role("button", name="Undo duplicate").click()
    expect(other.card("z_1")).to_have_count(0)

    before = places(one)
    one.drag(one.card("z"), centre(one.card("z"), 140, -30))
    expect(other.canvas.locator("[data-id=z]")).not_to_have_attribute(
        "style", re.compile(re.escape(before["z"]))
    )
    assert places(other) == places(one)

    one.keys.down("Shift")
    one.drag(centre(one.card("x"), -160, -10), centre(one.card("y"), -20))
    one.keys.up("Shift")
    expect(one.panel).to_contain_text("2 nodes selected")
    one.keys.press("Control+g")
    expect(one.panel.get_by_label("Name of the scope")).to_be_visible()
    one.keys.press("F2")
    one.keys.type("input\n")
    expect(other.canvas.locator("[data-scope=input]")).to_be_visible()

    one.card("z").click()
    one.panel.get_by_role("button", name="Input x: input/y").press("Delete")
    expect(other.card("z")).to_have_attribute("aria-label", re.compile("unfinished, needs x"))
    one.view.get_by_role("button", name="Undo").click()
    expect(other.card("z")).not_to_have_attribute("aria-label", re.compile("unfinished"))

    lab.python("wb.op('Tanh', g.tensor('z'), name='w').name")
    expect(one.card("w")).to_be_visible()
    expect(other.card("w")).to_be_visible()
    assert places(other) == places(one)
    assert lab.python("[node.name for node in g]") == "['input/x', 'input/y', 'z', 'w']"
