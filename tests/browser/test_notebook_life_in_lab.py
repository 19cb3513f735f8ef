"""A Workbench through the life of its notebook: restarts, re-runs, interrupts and lost outputs."""

import re
import time

import pytest
from playwright.sync_api import expect

from benchmarks.lab import NOTEBOOK, PATIENCE_MS
from tests.browser.test_editor_in_lab import Editor
from tests.browser.test_outputs_in_lab import close, save

pytestmark = pytest.mark.browser

COUNTER = """\
import threading, weakref, workbench as wb
with wb.Graph() as g:
    x = wb.placeholder('int64', (), name='x')
    wb.identity(x + wb.constant(1, 'int64', name='stride'), name='next')
def counter():
    global latest
    bench = wb.Workbench(g, feeds={x: 10})
    bench.feed_back('next', into=x)
    latest = weakref.ref(bench)
    return bench
counter()"""


def press(view, name):
    view.get_by_role("button", name=name, exact=True).click()


def until(lab, expression, expected="True"):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while (seen := lab.python(expression)) != expected:
        assert time.monotonic() < deadline, f"{expression} is still {seen}"
        lab.page.wait_for_timeout(100)


def run_for_ever(lab):
    lab.python("latest().run(10**9)")
    view = lab.view("workbench")
    expect(view.get_by_role("button", name="Stop", exact=True)).to_be_enabled()
    return view


def test_what_is_built_in_the_launchers_notebook_survives_a_restart_and_run_all(lab):
    lab.command("workbench:new-notebook")
    lab.page.wait_for_function(
        f"{NOTEBOOK}?.context?.path.startsWith('Untitled')"
        f" && {NOTEBOOK}.sessionContext.session?.kernel?.status === 'idle'"
    )
    try:
        lab.run_all()
        editor = Editor(lab, lab.view("workbench"))
        editor.view.get_by_role("button", name="Newton's square root").click()
        editor.card("x").click()
        editor.panel.get_by_label("Value fed to x").fill("100")
        editor.view.get_by_role("tab", name="Code").click()
        press(editor.view, "Insert as code cell")
        lab.command("notebook:run-cell")
        editor.card("better").click()
        editor.rename("better", "root")
        assert lab.python("'root' in graph, 'root' in graph_copy") == "(True, False)"

        lab.run_all()
        expect(editor.card("root")).to_be_visible()
        name = save(lab).name
        close(lab)
        lab.open(name)
        view = lab.view("workbench")
        expect(view.get_by_role("note")).to_contain_text("Saved output")
        lab.run_all()
        expect(view.get_by_role("note")).to_have_count(0)
        press(view, "Step")
        expect(view.locator(".wb-status")).to_have_text("1 step run")
        view.locator("[data-node=root]").click()
        expect(view.get_by_label("Inspector").locator("output")).to_have_text("50.01")
        expect(view.locator(".wb-hand-work")).to_have_count(0)
    finally:
        close(lab)


def test_a_feed_is_typed_during_a_run_and_old_results_say_so(lab):
    lab.run(COUNTER)
    view = run_for_ever(lab)
    editor, box = Editor(lab, view), view.get_by_label("Value fed to x")
    box.click()
    editor.keys.press("Control+a")
    for key in "-5000000":  # with a redraw between every two keys
        editor.keys.press(key)
        expect(view.locator(".wb-status")).not_to_have_text(view.locator(".wb-status").inner_text())
    expect(box).to_have_value("-5000000")
    editor.keys.press("Enter")
    until(lab, "bool(latest().values['next'] < 0)")
    press(view, "Reset")
    expect(box).to_have_value("10")

    press(view, "Step")
    view.get_by_role("tab", name="Values").click()
    expect(view.locator(".wb-value")).to_contain_text("11")
    expect(view.locator(".wb-outdated")).to_have_count(0)
    box.fill("20")
    editor.keys.press("Enter")
    expect(view.locator(".wb-outdated")).to_contain_text("before a feed's value was changed")
    press(view, "Step")
    expect(view.locator(".wb-outdated")).to_have_count(0)
    editor.card("stride").click()
    editor.panel.get_by_label("Row 1, column 1").fill("one")
    editor.card("next").click()
    expect(editor.panel.locator(".wb-old").first).to_contain_text("an entry that was refused")


def test_a_run_ends_with_an_interrupt_a_new_run_of_its_cell_and_its_output(lab):
    lab.run(COUNTER)
    view = run_for_ever(lab)
    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.session.kernel.interrupt()")
    expect(view.get_by_role("button", name="Stop", exact=True)).to_be_disabled()

    def note_what_is_to_go():
        lab.python("globals().update(old=latest, threads=set(threading.enumerate()) - usual)")

    lab.run("")
    until(lab, "latest() is None")
    lab.python("globals().update(usual=set(threading.enumerate()))")
    lab.run(COUNTER)
    for end_it in (lab.run_all, lambda: lab.command("notebook:clear-all-cell-outputs")):
        lab.python("g.place('next', 'gpu:0')")  # a second device has threads
        run_for_ever(lab)
        until(lab, "bool(latest().values)")
        note_what_is_to_go()
        end_it()
        until(lab, "[t.name for t in threads if t.is_alive()]", "[]")
        assert lab.python("old(), len(threads) > 1") == "(None, True)"


def test_lesson_2s_clicks_show_what_it_says(lab):
    lab.open("02-build-now-run-later.ipynb")
    try:
        lab.run_all()
        said = "tick Feed in the side panel, and watch w drop out. Untick it again. Then tick Fetch"
        expect(lab.notebook).to_contain_text(said)
        editor, pruned = Editor(lab, lab.view("workbench").first), re.compile("not needed")
        editor.card("output").click()
        editor.panel.get_by_label("Feed", exact=True).click()
        expect(editor.card("w")).to_have_attribute("aria-label", pruned)
        editor.panel.get_by_label("Feed", exact=True).click()
        expect(editor.card("w")).not_to_have_attribute("aria-label", pruned)
        expect(editor.card("slope")).to_have_attribute("aria-label", pruned)
        editor.card("learn").click()
        editor.panel.get_by_label("Fetch").click()
        expect(editor.card("slope")).not_to_have_attribute("aria-label", pruned)
    finally:
        close(lab)
