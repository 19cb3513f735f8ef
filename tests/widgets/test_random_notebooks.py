"""Random notebooks, edited, re-run, undone and stepped, against their text run from the top.

The oracle knows nothing of `%%graph`: it runs the cells' text with `exec`, in a new graph.
"""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

import workbench as wb
from workbench.edit import naming
from workbench.errors import FailedPreconditionError, NotFoundError
from workbench.graph.history import history_of

CELLS, TRAINED = 4, 1000
PRELUDE = """
import numpy as np, workbench as wb
def layer(t, start):
    return t + wb.variable(float(start))
class Model:
    def __init__(self, t, scale):
        self.inner = t * scale
        self.out = self.inner if scale % 2 else self.inner * 3
"""
# {t} is a tensor of this cell or an earlier one, {n} a small number, and {k} one that is used once.
LINES = [
    "h{i} = {t}",
    "h{i} = h{i} * {n}",
    "h{i} = {t} - h{i}",
    "h{i} = layer(h{i}, {k})",
    "w{k} = wb.variable({k}.0); h{i} = h{i} * w{k}",
    "for _ in range({n}): h{i} = h{i} + {t}",
    "a{i} = {t}",
    "a{i} = {t} + size{j}",
    "a{i} = np.sort(-{t}) / len({t})",
    "a{i} = wb.gradients((h{j} * h{j}).sum(), [h{j}])[0]",
    "a{i} = wb.gradients((h{j} * x).sum(), [x])[0]",
    "size{i} = size{j} + {n}",
    "m{i} = Model({t}, {n})",
    "hs{i} = [{t} * k for k in range(1, {n} + 1)]",
]


