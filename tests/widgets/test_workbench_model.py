"""The Workbench's model, driven with no widget."""

import subprocess
import sys
from contextlib import closing

import pytest

import workbench as wb
from workbench.errors import InvalidArgumentError
from workbench.jupyter.models.base import Page
from workbench.jupyter.models.cell_record import KEY, Cell
from workbench.jupyter.models.workbench import WorkbenchModel

A_SITTING = """
import sys
from workbench.jupyter.models.workbench import WorkbenchModel

model = WorkbenchModel()
model.receive("edit", edit={"kind": "gallery", "name": "square-root"})
model.receive("feed", tensor="x", text="100")
for _ in range(2):
    model.receive("run", steps=2)
    model.background.wait()
model.receive("passes", stage=None)
model.receive("compare", before=None, after=None)
model.receive("debug_step")
model.debug.background.wait()
shown = model.documents
print(shown["progress"]["steps"], shown["progress"]["problem"], shown["compare"]["shown"]["after"])
print(shown["debug"]["at"] == model.selection[0])
model.close()
print(sorted(sys.modules.keys() & {"anywidget", "ipywidgets", "traitlets", "IPython"}))
"""


def test_a_graph_is_built_run_and_debugged_without_a_widget_library():
    done = subprocess.run([sys.executable, "-c", A_SITTING], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["4 None 2", "True", "[]"], done.stderr


def test_the_page_is_told_of_every_document_that_changes():
    with closing(WorkbenchModel()) as model:
        told = dict(model.documents)
        model.page = Page(show=told.__setitem__)
        model.receive("edit", edit={"kind": "add", "op": "Const", "name": "k"})
        model.take_steps(2, wait=True)
        model.receive("ops")
        with model.lock:
            assert told == model.documents and told["progress"]["steps"] == 2


def test_hand_work_goes_to_the_cell_and_comes_back_from_it():
    sent = []
    with closing(WorkbenchModel(cell=Cell("first", "run 1", "", {}))) as model:
        model.page = Page(send=sent.append)
        model.receive("edit", edit={"kind": "add", "op": "Const", "name": "k"})
    copied = Cell("second", "run 2", "", {KEY: sent[-1]["value"]})
    with closing(WorkbenchModel(cell=copied)) as model:
        assert [node.name for node in model.graph] == ["k"]


def test_a_failed_command_is_shown_and_an_unknown_one_is_refused():
    with closing(WorkbenchModel()) as model:
        model.receive("run", steps=1)
        assert "Nothing is fetched" in model.documents["progress"]["problem"]["message"]
        with pytest.raises(InvalidArgumentError, match="no command 'close'"):
            model.receive("close")


def test_a_runs_trace_knows_that_it_ran_on_this_machine():
    with wb.Graph() as g:
        _ = -wb.placeholder("float32", (2,), name="x")
    with closing(wb.Workbench(g)) as bench:
        assert not bench.trace.spans
        bench.run(2, wait=True)
        for trace in bench.trace, bench.runs[-1].trace:
            assert trace.context.ran_here  # or its roofline would be said to be another machine's
            assert trace.context.session_devices == bench.session.devices


def test_the_widget_has_a_trait_for_each_document_and_no_other():
    with closing(wb.Workbench()) as bench:
        state = bench.get_state()
        traits = {name for name in state if name.endswith("_document")}
        assert traits == {f"_{name}_document" for name in state["_document_names"]}
        assert all(bench.keys.count(name) == 1 for name in traits)  # so it is serialised once
