"""What was done by hand comes back when its cell is run, also in a new kernel."""

import gc
import json
import random
import threading
import uuid
import weakref
from pathlib import Path

import pytest

import workbench as wb
from tests.editing.test_random_edits import check_whole, described, random_edit
from tests.support.shell import ipython_shell
from workbench.errors import FailedPreconditionError
from workbench.examples.gallery import GALLERY
from workbench.jupyter.models import cell_record

FROZEN = Path(__file__).parent / "hand_work_version_1.json"
LAUNCHER = "graph = wb.Graph()\nbench = wb.Workbench(graph)"
BUILT = """\
with wb.Graph() as graph:
    x = wb.placeholder("float64", (), name="x")
    y = wb.op("Mul", x, wb.constant({}, "float64", name="k"), name="y")
bench = wb.Workbench(graph)"""


class Notebook:
    """Stands for JupyterLab, which keeps each cell's metadata and sends it with the code."""

    def __init__(self, shell):
        self.shell, self.metadata, self.sources = shell, {}, {}

    def __getattr__(self, name):
        return self.shell.user_ns[name]

    def run(self, cell, source=None):
        source = self.sources[cell] = source or self.sources[cell]
        stored = {cell_record.KEY: self.metadata[cell]} if cell in self.metadata else {}
        self.shell.parent_header = {
            "header": {"msg_id": uuid.uuid4().hex},
            "metadata": {"cellId": cell, **json.loads(json.dumps(stored))},
            "content": {"code": source},
        }
        try:
            return self.shell.run_cell(source, store_history=True, cell_id=cell)
        finally:
            self.shell.parent_header = None

    def receive(self, message, buffers=None):
        if message["type"] == "keep":
            self.metadata[message["cell"]] = json.loads(json.dumps(message["value"]))

    def restart(self):
        cell_record._records.clear()
        self.shell.reset()
        self.shell.run_cell("import numpy as np, workbench as wb")

    def restart_and_run_all(self):
        self.restart()
        for cell in self.sources:
            self.run(cell).raise_error()

    @property
    def notes(self):
        shown = self.bench._hand_work_document
        return {key for key in shown.keys() - {"version", "hasCell", "edited"} if shown[key]}


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    with ipython_shell(tmp_path_factory.mktemp("ipython")) as shell:
        yield shell


@pytest.fixture
def book(shell, monkeypatch):
    book = Notebook(shell)
    monkeypatch.setattr(wb.Workbench, "send", lambda _, *message: book.receive(*message))
    book.restart()
    yield book
    book.restart()


@pytest.fixture
def edit(book, press):
    def edit(kind, bench=None, **fields):
        press(bench := bench or book.bench, "edit", edit={"kind": kind, **fields})
        assert bench._editor_document["refusal"] is None

    return edit


def step(bench, steps=1):
    bench.run(steps, wait=True)
    return {name: value.tolist() for name, value in bench.values.items()}


def test_a_hand_built_graph_comes_back_with_its_feeds_and_ticks(book, edit, press):
    book.run("a", LAUNCHER)
    edit("gallery", name="square-root")
    press(book.bench, "feed", tensor="x", text="100")
    press(book.bench, "fetch", tensor="x", wanted=True)
    before = described(book.graph), step(book.bench, 2)
    for again in (lambda: book.run("a"), book.restart_and_run_all, book.restart_and_run_all):
        again()
        assert (described(book.graph), step(book.bench, 2)) == before
        assert book.notes == set()


