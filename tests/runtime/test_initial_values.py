"""An unwritten variable holds what it would in a fresh session, whatever steps and edits came."""

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.jupyter.editor import Editor


def set_value(editor, node, value):
    editor.apply({"kind": "set_value", "node": node, "text": str(value)})


def test_it_follows_its_initial_value_until_it_is_written(where, target, tmp_path):
    with target.graph() as g:
        assigned, trained, restored, failed = (wb.variable(1.0, name=name) for name in "atrf")
        derived = wb.variable(trained * 10, name="derived")
        writes = [wb.assign(assigned, 1.0), wb.SGD(0.5).minimize(trained)]
        with wb.control_dependencies([wb.assign(failed, 9.0)]):
            fails = wb.op("FloorDiv", 1, wb.placeholder("int32", (), name="divisor"))
    session, editor = target.session(g), Editor(g)
    everything = [assigned, trained, restored, failed, derived]

    def start_all_at(value):
        for name in "atrf":
            set_value(editor, name, value)

    assert session.run(everything) == [1, 1, 1, 1, 10]
    start_all_at(2.0)
    assert session.run(everything) == [2, 2, 2, 2, 20]
    editor.apply({"kind": "undo"})
    assert session.run(everything) == [2, 2, 2, 1, 20]

    start_all_at(1.0)
    session.run(writes)
    np.savez(tmp_path / "some.npz", r=1.0)
    with pytest.warns(UserWarning, match="left unchanged"):
        session.restore_variables(tmp_path / "some.npz")
    with pytest.raises(errors.InvalidArgumentError):
        session.run(fails, {"divisor": 0})
    start_all_at(3.0)
    session.save_variables(tmp_path / "all.npz")
    with np.load(tmp_path / "all.npz") as file:
        assert [file[v.node.name] for v in everything] == [1, 0.5, 1, 3, 30]
    assert session.run(everything) == [1, 0.5, 1, 3, 30]


def test_a_move_is_no_write(other):
    with wb.Graph() as g:
        unwritten, written = wb.variable(1.0, name="u"), wb.variable(1.0, name="w")
        write = wb.assign(written, 5.0)
    session, editor = other.session(g), Editor(g)
    session.run([unwritten, write])
    for node in (unwritten, written, write):
        g.place(node, other.device)
    assert session.run([unwritten, written]) == [1, 5]
    set_value(editor, "u", 2.0), set_value(editor, "w", 2.0)
    assert session.run([unwritten, written]) == [2, 5]


def test_it_is_computed_again_only_when_its_own_nodes_change():
    calls = []
    counted = wb.register_op("Counted")(lambda x: calls.append(x) or x + 1)
    try:
        with wb.Graph() as g:
            v, other = wb.variable(counted(1.0)), wb.constant(1.0, name="other")
        session = wb.Session(g)
        assert session.run(v) == 2
        before = len(calls)
        set_value(Editor(g), "other", 5.0)
        assert (session.run([v, other]), len(calls)) == ([2, 5], before)
        counted = wb.register_op("Counted")(lambda x: x + 2)
        assert session.run(v) == 3
    finally:
        counted.remove()


@pytest.mark.parametrize("seed", [None, 3])
def test_a_copy_starts_at_the_originals_initial_value_whenever_it_is_made(where, target, seed):
    with target.graph() as g:
        noise = wb.random_normal(4, seed=seed)
        w = wb.variable(noise)
        early, step = wb.variable(w), wb.SGD(1.0).minimize(w.sum(), [w])
    session = target.session(g)
    first = session.run(w)
    assert not np.array_equal(session.run(noise, targets=step), first)
    with g, wb.control_dependencies([step]):
        late, twin = wb.variable(early + w), wb.variable(noise)
    for variable, expected in ((late, first * 2), (early, first), (twin, first), (w, first - 1)):
        np.testing.assert_array_equal(session.run(variable), expected)
    if seed is not None:
        np.testing.assert_array_equal(target.session(g).run(late), first * 2)


def test_a_long_chain_of_copies():
    with wb.Graph() as g:
        v = wb.variable(0)
        for _ in range(1500):
            v = wb.variable(v + 1)
    assert wb.Session(g).run(v) == 1500


def test_what_would_depend_on_the_moment_is_refused():
    with wb.Graph() as g:
        foreign = wb.op("VariableV2", dtype="float64", shape=(2,), name="foreign")
        count = wb.variable(0, name="count")
        copy, zeros = wb.variable(foreign * 2), wb.variable(np.zeros_like(foreign))
        ticket = wb.variable(wb.op("AssignAdd", count, 1, name="add"))
        start = wb.identity(0.0)
        circle = wb.variable(start, name="circle")
        set_foreign = wb.assign(foreign, [1.0, 2.0])
    g.connect(circle, start)
    session = wb.Session(g)
    session.run(set_foreign)
    for variable, reason in ((copy, "'foreign', which has no"), (ticket, "'add' to"), (circle, "")):
        with pytest.raises(errors.FailedPreconditionError, match=f"initial value of .*{reason}"):
            session.run(variable)
    assert (session.run(zeros).tolist(), session.run(count)) == ([0, 0], 0)


def test_a_stream_goes_on_when_its_node_moves(where, other):
    with wb.Graph() as g:
        noise = wb.random_normal(4, seed=0)
    unmoved, session, draws = other.session(g), other.session(g), []
    expected = [unmoved.run(noise).tolist() for _ in range(4)]
    for device in ("cpu:0", other.device) * 2:
        g.place(noise, device)
        draws.append(session.run(noise).tolist())
    assert len({number for draw in draws for number in draw}) == 16
    if other.kind in ("second cpu", "emulated"):  # a real GPU has a generator of its own
        assert draws == expected
