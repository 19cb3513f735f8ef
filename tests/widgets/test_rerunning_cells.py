"""What a re-run `%%graph` cell keeps, what follows it, and what is refused."""

import threading

import numpy as np
import pytest
from IPython.core.error import UsageError

import workbench as wb
from workbench.distributed.backend import LocalBackend
from workbench.distributed.server import Server
from workbench.edit import naming
from workbench.errors import FailedPreconditionError, NotFoundError
from workbench.graph.history import history_of

X = "x = wb.constant(3.0)\n"
LAYER = "def layer(t, start):\n    return t * wb.variable(start{})\n"


def value(book, expression, session=None):
    return np.asarray((session or wb.Session(book.g)).run(book.run(expression))).tolist()


def by_hand(book, change, *arguments):
    history_of(book.g).edit(book.g, "an edit", lambda draft: change(draft, *arguments))


def trained(book):
    """A session in which every variable is 100 more than it started."""
    session = wb.Session(book.g)
    values = {n.name: session.run(n.name) for n in book.g if n.op == "VariableV2"}
    steps = [wb.assign(book.g.tensor(name), start + 100) for name, start in values.items()]
    session.run(steps)
    by_hand(book, naming.remove, [step.node.name for step in steps])
    return session


# Consumers.


@pytest.mark.parametrize("first_line", ["own cell", "same cell"])
@pytest.mark.parametrize("consumer", ["%%graph g\n", ""])
@pytest.mark.parametrize("starts_commented", [False, True])
def test_a_consumer_follows_its_variable_there_and_back(
    book, first_line, consumer, starts_commented
):
    one = "x = wb.constant(1)\n"
    if first_line == "own cell":
        book.graph(one, "x")
    texts = [one * (first_line == "same cell") + f"h = x\n{c}h = h * 10" for c in ("", "# ")]
    book.graph(texts[starts_commented], "a")
    book.run(consumer + "loss = h + 1", "b")
    book.run(consumer + "other = x + 1", "c")
    for commented in (1, 0, 1, 0):
        book.graph(texts[commented], "a")
        assert value(book, "[loss, other]") == [2 if commented else 11, 2]


@pytest.mark.parametrize("use", ["model.out + 1", "model.more()", "more()", "parts[0]['out'] + 1"])
def test_a_consumer_follows_an_attribute_or_item(book, use):
    cell = X + (
        "class Model:\n"
        "    def __init__(self):\n        self.out = {}\n"
        "    def more(self):\n        return self.out + 1\n"
        "def more():\n    return model.out + 1\n"
        "model = Model()\nparts = [dict(out=model.out)]"
    )
    book.graph(cell.format("x * 2"), "a")
    book.graph(f"loss = {use}", "b")
    for formula, expected in [("x * 100 * 2", 601), ("x", 4), ("x * 2", 7)]:
        book.graph(cell.format(formula), "a")
        assert value(book, "loss") == expected


@pytest.mark.parametrize(
    ("holder", "use"),
    [
        ("class Box:\n    __slots__ = ['it']\nbox = Box()\nbox.it = {}", "box.it"),
        ("box = (lambda it: lambda: it)({})", "box()"),
        ("import collections\nbox = collections.deque([{}])", "box[0]"),
    ],
)
def test_a_consumer_follows_slots_closures_and_queues(book, holder, use):
    book.graph(X + "t = x * 2\n" + holder.format("t"), "a")
    book.graph(f"loss = {use} + 1", "b")
    book.graph(X + "t = x * 2\n" + holder.format("x"), "a")
    assert value(book, "loss") == 4


@pytest.mark.parametrize("write", ["x[0] = 1 + {}", "view = x[:1]\nview += {}"])
def test_a_write_into_another_cell_s_tensor_starts_from_the_same_one(book, write):
    book.graph("x = wb.constant([1, 2]) * 1", "a")
    book.graph(write.format(10), "b")
    book.graph("y = x.sum()", "c")
    assert not book.attempt("%%graph g\n" + write.format(5) + "\n1 / 0", "b").success
    book.graph(write.format(20), "b")
    assert value(book, "[y, x.sum()]") == [23, 23]
    book.graph("x = wb.constant([1, 5]) * 1", "a")
    assert value(book, "y") == 26


