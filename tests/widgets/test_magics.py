"""`%%graph` and `%%trace`, in a real IPython shell."""

import gc
import linecache
import traceback
import weakref

import IPython
import pytest
from IPython.core.error import UsageError
from IPython.utils.capture import capture_output

import workbench as wb
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.trace import tracer

X = "x = wb.placeholder('float32')\n"


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("y = x * 2 + x", "Mul/y Mul y"),
        ("y = x * 2", "y/y y"),
        ("y = x\nz = w = -x", "z"),
        ("a, (b, *c) = -x, (abs(x), -x, -x)", "a b c_0 c_1"),
        ("y = wb.identity(x, name='given')\nz = wb.identity(x, name='Identity')", "given Identity"),
        ("for i in range(3):\n    x = -x", "x_1 x_2 x_3"),
        ("y: wb.Tensor = -x\ny += x\nz: int", "y y_1"),
        ("with wb.name_scope('s'):\n    y = -x", "s/y"),
        ("v = wb.variable(1.0)", "v v/Assign/value v/Assign"),
        ("w = {'in': -x, 'a:b': [-x]}", "w_in w_1_0"),
        ("q, r = wb.op('Qr', x)", "q"),
        ("def f(t):\n    inner = -t\n    return abs(inner)\ny = f(x)", "Neg y"),
        ("z = abs(y := -x)", "y z"),
        ("_ = -x\nn = wb.op('NoOp')\nassert n is g['n']", "Neg n"),
        ("a = abs(-x)\nb = -(-x)\n-x", "Neg a Neg_1 b Neg_2"),
    ],
)
def test_nodes_are_named_after_their_variables(book, cell, names):
    for _ in range(2):
        book.graph(X + cell, "cell")
        assert book.names == f"x {names}"


def test_every_handle_follows_a_renaming(book):
    book.graph(
        "x = wb.placeholder('float32', (4,))\n"
        "kept = []\n"
        "from workbench.graph.tensor import alias\n"
        "def f():\n    kept.append(x * 2)\n    return alias(kept[0])\n"
        "y = f()\n"
        "view = y[:2]\n"
        "view += 1\n"
        "z = kept[0] + y"
    )
    assert book.kept[0].name == "y:0"
    assert wb.Session(book.g).run("z", {book.x: [1, 2, 3, 4]}).tolist() == [5, 9, 12, 16]


@pytest.mark.parametrize("cell_id", ["cell", None])
def test_a_rerun_keeps_consumers_and_variables_that_fit(book, cell_id):
    cell = X + "w = wb.variable(np.float32(1))\nb = wb.variable({})\ny = x * w {}"
    book.graph(cell.format("0.0", ""), cell_id)
    book.run("z = y + 100\nold_x, old_w = x, w\nsession = wb.Session(g)")
    book.run("session.run([wb.assign(w, 5), wb.assign(b, 7)])")
    assert book.session.run(book.z, {"x": 2}) == 110
    size = len(book.g)

    book.graph(cell.format("0.0", ""), cell_id)
    assert len(book.g) == size
    assert book.session.run([book.z, "b"], {book.old_x: 2}) == [110, 7]

    book.graph(cell.format("3", "- 1"), cell_id)
    assert book.session.run([book.z, book.old_w, "b"], {book.old_x: 2}) == [109, 5, 3]


def test_training_goes_on_across_reruns(book):
    model = "w = wb.variable(0.0)\nloss = (w - {}) ** 2"
    book.graph(model.format(4), "model")
    book.graph("train = wb.Adam(0.1).minimize(loss)", "train")
    session = wb.Session(book.g)
    session.run([], targets="train")
    size = len(book.g)
    book.graph(model.format(-4), "model")
    book.graph("train = wb.Adam(0.1).minimize(loss)", "train")
    assert len(book.g) == size
    assert session.run(["w", "Adam/w/steps", "loss"]) == pytest.approx([0.1, 1, 4.1**2])


