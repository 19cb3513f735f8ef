from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench import errors

pytestmark = pytest.mark.usefixtures("where")


def test_each_session_has_its_own_variables(target):
    with target.graph() as g:
        v = wb.variable(10)
        tick = wb.assign(v, v + 1)
    one, two = target.session(g), target.session(g)
    assert [one.run(tick), one.run(tick), two.run(tick), one.run(v)] == [11, 12, 11, 12]
    one.reset()
    assert one.run(v) == 10


def test_a_read_sees_the_writes_that_it_depends_on(target):
    with target.graph() as g:
        v = wb.variable(1)
        add, more = wb.op("AssignAdd", v, 10), wb.op("AssignAdd", v, 100)
        before = v * 1
        with wb.control_dependencies([more, add]):
            done = wb.op("NoOp")
        with wb.control_dependencies([done]), wb.device("cpu:0"):
            after = v * 1
    assert target.session(g).run([after, before, v]) == [111, 1, 1]


def test_initial_values_may_be_random_or_read_other_variables(target):
    with target.graph() as g:
        w = wb.variable(wb.random_normal(3))
        double = wb.variable(w * 2)
    session = target.session(g)
    first = session.run(double)
    assert np.array_equal(first, 2 * session.run(w))
    assert np.array_equal(first, session.run([double])[0])


def test_a_variable_without_an_initial_value(target):
    with target.graph() as g:
        v = wb.op("VariableV2", dtype="int32", shape=(), name="v")
        put = wb.assign(v, 3)
    session = target.session(g)
    with pytest.raises(errors.FailedPreconditionError, match="'v' has no value"):
        session.run(v)
    assert [session.run(-v, {v: 1}), session.run(put), session.run(v)] == [-1, 3, 3]
    with pytest.raises(errors.InvalidArgumentError, match="feeds that variable"):
        session.run(put, {v: 1})


def test_a_value_of_the_wrong_shape_is_not_stored(target):
    with target.graph() as g:
        v, x = wb.variable([1.0, 2.0]), wb.placeholder("float64")
        put = wb.assign(v, x)
    session = target.session(g)
    with pytest.raises(errors.InvalidArgumentError, match="shape"):
        session.run(put, {x: [1.0]})
    assert session.run(v).tolist() == [1, 2]


def test_a_value_moves_with_its_variable(other):
    with wb.Graph() as g:
        v = wb.variable(np.zeros(2), name="v")
        tick = wb.assign(v, v + 1)
    session = other.session(g)
    step = session.make_callable(tick)
    for count, device in enumerate([None, other.device, "cpu:0"], 1):
        g.place("v", device)
        assert step().tolist() == [count, count]
        moved = session.explain(tick).placement["v"].device != session.devices[0]
        assert moved == (device == other.device)


def test_a_new_variable_never_gets_the_value_of_a_removed_one():
    with wb.Graph() as g:
        a, b = wb.variable(1, name="a"), wb.variable(1, name="b")
        writes = [wb.assign(a, 5), wb.assign(b, 5)]
    session = wb.Session(g)
    session.run(writes)
    g.remove(*writes, a, b)
    with pytest.raises(errors.NotFoundError):
        session.run(writes)
    with g:
        wb.variable(2, name="a"), wb.variable(2.0, name="b")
    assert session.run(["a", "b"]) == [2, 2.0]


def test_many_threads_lose_no_update_and_see_no_torn_value(target):
    with target.graph() as g:
        v = wb.variable(np.zeros(2000))
        add = wb.op("AssignAdd", v, np.ones(2000))
    session = target.session(g)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: session.run([v, add]), range(200)))
    assert all(np.ptp(seen) == 0 for seen, _ in results)
    assert sorted(new[0] for _, new in results) == list(range(1, 201))


def test_a_copy_keeps_the_value_from_before_a_write():
    with wb.Graph() as g:
        v = wb.variable(1.0)
        old = v.copy()
        change = wb.assign(v, v + 1) - old
    assert wb.Session(g).run(change) == 1


def test_variables_that_start_from_one_draw_are_equal_whichever_runs_first():
    with wb.Graph() as g:
        draw = wb.random_normal(2)
        a, b = wb.variable(draw), wb.variable(draw * 1)
    session = wb.Session(g)
    assert np.array_equal(session.run(a), session.run(b))


def test_a_draw_is_shared_even_if_only_another_initial_value_needs_it():
    with wb.Graph() as g:
        draw = wb.op("RandomUniform", wb.constant([4]), dtype="float32")
        a, b = wb.variable(draw), wb.variable(draw)
        c = wb.variable(a + 1)
    session = wb.Session(g)
    session.run(c)
    np.testing.assert_array_equal(session.run(a), session.run(b))