def test_a_cell_may_place_its_consumers_but_not_rename_them(book):
    book.graph(X, "a")
    book.graph("y = -x", "b")
    book.graph(X + "g.place('y', 'cpu:0')", "a")
    assert book.g["y"].device == "/device:CPU:0"
    with pytest.raises(FailedPreconditionError, match="edit it in a later cell"):
        book.graph(X + "g.rename(y.node, 'z')", "a")


def test_an_automatic_name_leads_no_consumer_astray(book, capsys):
    cell = X + "get = [{}].copy"  # no label reaches into a built-in method
    book.graph(cell.format("x * 2"), "a")
    book.graph("loss = get()[0] + 1", "b")
    book.graph(cell.format("x * 100 * 2"), "a")
    assert "'loss' still needs its input" in capsys.readouterr().err
    with pytest.raises(FailedPreconditionError):
        value(book, "loss")
    book.graph(cell.format("x * 2"), "a")
    assert value(book, "loss") == 7


def test_a_consumer_that_may_have_meant_either_variable_is_unfinished(book, capsys):
    book.graph(X + "h = x", "a")
    book.graph("loss = h - x\nk = h", "b")
    book.graph(X + "h = x * 10", "a")
    said = capsys.readouterr().err
    assert "'loss' still needs" in said
    assert "Run their own cells again:\n  k" in said
    with pytest.raises(FailedPreconditionError):
        value(book, "loss")
    with pytest.raises(NotFoundError):
        value(book, "k")
    book.graph(X + "h = x", "a")
    assert value(book, "[loss, k]") == [0, 3]


def test_an_item_of_a_longer_list_is_not_guessed(book):
    cell = X + "hs = [x * k for k in range(1, {})]"
    book.graph(cell.format(3), "a")
    book.graph("last = -hs[-1]", "b")
    book.graph(cell.format(5), "a")
    with pytest.raises(FailedPreconditionError):
        value(book, "last")
    book.graph("last = -hs[-1]", "b")
    assert value(book, "last") == -12


def test_another_cell_s_names_for_a_tensor_follow_too(book):
    book.graph(X + "h = x", "a")
    book.graph("k = h\npair = (0, [h], (h,))", "b")
    book.graph("loss = k + pair[2][0]", "c")
    book.graph(X + "h = x * 10", "a")
    assert value(book, "[k, pair[1][0], pair[2][0], loss]") == [30, 30, 30, 60]


def test_a_cell_that_stops_changing_a_variable_passes_it_on(book):
    book.graph(X + "h = -x", "a")
    book.graph("h = h * 10", "b")
    book.graph("loss = h + 1", "c")
    for line, expected in [("# h = h * 10", -2), ("h = h * 10", -29), ("h = h", -2)]:
        book.graph(line, "b")
        assert value(book, "[loss, h]") == [expected, expected - 1]
    book.graph(X + "h = x", "a")
    assert value(book, "loss") == 4


def test_a_consumer_wired_by_hand_follows_and_stays_where_it_is_moved(book):
    book.graph(X + "h = x * 2", "a")
    book.graph("loss = -h", "b")
    by_hand_too = -book.h
    book.g.connect(book.x, book.loss)
    for formula, expected in [("x * 5 * 2", -30), ("x", -3), ("x + 1", -4)]:
        book.graph(X + f"h = {formula}", "a")
        assert wb.Session(book.g).run([book.loss, by_hand_too]) == [-3, expected]


def test_a_control_input_is_never_dropped(book):
    cell = "n = wb.variable(0)\n{}tick = wb.assign(n, n + 1)"
    book.graph(cell.format(""), "a")
    book.graph("with wb.control_dependencies([tick]):\n    y = wb.identity(n)", "b")
    book.graph(cell.format("# "), "a")
    with pytest.raises(FailedPreconditionError, match="outdated"):
        value(book, "y")
    book.graph(cell.format(""), "a")
    assert value(book, "y") == 1


def test_a_step_inside_the_cell_sees_the_consumers_as_they_will_be(book):
    book.graph(X + "h = x * 2", "a")
    book.run("loss = h + 1\nfeeds = {x: 1.0}")
    assert book.graph(X + "h = x * 100\nh = h * 2\nwb.Session(g).run(loss, feeds)", "a") == 201


# Cells that cannot follow.