def test_what_the_first_release_with_hand_work_kept_still_opens(book):
    book.metadata["a"] = json.loads(FROZEN.read_text())
    book.run("a", LAUNCHER)
    assert step(book.bench, 2)["better"] == pytest.approx(25.025, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_random_edits_between_cells_all_come_back(book, press, seed):
    rng, name = random.Random(seed), [*GALLERY][seed % len(GALLERY)]
    start = f"from workbench.examples.gallery import GALLERY\ngraph = GALLERY[{name!r}].graph()"
    book.run("start", start)
    book.run("show", "bench = wb.Workbench(graph)")
    for turn in range(3):
        for _ in range(15):
            press(book.bench, "edit", edit=random_edit(rng, book.graph))
        book.run(f"code {turn}", f"with graph: np.sort(wb.constant([2, {turn}]))")
        before = described(book.graph)
        book.restart_and_run_all() if turn else book.run("show")
        check_whole(book.graph)
        assert described(book.graph) == before
        assert book.notes <= {"restored"}


def test_two_workbenches_that_took_turns_at_one_graph(book, edit):
    book.run("a", LAUNCHER)
    book.run("b", "other = wb.Workbench(graph)")
    for turn in range(5):
        edit("add", bench=book.other if turn % 2 else book.bench, op="Const")
    book.restart_and_run_all()
    assert len(book.graph) == 5


def test_hands_and_graph_cells_build_on_each_other(book, edit):
    book.run("a", f"%load_ext workbench\n{LAUNCHER}")
    edit("add", op="Placeholder", name="x")
    book.run("b", "%%graph graph\ny = graph.tensor('x') * 3").raise_error()
    edit("add", op="Neg", source="y")
    before = described(book.graph)
    for again in (book.restart_and_run_all, lambda: book.run("b"), book.restart_and_run_all):
        again()
        assert (described(book.graph), step(book.bench)) == (before, {"Neg": [[-3], [-3]]})


def test_edits_of_the_codes_graph_are_made_again_and_can_be_taken_back(book, edit, press):
    book.run("a", BUILT.format(2))
    edit("rename", node="y", name="twice")
    edit("add", op="Neg", source="twice")
    book.restart_and_run_all()
    assert (step(book.bench), book.y.name, book.notes) == ({"Neg": -2}, "twice:0", {"restored"})
    press(book.bench, "take_back_work")
    book.restart_and_run_all()
    assert (step(book.bench), book.notes) == ({"y": 2}, set())


def test_edits_of_another_graph_are_offered_and_never_laid_on_this_one(book, edit, press):
    book.run("a", BUILT.format(2))
    edit("add", op="Neg", source="y")
    book.run("a", BUILT.format(3))
    assert (step(book.bench), book.notes) == ({"y": 3}, {"waiting"})
    edit("add", op="Square", source="y")
    book.restart_and_run_all()
    assert (step(book.bench), book.notes) == ({"Square": 9}, {"restored", "aside"})
    press(book.bench, "open_work")
    book.restart_and_run_all()
    assert (step(book.bench), book.notes) == ({"Neg": -2}, {"restored", "aside"})
    press(book.bench, "discard_work")
    book.restart_and_run_all()
    assert (step(book.bench), book.notes) == ({"Neg": -2}, {"restored"})


def test_a_gradient_is_as_good_or_as_outdated_as_the_edits_left_it(book, edit):
    book.run("a", BUILT.format(2) + "\nwith graph: (slope,) = wb.gradients(y * y, [x])")
    edit("rename", node="x", name="given")
    edit("set_value", node="k", text="3")
    book.restart_and_run_all()
    assert book.bench.session.run(book.slope, {book.x: 1}) == 18
    edit("connect", source="given", target="y", port=1)
    for _ in range(2):
        with pytest.raises(FailedPreconditionError, match="outdated"):
            book.bench.session.run(book.slope, {book.x: 1})
        book.restart_and_run_all()


def test_large_constants_are_borrowed_from_the_code_or_said_to_be_left_out(book, edit, monkeypatch):
    book.run("a", BUILT.format("np.arange(1e5)"))
    edit("add", op="Neg", source="y")
    assert len(json.dumps(book.metadata)) < 3000
    book.restart_and_run_all()
    assert step(book.bench)["Neg"][-1] == -99_999

    monkeypatch.setattr(cell_record, "MAX_CONSTANT_BYTES", 1000)
    edit("generate", node="k", generator="random", shape="1000")
    assert book.bench._hand_work_document["leftOut"] == ["k"]
    book.restart_and_run_all()
    assert book.bench._hand_work_document["leftOut"] == ["k"]
    with pytest.raises(FailedPreconditionError):
        book.bench.session.run("Neg", {"x": 1})


@pytest.mark.parametrize("stored", [{"version": 2}, {"version": 1, "id": 5}, "text"])
def test_what_cannot_be_read_is_not_overwritten(book, edit, stored):
    book.metadata["a"] = stored
    book.run("a", LAUNCHER).raise_error()
    edit("add", op="Const")
    assert (book.metadata["a"], book.notes) == (stored, {"unreadable", "problem"})


def test_a_damaged_graph_is_reported(book):
    book.metadata["a"] = json.loads(FROZEN.read_text())
    book.metadata["a"]["benches"][0][0]["graph"]["graph_def"] = "AAAA"
    book.run("a", LAUNCHER).raise_error()
    assert "damaged" in book.bench._hand_work_document["problem"]


def test_the_code_tab_binds_no_name_of_a_widget_or_its_graph(book, edit, press):
    book.run("a", LAUNCHER)
    edit("add", op="Const", name="bench")
    bench, graph = book.bench, book.graph
    press(bench, "code", cluster=None, form="graph")
    book.run("b", bench._code_document["shown"]["text"]).raise_error()
    assert (book.bench, book.graph) == (bench, graph)
    assert described(book.graph_copy).keys() == {"bench"}


def test_running_a_cell_again_stops_and_frees_its_workbench(book):
    threads = set(threading.enumerate())
    book.run("a", BUILT.format(2) + "\nbench.run(10**9)\nbench._repr_mimebundle_()\nbench")
    old, background = weakref.ref(book.bench), book.bench._background
    book.run("other", "1")
    assert not background.stopping.is_set()
    book.run("a", "del bench")
    background.wait()
    for thread in set(threading.enumerate()) - threads:
        gc.collect()
        thread.join(60)
    gc.collect()
    assert old() is None


def test_interrupting_any_cell_stops_a_run(book):
    book.run("a", BUILT.format(2) + "\nbench.run(10**9)")
    book.run("b", "raise KeyboardInterrupt")
    book.bench._background.wait()
    assert not book.bench._progress_document["running"]