class Book:
    """Each cell is a list of lines, after a first one that defines its variables."""

    def __init__(self, book, seed):
        self.book, self.random, self.tags = book, random.Random(seed), itertools.count(2)
        self.size = 3
        self.cells = [[self.line(i) for _ in range(3)] for i in range(CELLS)]
        self.outcomes = Counter()
        book.run(PRELUDE)
        self.run_all()
        self.session = wb.Session(book.g)

    def line(self, i):
        pick = self.random.choice
        j = pick(range(i + 1))
        tensor = pick([f"h{j}", f"h{j}", f"a{j}", f"m{j}.out", f"hs{j}[-1]"])
        return pick(LINES).format(i=i, j=j, t=tensor, n=pick([1, 2, 3]), k=next(self.tags))

    def text(self, i):
        if i == 0:
            start = f"size0 = {self.size}; x = wb.constant(np.arange(1.0, size0 + 1)); h0 = x"
        else:
            start = f"size{i} = 1; h{i} = h{i - 1}"
        start += f"; a{i} = -h{i}; m{i} = Model(h{i}, 1); hs{i} = [h{i}]"
        return "\n".join([start, *self.cells[i]])

    def run(self, i):
        outcome = self.book.attempt(f"%%graph g\n{self.text(i)}", str(i))
        assert outcome.success or isinstance(outcome.error_in_exec, wb.errors.WorkbenchError)
        return outcome.success

    def run_all(self):
        for i in range(CELLS):
            while not self.run(i):  # a gradient that does not exist
                assert self.fresh(i + 1) is None
                self.cells[i] = [self.line(i) for _ in range(3)]

    def fresh(self, count=CELLS):
        namespace = {}
        with wb.Graph():
            try:
                exec("\n".join([PRELUDE, *map(self.text, range(count))]), namespace)
            except wb.errors.InvalidArgumentError:
                return None
        return namespace

    def edit(self, i):
        """Gives what puts the text back."""
        lines, size = self.cells[i], self.size
        self.cells[i] = new = lines.copy()
        at, kind = self.random.randrange(len(new)), self.random.randrange(6)
        if kind == 0:
            new[at] = self.line(i)
        elif kind == 1:
            new.insert(at, self.line(i))
        elif kind == 2:
            self.random.shuffle(new)
        elif kind == 3 and i == 0:
            self.size = self.random.choice([2, 3, 4])
        else:
            new[at] = new[at][2:] if new[at].startswith("# ") else f"# {new[at]}"

        def put_back():
            self.cells[i], self.size = lines, size

        return put_back

    def by_hand(self, change, *arguments):
        history_of(self.book.g).edit(self.book.g, "edit", lambda draft: change(draft, *arguments))

    def act(self):
        i, graph = self.random.randrange(CELLS), self.book.g
        name = self.random.choice([node.name for node in graph if node.op != "Const"])
        action = self.random.choice(["edit"] * 4 + ["run", "undo", "rename", "delete", "train"])
        if action == "edit":
            put_back = self.edit(i)
            if not self.run(i):
                put_back()
                self.run_all()
        elif action == "run":
            if not self.run(i):
                self.run_all()
        elif action == "undo":
            self.by_hand(lambda draft: None)
            put_back, ran = self.edit(i), self.run(i)
            if ran:
                self.check()
            put_back()
            if ran:
                history_of(graph).undo(graph)
                self.check(["h", "a"])  # Undo is the graph's, and leaves Python's lists as they are
            if not self.run(i):
                self.run_all()
        elif action == "rename":
            self.by_hand(naming.rename, name, f"renamed{next(self.tags)}")
        elif action == "delete":
            before = self.variables()
            self.by_hand(naming.remove, [name])
            self.variables()
            history_of(graph).undo(graph)
            assert self.variables() == before
        elif names := [*self.variables()]:
            self.train(graph, self.session, [self.random.choice(names)])

    def variables(self):
        """From each one's initial value, which no other has, to its value now."""
        found = starts(self.book.g)
        return {start: float(self.session.run(name)) for start, name in found.items()}

    def train(self, graph, session, which):
        names = starts(graph)
        steps = [wb.assign(graph.tensor(names[k]), k + TRAINED) for k in which if k in names]
        session.run(steps)
        parts = [name for step in steps for name in (step.node.name, step.node.data_inputs[1])]
        graph.remove(*parts)

    def check(self, stems=("h", "a", "m", "hs"), may_refuse=True):
        if (fresh := self.fresh()) is None:
            return
        values = self.variables()
        assert all(value in (start, start + TRAINED) for start, value in values.items())
        oracle = wb.Session(fresh["x"].graph)
        self.train(oracle.graph, oracle, [k for k, value in values.items() if value != k])
        ends = {"h": "", "a": "", "m": ".out", "hs": "[-1]"}
        names = [f"{stem}{i}{ends[stem]}" for i in range(CELLS) for stem in stems]
        expected = oracle.run([eval(name, fresh) for name in names])
        for name, right in zip(names, expected, strict=True):
            try:
                got = self.session.run(eval(name, self.book.shell.user_ns))
            except (FailedPreconditionError, NotFoundError):
                assert may_refuse
                self.outcomes["refused"] += 1
            else:
                np.testing.assert_allclose(got, right, rtol=1e-9, err_msg=name, strict=True)
                self.outcomes["answered"] += 1


def starts(graph):
    setters = [graph[n.attrs["_initializer"]] for n in graph if "_initializer" in n.attrs]
    ready = [node for node in setters if node.obstacle is None]
    return {float(graph[n.data_inputs[1]].attrs["value"]): n.data_inputs[0] for n in ready}


@pytest.mark.parametrize("seed", [*range(8), 134])
def test_a_notebook_gives_what_a_fresh_kernel_does_or_refuses(book, seed):
    notebook = Book(book, seed)
    for _ in range(12):
        notebook.act()
        notebook.check()
    assert notebook.outcomes["answered"] > notebook.outcomes["refused"]

    notebook.run_all()
    notebook.check(may_refuse=False)
    assert len(book.g) == len(notebook.fresh()["x"].graph)
    values = notebook.variables()
    notebook.run_all()
    assert notebook.variables() == values