def test_consumers_follow_the_variable_and_its_new_shape(book):
    cell = "h = wb.constant({})\nfor _ in range({}):\n    h = h * 2"
    book.graph(cell.format(1, 2), "a")
    book.run("out = -h")
    book.graph(cell.format([1, 2], 4), "a")
    assert book.out.shape == (2,)
    assert wb.Session(book.g).run(book.out).tolist() == [-16, -32]


def test_a_consumer_that_loses_its_input_is_reported_and_mended(book, capsys):
    book.graph(X + "y = -x", "a")
    book.graph("z = y * 3", "b")
    book.graph(X + "typo = -x", "a")
    assert "Mul 'z' still needs its input 'x'" in capsys.readouterr().err
    with pytest.raises(FailedPreconditionError):
        wb.Session(book.g).run("z", {"x": 1})
    book.graph(X, "a")
    book.graph(X + "y = x + x", "a")
    assert wb.Session(book.g).run(book.z, {"x": 1}) == 6


@pytest.mark.parametrize("ending", ["1 / 0", "raise KeyboardInterrupt", "y = y +", "y = -z"])
def test_a_cell_that_fails_changes_nothing(book, ending):
    book.graph("u = wb.variable(1)\nv = wb.variable(1)\ny = v + u", "a")
    book.run("z = -y\nsession = wb.Session(g)\nsession.run(wb.assign(v, 5))")
    before, y = list(book.g), book.y
    start = "%%graph g\nu = wb.variable(1)\nsession.run(u)\ny = extra = u * 2\n"
    assert not book.attempt(start + ending, "a").success
    assert list(book.g) == before
    assert book.y is y
    assert "extra" not in book.shell.user_ns
    assert book.session.run(book.z) == -6


def test_a_cell_may_use_its_consumers_but_not_make_a_cycle(book):
    book.graph("a = wb.constant(1)", "a")
    book.graph("b = -(a * 10)", "b")
    assert book.graph("a = wb.constant(2)\nc = b + 1\nwb.Session(g).run(c)", "a") == -19
    with pytest.raises(FailedPreconditionError, match="'b' is built on this cell's 'a'"):
        book.graph("a = b + 1", "a")
    with pytest.raises(InvalidArgumentError, match="cycle"):
        book.graph("a = wb.constant(2)\na = b + 1", "a")
    assert wb.Session(book.g).run("c") == -19


def test_cells_with_ids_own_their_nodes_whatever_they_say(book):
    for cell_id in "abab":
        book.graph(X, cell_id)
    assert book.names == "x x_1"
    book.graph("y = wb.constant(1)", "a")
    assert book.names == "y x_1"


@pytest.mark.skipif(IPython.version_info < (9, 16), reason="this IPython hides deleted cells")
def test_a_cell_takes_the_place_of_a_deleted_one(book):
    book.graph(X, "a")
    book.graph(X, "b")
    book.graph("y = wb.constant(1)", "a")
    book.graph(X, "pasted", cell_meta={"deletedCells": ["b"]})
    assert book.names == "y x"


def test_cells_without_ids_are_told_apart_by_their_text(book):
    cells = [
        X + "h = -x",
        "h = abs(h)",
        "h = np.exp(h)",
        "t = -h\ny = abs(t)",
        "c = wb.constant(1)",
    ]
    for cell in cells * 2:
        book.graph(cell)
    assert book.names == "x h h_1 h_2 t y c"
    book.graph("t = x * x\nloss = -t\ny = -loss")
    book.graph(cells[1])
    assert book.names == "x h h_1 h_2 t loss y c"
    assert book.g["h_1"].inputs == ("h",)


def test_edits_by_hand_are_respected(book):
    book.graph(X + "y = -x\nz = -y", "a")
    book.g.remove("z")
    book.g.rename("y", "mine")
    book.run("wb.identity(y, name='z')")
    book.graph(X + "y = abs(x)", "a")
    assert [str(node) for node in book.g][1:] == ["y = Abs(x)", "z = Identity(y)"]