@pytest.mark.parametrize("consumer", ["%%graph g\n", ""])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y = x.sum() / n", "n has changed"),
        ("y = x.sum() / len(x)", "the shape of x has changed"),
        ("y = mean(x)", "n has changed"),
        ("y = x.sum() / config['n']", r"config\['n'\] has changed"),
        ("y = x.sum() / ones.sum()", "ones has changed"),
        ("y = sum(x) / sum(1 for _ in x)", "indexing built it"),
    ],
)
def test_a_cell_that_read_a_number_is_outdated_while_it_differs(book, consumer, line, cause):
    cell = (
        "n = {}\nconfig = dict(n=n)\nones = np.ones(n)\nx = wb.constant(ones * 7)\n"
        "def mean(t):\n    return t.sum() / n"
    )
    book.graph(cell.format(4), "a")
    book.run(consumer + line, "b")
    book.graph("total = x.sum()", "c")
    book.graph(cell.format(5), "a")
    assert value(book, "total") == 35
    with pytest.raises(FailedPreconditionError, match=cause):
        value(book, "y")
    book.graph(cell.format(4), "a")
    assert value(book, "y") == 7


def test_a_number_from_an_ordinary_cell_or_an_outdated_one_counts_too(book):
    book.run("n = 4")
    book.graph("x = wb.constant(np.ones(n))", "a")
    book.graph("half = n / 2", "b")
    book.graph("w = wb.variable(1.0)\ny = w * x.sum() / half", "c")
    session = trained(book)
    book.run("n = 6")
    book.graph("x = wb.constant(np.ones(n))", "a")
    with pytest.raises(FailedPreconditionError, match="n has changed"):
        session.run(book.y)
    book.graph("half = n / 2", "b")
    book.graph("w = wb.variable(1.0)\ny = w * x.sum() / half", "c")
    assert session.run(book.y) == 202


@pytest.mark.parametrize(
    ("before", "after", "use"),
    [
        ("f = math.sin", "f = math.cos", "x * f(1)"),
        ("from math import pi as k", "from math import e as k", "x * k"),
        ("kind = np.float64", "kind = np.int32", "x.astype(kind)"),
        ("rng = np.random.default_rng(0)", "rng = np.random.default_rng(1)", "x * rng.random()"),
        ("f = partial(np.multiply, 2)", "f = partial(np.multiply, 3)", "f(x)"),
        ("s = sparse.eye_array(2)", "s = sparse.eye_array(2) * 3", "x * s.sum()"),
        ("t = wb.constant(1)", "t = wb.constant(1.0)", "x * np.array(2.5, t.dtype)"),
    ],
)
def test_any_kind_of_value_outdates_its_readers_only_by_changing(book, before, after, use):
    book.run("import math\nfrom functools import partial\nfrom scipy import sparse")
    book.graph(X + before, "a")
    book.graph(f"y = {use}", "b")
    right = value(book, "y")
    book.graph(X + before, "a")
    assert value(book, "y") == right
    book.graph(X + after, "a")
    with pytest.raises(FailedPreconditionError, match="has changed"):
        value(book, "y")


@pytest.mark.parametrize("line", ["h = h * 10", "h = x", "n = 5"])
def test_a_cell_in_between_that_begins_to_assign_outdates_later_ones(book, capsys, line):
    book.graph(X + "h = x * 2\nn = 1", "a")
    book.graph("early = h + n", "b")
    book.graph("z = -x", "c")
    book.graph("late = h + n", "d")
    book.graph(f"z = -x\n{line}", "c")
    assert "`late = h + n` is outdated" in capsys.readouterr().err
    assert value(book, "early") == 7
    with pytest.raises(FailedPreconditionError, match=f"{line[0]} has changed"):
        value(book, "late")
    book.graph("z = -x", "c")
    assert value(book, "late") == 7


def test_cells_that_share_a_generator_or_a_list_leave_each_other_alone(book, capsys):
    book.run("rng, params = np.random.default_rng(0), []")
    model = "w = wb.variable(rng.random())\nparams.append(w)\nloss = w * w"
    book.graph(model, "a")
    book.graph("noisy = loss + rng.random()", "b")
    book.graph(model, "a")
    for _ in range(2):
        book.graph("train = wb.SGD(0.5).minimize(loss, params)", "c")
    assert capsys.readouterr().err == ""
    session = wb.Session(book.g)
    session.run(book.noisy, targets=book.train)
    assert session.run(book.w) == 0


