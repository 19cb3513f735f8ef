"""A step in pieces gives what the whole step gives, and runs no node twice."""

import numpy as np
import pytest

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from workbench import errors
from workbench.distributed.backend import LocalBackend, SessionOptions
from workbench.distributed.partial_run import MAX_UNFINISHED, PartialRuns
from workbench.ir.walks import ancestors
from workbench.passes.lowering import Request
from workbench.runtime.arguments import resolve


class Pieces:
    def __init__(self, graph, feeds, fetches, targets=(), backend=None, **options):
        self.session = (backend or LocalBackend(gpus=0)).open(graph, SessionOptions(**options))
        self.runs, self.whole = PartialRuns(self.session), resolve(graph, feeds, fetches, targets)
        self.handle = self.runs.setup(self.whole)

    def __call__(self, fetches, feeds=None, targets=()):
        request = resolve(self.session.graph, feeds or {}, fetches, targets)
        return self.runs.run(self.handle, request, list((feeds or {}).values())).values

    def variable(self, name):
        return self.session.run(resolve(self.session.graph, [], [name], []), []).values[0]


@pytest.fixture
def product():
    with wb.Graph() as g:
        a, b = wb.placeholder("int32", (2,), name="a"), wb.placeholder("int32", (), name="b")
        wb.op("Neg", wb.op("FloorDiv", wb.op("Neg", a, name="first"), b, name="second"), name="x")
    return Pieces(g, ["a", "b"], ["first", "second"])


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_in_random_pieces(seed):
    case, rng = random_graph(seed, (None, "cpu:1")), np.random.default_rng(seed)
    expected = outcome(case, optimize=False, cpus=2)
    nodes, unfed, got = {node.name: node for node in case.graph}, dict(case.feeds), {}
    fetches = list(dict.fromkeys(case.fetches))
    try:
        piece = Pieces(case.graph, case.feeds, fetches, cpus=2, jit=seed % 10 == 0)
        for fetch in (fetches[index] for index in rng.permutation(len(fetches))):
            needed = ancestors(nodes, [fetch.node.name])
            now = [x for x in unfed if x.node.name in needed or rng.random() < 0.2]
            (got[fetch],) = piece([fetch], {x: unfed.pop(x) for x in now})
    except errors.InvalidArgumentError as error:
        assert_agree(case, type(error), expected)
    else:
        assert_agree(case, [got[fetch] for fetch in case.fetches], expected)


def assert_a_write_happens_once(backend, device):
    with wb.Graph() as g:
        with wb.device(device):
            added = wb.op("AssignAdd", wb.variable(0, name="v"), wb.constant(1), name="added")
        wb.identity(added, name="first")
        wb.identity(added * 10, name="reads")
        with wb.control_dependencies([added]):
            wb.identity(wb.constant(7), name="waits")
        wb.op("AssignAdd", added, wb.constant(100), name="chained")
    piece = Pieces(g, [], ["first", "reads", "waits", "chained"], backend=backend)
    assert [piece([name])[0] for name in ("first", "waits", "reads", "chained")] == [1, 7, 10, 101]
    assert piece.variable("v") == 101
    piece.session.close()


def test_a_write_happens_once_whether_it_is_read_or_waited_for():
    assert_a_write_happens_once(None, None)


def test_a_write_on_another_task_happens_once(cluster):
    assert_a_write_happens_once(cluster.backend, "/task:1")


def test_pieces_see_one_random_draw():
    with wb.Graph() as g:
        draw = wb.op("RandomUniform", wb.constant([5]), dtype="float32")
        doubled, negated = draw * 2, -draw
    piece = Pieces(g, [], [doubled, negated])
    np.testing.assert_array_equal(piece([doubled])[0], -2 * piece([negated])[0])


def test_the_last_piece_runs_the_targets_that_are_left():
    with wb.Graph() as g:
        x, v = wb.placeholder("int64", (), name="x"), wb.variable(0, name="v")
        wb.op("AssignAdd", v, x, name="early")
        wb.op("AssignAdd", v, x * 10, name="late")
        y = -x
    piece = Pieces(g, [x], [y], ["early", "late"])
    piece([], {x: 2}, ["early"])
    assert piece.variable("v") == 2
    assert (piece([y]), piece.variable("v")) == ([-2], 22)


def test_what_the_run_holds_is_its_own(product):
    fed = np.array([4, 8], "int32")
    product([], {"a": fed})
    fed[:] = 0
    (first,) = product(["first"])
    first[:] = 0
    assert product(["second"], {"b": 2})[0].tolist() == [-2, -4]


@pytest.mark.parametrize(
    ("fetches", "feeds", "targets", "message"),
    [
        (["x"], {"b": 2}, [], "'x' cannot be fetched.*Declare it"),
        ([], {"x": [1, 1]}, [], "'x' cannot be fed"),
        ([], {}, ["x"], "'x' cannot be run"),
        (["first"], {"b": 2}, [], "'first' has already been fetched"),
        (["second"], {"a": [1, 1], "b": 2}, [], "'a' has already been fed"),
        (["second"], {}, [], "needs 'b', which has not been fed"),
        (["second"], {"b": [1, 2]}, [], "has shape"),
    ],
)
def test_a_refused_piece_changes_nothing(product, fetches, feeds, targets, message):
    product(["first"], {"a": [4, 8]})
    with pytest.raises(errors.InvalidArgumentError, match=message):
        product(fetches, feeds, targets)
    assert product(["second"], {"b": 2})[0].tolist() == [-2, -4]


def test_a_run_ends_with_its_last_piece(product):
    product(["first", "second"], {"a": [4, 8], "b": 2})
    with pytest.raises(errors.InvalidArgumentError, match="no partial run"):
        product([])


def test_a_run_ends_with_a_piece_that_fails(product):
    with pytest.raises(errors.InvalidArgumentError, match="zero"):
        product(["second"], {"a": [4, 8], "b": 0})
    with pytest.raises(errors.InvalidArgumentError, match="no partial run"):
        product(["first"], {"a": [4, 8]})


def test_a_run_goes_on_after_an_addition_but_not_after_an_edit(product):
    with product.session.graph as g:
        wb.constant(1)
    product(["first"], {"a": [4, 8]})
    g.remove("x")
    with pytest.raises(errors.AbortedError, match="edited"):
        product(["second"], {"b": 2})


def test_a_setup_that_lacks_a_feed_is_refused(product):
    with pytest.raises(errors.InvalidArgumentError, match="needs a value for 'b'"):
        product.runs.setup(Request(("a",), ("second",), ()))


def test_the_run_that_was_left_alone_longest_makes_room(product):
    idle, *_ = (product.runs.setup(product.whole) for _ in range(MAX_UNFINISHED - 1))
    product(["first"], {"a": [4, 8]})
    product.runs.setup(product.whole)
    with pytest.raises(errors.InvalidArgumentError, match="newer ones took its place"):
        product.runs.run(idle, Request((), (), ()), [])
    assert product(["second"], {"b": 2})[0].tolist() == [-2, -4]
