"""Steps, sessions and widgets leave nothing behind. `python -m benchmarks endurance` runs more."""

import gc
import json
import subprocess
import sys
import weakref

import ipywidgets

import workbench as wb
from benchmarks.endurance import WORKLOADS
from tests.support.serve_command import ROOT


def test_no_workload_adds_objects_threads_or_files():
    output = subprocess.check_output([sys.executable, "-m", "tests.support.leaks"], cwd=ROOT)
    growth = json.loads(output)
    assert growth.keys() == WORKLOADS.keys()
    assert {name: grown for name, grown in growth.items() if max(grown) > 0} == {}


def test_a_widget_lives_while_a_page_may_show_it_and_its_session_while_it_is_held():
    with wb.Graph() as g:
        y = wb.constant(2)
    shown, boxed, unseen = wb.GraphCanvas(g), wb.GraphCanvas(g), wb.Workbench(g)
    shown._repr_mimebundle_()
    box, session = ipywidgets.Box([boxed]), unseen.session
    references = [weakref.ref(widget) for widget in (shown, boxed, unseen)]
    del shown, boxed, unseen
    gc.collect()
    assert [reference() is not None for reference in references] == [True, True, False]
    assert session.run(y) == 2

    selecting = {"method": "update", "state": {"selection": ["Const"]}}
    for widget in (references[0](), *box.children):
        widget.comm.handle_msg({"content": {"data": selecting}, "buffers": []})
        assert widget.selection == ["Const"]
        widget.close()
    box.close()


def test_a_layout_that_was_handed_to_a_widget_outlives_it():
    layout = ipywidgets.Layout(width="50%")
    wb.Timeline(layout=layout).close()
    assert layout.comm is not None
    layout.close()