@pytest.mark.parametrize("place", ["d['h']", "m.h"])
def test_an_item_or_attribute_that_a_cell_changes_starts_from_the_same_tensor(book, place):
    book.graph(X + "class M: pass\nm = M()\nm.h = x * 2\nd = dict(h=m.h)", "a")
    book.graph(f"{place} += 10", "b")
    book.graph(f"y = -{place}", "c")
    for line, expected in [("+= 10", -16), ("*= 10", -60), ("", -6), ("+= 1", -7)]:
        book.graph(f"{place} {line}", "b")
        assert value(book, f"[y, -{place}]") == [expected] * 2


def test_a_cell_says_which_values_are_lost_and_no_others(book, capsys):
    book.graph("n = 1", "n")
    book.graph("w = wb.variable(1.0)\ny = w * n\nb = wb.variable(1.0)", "a")
    book.graph("n = 2", "n")
    capsys.readouterr()
    book.graph("w = wb.variable(1.0)\ny = w * n", "a")
    said = capsys.readouterr().err
    assert said == "These variables are gone, and sessions forget their values:\n  'b'\n"


def test_a_step_is_outdated_with_its_optimiser(book):
    cell = "w = wb.variable(1.0)\noptimiser = wb.SGD({})"
    book.graph(cell.format(0.1), "a")
    book.graph("train = optimiser.minimize(w * w)", "b")
    book.graph(cell.format(0.2), "a")
    with pytest.raises(FailedPreconditionError, match="learning_rate has changed"):
        wb.Session(book.g).run([], targets=book.train)


def test_gradients_hold_until_the_formula_changes(book):
    cell = "w = wb.variable(3.0)\nsquare = (w - {}) ** 2\nloss = {}"
    book.graph(cell.format(1, "square"), "a")
    book.graph("[slope] = wb.gradients(loss, [w])", "b")
    for offset in (1, 2):
        book.graph(cell.format(offset, "square"), "a")
        assert value(book, "slope") == 2 * (3 - offset)
    for formula in ("square * w", "w"):
        book.graph(cell.format(1, formula), "a")
        with pytest.raises(FailedPreconditionError, match="outdated"):
            value(book, "slope")
    book.graph(cell.format(1, "square"), "a")
    assert value(book, "slope") == 4


# Variables.


@pytest.mark.parametrize("name", ["", ", name='w'"])
@pytest.mark.parametrize("second", ["h = layer(h, 3.0)", "h = layer(x, 3.0)"])
def test_a_variable_never_takes_another_s_value(book, capsys, name, second):
    start = X + LAYER.format(name) + "h = x\n"
    book.graph(start + "h = layer(h, 2.0)\nh = layer(h, 3.0)", "a")
    session = trained(book)
    book.graph(start + second, "a")
    is_same_line = "(h" in second
    assert session.run(book.h) == 3 * (103 if is_same_line else 3)
    assert ("start from their initial values" in capsys.readouterr().err) != is_same_line


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("y = V(1.0)", "other = V(5.0)\ny = V(2.0)", 101),
        ("y = -V(1.0, name='w')", "V(5.0)\ny = abs(V(2.0, name='w'))", 101),
        ("m = Box(a=V(1.0), b=V(2.0))\ny = m.a", "m = Box(b=V(2.0), a=V(7.0))\ny = m.a", 101),
        ("d = dict(a=V(1.0))\ny = d['a']", "d = dict(b=V(2.0), a=V(1.0))\ny = d['a']", 101),
        ("w = [V(1.0), V(2.0)]\ny = w[0]", "w = [V(2.0)]\ny = w[0]", 2),
        ("for k in 1.0, 2.0:\n    y = V(k)", "for k in [2.0]:\n    y = V(k)", 2),
        ("for k in 1.0, 2.0:\n    y = V(k)", "V(5.0)\nfor k in 1.0, 2.0:\n    y = V(k)", 102),
        ("y = V(1.0)", "z = V(1.0)\ny = -z", -1),
    ],
)
def test_what_a_variable_is_recognised_by(book, before, after, expected):
    book.run("from types import SimpleNamespace as Box\nV = wb.variable")
    book.graph(before, "a")
    session = trained(book)
    book.graph(after, "a")
    assert session.run(book.y) == expected