def test_a_view_hears_once_and_a_dropped_graph_is_freed(book):
    book.graph(X, "a")
    sizes = []
    stop = book.g.watch(lambda: sizes.append(len(book.g)))
    book.graph(X + "y = -x\nz = -y", "a")
    assert sizes == [3]
    stop()
    del stop
    graph = weakref.ref(book.g)
    book.run("del g, x, y, z")
    gc.collect()
    assert graph() is None


def test_lines_are_the_cell_s_own(book):
    book.graph("\n\n" + X + "%env MAGIC\ny = (\n    -x\n)".replace("%env MAGIC", "%pwd"))
    assert [node.source[1] for node in book.g] == [4, 7]
    assert linecache.getline(*book.g["y"].source).strip() == "-x"
    for magic in ("graph g", "trace"):
        error = book.attempt(f"%%{magic}\n\na = 1\nb = 1 / 0").error_in_exec
        last = traceback.extract_tb(error.__traceback__)[-1]
        assert (last.lineno, last.line) == (4, "b = 1 / 0")
        assert book.attempt(f"%%{magic}\n\na = 1\nb = 1 /").error_in_exec.lineno == 4


def test_the_last_expression_is_the_cell_s_value(book):
    assert book.graph(X + "x") is book.x
    assert book.graph(X + "x;") is None
    assert book.graph("0") == 0
    assert book.graph("# nothing yet") is None
    assert not [name for name in book.shell.user_ns if "workbench" in name]


@pytest.mark.parametrize("line", ["graph", "graph a b", "graph np", "graph for", "trace 1t"])
def test_a_bad_first_line_is_explained(book, line):
    with pytest.raises(UsageError, match=r"name|which graph"):
        book.run(f"%%{line}\nran = True")
    assert "ran" not in book.shell.user_ns


def test_reloading_keeps_what_cells_own(book):
    book.graph(X, "a")
    book.run("%reload_ext workbench")
    book.graph("y = wb.constant(1)", "a")
    assert book.names == "y"


@pytest.mark.parametrize("ending", ["5", "1 / 0", "raise KeyboardInterrupt"])
def test_trace_shows_every_step_however_the_cell_ends(book, ending):
    book.graph(X + "y = -x")
    cell = "%%trace t\nfor i in range(3):\n    wb.Session(g).run(y, {x: i})\n" + ending
    with capture_output() as shown:
        outcome = book.attempt(cell)
    assert outcome.success == (ending == "5")
    assert [span.step for span in book.t.spans if span.kind == "op"] == [0, 1, 2]
    assert "<Trace of 3 steps" in shown.outputs[0].data["text/plain"]
    assert not tracer.running


def test_trace_with_no_step_says_so_and_can_hold_a_graph_cell(book, capsys):
    assert book.run("%%trace\n1 + 1") == 2
    assert "No step ran" in capsys.readouterr().err
    for _ in range(2):
        cell = "%%trace t\n%%graph g\nc = -wb.variable(2)\nwb.Session(g).run(c)"
        assert book.run(cell, "a") == -2
    assert len(book.g) == 4
    assert "c" in [span.name for span in book.t.spans]


def test_a_workbench_follows_a_rerun_and_keeps_its_variables(book, until):
    cell = "count = wb.variable(0)\ntick = wb.assign(count, count + {})"
    book.graph(cell.format(1), "a")
    session = wb.Session(book.g)
    bench = wb.Workbench(book.g, session=session, fetches=["tick"])
    assert [session.run("tick") for _ in range(2)] == [1, 2]
    book.graph(cell.format("10") + "\nlater = -tick", "a")
    until(bench, "graph", lambda graph: "later" in [node["name"] for node in graph["nodes"]])
    assert session.run("tick") == 12
    bench.close()


@pytest.mark.parametrize("view", ["Workbench", "GraphCanvas"])
def test_a_redraw_that_falls_inside_a_cell_waits_for_its_end(book, view):
    book.graph("x = wb.constant(1.0)", "first")
    book.graph("y = -x", "second")
    book.run(f"view = wb.{view}(g); view.selection = ['y']; g.place('y', 'cpu:0')")
    book.graph("view._model.catch_up(); x = wb.constant(2.0)", "first")
    assert book.view.selection == ["y"]
    book.view.close()