@pytest.mark.parametrize("edit", ["rename", "group", "delete and undo"])
def test_a_trained_variable_outlasts_edits_by_hand(book, edit):
    cell = X + LAYER.format("") + "w = wb.variable(1.0)\ny = layer(w, 2.0)"
    book.graph(cell, "a")
    book.graph("z = y + w", "b")
    session = trained(book)
    if edit == "rename":
        by_hand(book, naming.rename, "w", "weight")
    elif edit == "group":
        by_hand(book, naming.group, ["w", "Variable"])
    else:
        by_hand(book, naming.remove, ["w", "Variable"])
        session.run("x")
        history_of(book.g).undo(book.g)
    assert session.run(book.z) == 101 * 103
    book.graph(cell, "a")
    assert session.run(book.z) == 101 * 103


def test_a_deleted_variable_starts_afresh_and_mends_its_consumers(book):
    book.graph("w = wb.variable(1.0)", "a")
    book.graph("y = -w", "b")
    session = trained(book)
    by_hand(book, naming.remove, ["w"])
    book.graph("w = wb.variable(7.0)", "a")
    assert session.run(book.y) == -7


def test_an_optimiser_s_state_goes_with_the_variable_that_it_trains(book):
    model = LAYER.format("") + "{}\nb = layer(1, 3.0)\nloss = a + b"
    book.graph(model.format("a = layer(5, 2.0)"), "model")
    book.graph("train = wb.Adam(0.1).minimize(loss)", "train")
    session = wb.Session(book.g)
    session.run([], targets=book.train)
    book.graph(model.format("a = layer(7, 2.0)"), "model")
    book.graph("train = wb.Adam(0.2).minimize(loss)", "train")
    state = [
        f"Adam/{name}/{slot}" for name in ("Variable", "Variable_1") for slot in ("steps", "mean")
    ]
    assert session.run(state) == pytest.approx([0, 0, 1, 0.1])


@pytest.mark.parametrize("is_remote", [False, True])
def test_steps_inside_a_cell_train_the_variable_that_it_keeps(book, is_remote):
    cell = "n = wb.variable(0)\ntick = wb.assign(n, n + 1)\nint(session.run(tick))"
    book.graph("pass", "start")
    with (
        Server(LocalBackend()) as server,
        wb.Session(book.g, target=server.target if is_remote else "") as session,
    ):
        book.shell.user_ns["session"] = session
        assert [book.graph(cell, "a") for _ in range(3)] == [1, 2, 3]
        assert session.run(book.tick) == 4


def test_a_session_made_with_its_model_keeps_what_it_trained(book):
    cell = (
        "def fit():\n"
        "    w = wb.variable(0.0)\n    session = wb.Session(g)\n"
        "    session.run(wb.assign(w, 5.0))\n    return w, session\n"
        "w, session = fit()"
    )
    for _ in range(2):
        book.graph(cell, "a")
        assert book.session.run(book.w) == 5


def test_a_step_on_another_thread_costs_no_variable_its_value(book):
    book.graph("c = wb.constant(1)", "c")
    cell = "w = (wb.variable(1.0), meddle())[0]"
    book.shell.user_ns["meddle"] = lambda: None
    book.graph(cell, "a")
    session = trained(book)

    def meddle():
        (thread := threading.Thread(target=session.run, args=("c",))).start()
        thread.join()

    book.shell.user_ns["meddle"] = meddle
    book.graph(cell, "a")
    assert session.run(book.w) == 101


def test_a_training_step_in_a_closure_is_the_graph_s_node(book):
    cell = "w = wb.variable(1.0)\nstep = (lambda n: lambda: n)(wb.SGD(0.25).minimize(w * w))"
    book.graph(cell, "a")
    book.graph(cell, "a")
    book.run("held = step()")
    book.graph(cell, "a")
    session = wb.Session(book.g)
    for step in (book.held, book.step()):
        session.run([], targets=step)
    assert session.run(book.w) == 0.25


# Undo.


def test_undo_takes_back_a_run_whole(book):
    first = X + "tmp = x * 2\nh = tmp + 1"
    book.graph(first, "a")
    book.graph("loss = -h", "b")
    by_hand(book, naming.rename, "loss", "cost")
    names = book.names
    book.graph(X + "h = x", "a")
    history_of(book.g).undo(book.g)
    assert value(book, "[h, loss]") == [7, -7]
    book.graph(first, "a")
    assert book.names == names


def test_a_cell_cannot_run_inside_another_on_the_same_graph(book):
    with pytest.raises(UsageError, match="cannot hold another"):
        book.graph("get_ipython().run_cell_magic('graph', 'g', 'pass')")
