"""Gradients and optimisers beside writes to variables, and the zeros that would hide a mistake."""

import numpy as np
import pytest

import workbench as wb
from workbench import errors


def resource(name, value):
    """A resource variable as a file has one, and the node that sets it."""
    handle = wb.op("VarHandleOp", name=name, dtype="float64", shape=(), shared_name=name)
    return handle, wb.op("AssignVariableOp", handle, np.float64(value))


def read(handle):
    return wb.op("ReadVariableOp", handle, dtype="float64")


@pytest.mark.parametrize("options", [{}, {"jit": True}, {"optimize": False}])
def test_derivatives_use_the_value_that_was_read_before_a_write(options):
    with wb.Graph() as g:
        v, x = wb.variable(2.0), wb.placeholder("float64", ())
        y = v * x
        with wb.control_dependencies([wb.assign(v, 5.0)]):
            z = y * y * y
        dx, dv = wb.gradients(z, [x, v])
        second = wb.gradients(dx, [x, v])
    found = wb.Session(g, **options).run([z, dx, dv, *second], {x: 1.0})
    assert found == [8, 24, 12, 48, 36]


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_against_the_values_that_they_read(seed):
    """The oracle is the same program with a constant for each read, and no variables."""
    rng, ops = np.random.default_rng(seed), [np.multiply, np.add, lambda a, b: np.sin(a * b)]
    with wb.Graph() as g:
        x, variables = wb.placeholder("float64", ()), [wb.variable(0.5), wb.variable(-0.75)]
        y, writes, steps, reads = x, [], [], []
        for _ in range(6):
            v, op = variables[rng.integers(2)], ops[rng.integers(3)]
            with wb.control_dependencies([w for w in writes if rng.random() < 0.3]):
                writes.append(wb.op(rng.choice(["Assign", "AssignAdd"]), v, rng.random()))
            with wb.control_dependencies([w for w in writes if rng.random() < 0.3]):
                reads.append(v + 0 * y)  # it comes after exactly what the next node does
                y = op(y, v)
            steps.append(op)
        with wb.control_dependencies([w for w in writes if rng.random() < 0.5]):
            (first,) = wb.gradients(y, [x])
            (second,) = wb.gradients(first, [x])
    targets = [w for w in writes if rng.random() < 0.5]
    found, values = wb.Session(g).run([[y, first, second], reads], {x: 0.3}, targets=targets)
    with wb.Graph() as plain:
        y = x = wb.constant(0.3)
        for op, value in zip(steps, values, strict=True):
            y = op(y, value)
        (first,) = wb.gradients(y, [x])
        expected = wb.Session(plain).run([y, first, *wb.gradients(first, [x])])
    np.testing.assert_allclose(found, expected)


def test_minimize_under_updates_steps_from_what_the_loss_read():
    with wb.Graph() as g:
        w, average, count = wb.variable(3.0), wb.variable(1.0), wb.variable(0)
        loss = w * w * average
        updates = [
            wb.assign(average, 0.5 * average + 0.5 * w),
            wb.op("AssignAdd", count, 1),
            wb.assign(w, np.clip(w, -2, 2)),
        ]
        with wb.control_dependencies(updates):
            step = wb.SGD(0.1).minimize(loss, [w])
    session = wb.Session(g)
    session.run(step)
    assert session.run([w, average, count]) == pytest.approx([2 - 0.1 * 6, 2, 1])


def test_minimize_of_a_loss_that_follows_updates_runs_them_and_steps_from_their_values():
    with wb.Graph() as g:
        w, count = wb.variable(3.0), wb.variable(0)
        with wb.control_dependencies([wb.assign(w, np.clip(w, -2, 2))]):
            loss = w * w
        with wb.control_dependencies([wb.op("AssignAdd", count, 1)]):
            loss = wb.identity(loss)
        step = wb.SGD(0.1).minimize(loss)
    session = wb.Session(g)
    session.run(step)
    assert session.run([w, count]) == pytest.approx([2 - 0.1 * 4, 1])


@pytest.mark.parametrize("reads_the_new_value", [False, True])
@pytest.mark.parametrize("trains_both", [False, True])
def test_two_optimisers_in_one_step(reads_the_new_value, trains_both):
    with wb.Graph() as g:
        a, b = wb.variable(2.0), wb.variable(3.0)
        early = a * a * b
        with wb.control_dependencies([wb.SGD(0.1).minimize(a * b, [a])]):
            loss = a * a * b if reads_the_new_value else early
            step = wb.SGD(0.1).minimize(loss, None if trains_both else [b])
    session, seen = wb.Session(g), 1.7 if reads_the_new_value else 2
    session.run(step)
    expected = [1.7 - 0.1 * 2 * seen * 3 * trains_both, 3 - 0.1 * seen**2]
    assert session.run([a, b]) == pytest.approx(expected)


def test_a_fed_variable_beside_a_write():
    with wb.Graph() as g:
        v, count, x = wb.variable(2.0), wb.variable(0), wb.placeholder("float64", ())
        y = v * v * x
        with wb.control_dependencies([wb.op("AssignAdd", count, 1)]):
            found = wb.gradients(y, [x, v])
    assert wb.Session(g).run(found, {v: 3, x: 5}) == [9, 30]


def test_resource_variables_have_gradients_and_are_trained(tmp_path):
    with wb.Graph() as saved:
        (w, set_w), (_, set_spare) = resource("w", 3), resource("spare", 1)
        twin = wb.op("VarHandleOp", name="twin", dtype="float64", shape=(), shared_name="w")
        wb.identity(read(w) * read(twin), name="loss")
        wb.identity(read(w), name="unused")
    saved.save(tmp_path / "g.pb")
    g = wb.load_graph(tmp_path / "g.pb")
    w, loss = g.tensor("w"), g.tensor("loss")
    with g, wb.control_dependencies([wb.op("AssignAddVariableOp", w, np.float64(10))]):
        found = wb.gradients(loss, [w, g.tensor("twin"), g.tensor("spare")])
        step = wb.Adam(0.5).minimize(loss)
    session = wb.Session(g)
    session.run([set_w.name, set_spare.name])
    assert session.run(found, targets=step) == [6, 6, 0]
    assert session.run("unused") == pytest.approx(12.5)
    with pytest.raises(errors.InvalidArgumentError, match="gradient for 'w'"):
        wb.gradients(loss, [g.tensor("unused")])


def _stored(x, v, _):
    return wb.assign(v, 2 * x)


def _stored_by_way_of_another(x, v, other):
    with wb.control_dependencies([wb.assign(other, 2 * x)]):
        return wb.assign(v, other + 1)


def _stored_and_added_to(x, v, _):
    return wb.op("AssignAdd", wb.assign(v, 2 * x), 1.0)


def _trained_at_that_rate(x, v, _):
    return wb.SGD(x).minimize(v * v)


@pytest.mark.parametrize(
    "store", [_stored, _stored_by_way_of_another, _stored_and_added_to, _trained_at_that_rate]
)
def test_a_gradient_through_a_write_is_refused(store):
    with wb.Graph() as g:
        x, v, other = wb.variable(1.0), wb.variable(1.0, name="v"), wb.variable(1.0)
        with wb.control_dependencies([store(x, v, other)]):
            y, stopped = v * v, wb.op("StopGradient", v) * x
        size = len(g)
        for xs in ([x], [x, v], [v, other, x]):
            with pytest.raises(errors.UnimplementedError, match="reads 'v' after"):
                wb.gradients(y, xs)
        assert len(g) == size
        (dx,) = wb.gradients(stopped, [x])
    value, slope = wb.Session(g).run([stopped, dx])
    assert slope == value


def test_minimize_refuses_a_variable_that_is_reached_through_a_write():
    with wb.Graph():
        a, b = wb.variable(1.0), wb.variable(1.0, name="b")
        with wb.control_dependencies([wb.assign(b, 2 * a)]):
            loss = b * b
        with pytest.raises(errors.UnimplementedError, match="reads 'b' after"):
            wb.SGD().minimize(loss)


def test_the_gradient_for_a_write_covers_the_reads_that_see_it():
    with wb.Graph() as g:
        v = wb.variable(1.0)
        written = wb.assign(v, 5.0)
        with wb.control_dependencies([written]):
            y = v * v + written
    assert wb.Session(g).run(wb.gradients(y, [written])) == [11]


def test_a_variable_that_is_read_on_both_sides_of_a_write():
    with wb.Graph() as g:
        v = wb.variable(2.0)
        square = v * v
        with wb.control_dependencies([wb.op("AssignAdd", v, 1.0)]):
            shifted = square * v
        (dv,) = wb.gradients(shifted, [v])
        with wb.control_dependencies([wb.assign(v, 5.0)]):
            replaced = square * v
        with pytest.raises(errors.UnimplementedError, match="both before and after"):
            wb.gradients(replaced, [v])
    assert wb.Session(g).run(dv) == 3 * 2**2 + 2 * 2  # of v² (v + 1)


VIEWS = [
    lambda x: x[0],
    lambda x: x[[1, 0]],
    lambda x: x.T,
    lambda x: x.reshape(-1)[1:],
    lambda x: x.astype("float32"),
    np.tanh,
]


@pytest.mark.parametrize("has_a_reader", [False, True])
@pytest.mark.parametrize("make", VIEWS)
def test_a_tensor_made_afresh_is_refused(make, has_a_reader):
    with wb.Graph():
        x = wb.placeholder("float64", (2, 2), name="x")
        losses = [make(x).sum(), np.tanh(x).sum()]
        fresh = make(x)
        if has_a_reader:
            fresh.max()
        for y in losses:
            with pytest.raises(errors.InvalidArgumentError, match="both come from 'x'"):
                wb.gradients(y, [fresh])


def test_a_tensor_that_was_written_to_since_and_swapped_arguments_are_refused():
    with wb.Graph():
        h = wb.constant([1.0, 2.0]) * 2
        y = (h * h).sum()
        with pytest.raises(errors.InvalidArgumentError, match="was not built from"):
            wb.gradients(h, [y])
        h[0] = 0
        with pytest.raises(errors.InvalidArgumentError, match="was not built from"):
            wb.gradients(y, [h])


def test_zeros_where_they_are_the_answer():
    with wb.Graph() as g:
        x, unrelated, w = wb.constant([2.0, 3.0]), wb.placeholder("float64", ()), wb.variable(1.0)
        a, b = x
        other_head = np.exp(x)
        other_head.sum()
        (da,) = wb.gradients(a * b, [a])
        zeros = wb.gradients(da, [a, unrelated, w, unrelated * w, other_head])
        zeros += wb.gradients(np.floor(a) + x.argmax(), [a, x])
    assert not np.hstack(wb.Session(g).run(zeros, {unrelated: 1})).any()


def test_results_are_handles_of_their_own():
    with wb.Graph() as g:
        a, b = wb.constant([1.0, 2.0]), wb.constant([3.0, 4.0])
        da, db = wb.gradients(a + b, [a, b])
        da[0] = 7
    assert wb.Session(g).run(db).tolist() == [1, 1]


@pytest.mark.parametrize(
    "use", [lambda n: n, lambda n: (n * 2 + 1).sum(), lambda n: np.stack([n, n])[0] / 2]
)
def test_minimize_refuses_an_integer_parameter(use):
    with wb.Graph() as g:
        w, bias = wb.variable(1.0), wb.variable(0, name="bias")
        wb.assign(bias, 0)
        loss = (w + use(bias) - 3) ** 2
        size = len(g)
        with pytest.raises(errors.InvalidArgumentError, match="'bias', which holds integers"):
            wb.SGD().minimize(loss)
        assert len(g) == size
        step = wb.SGD(0.5).minimize(loss, [w])
    session = wb.Session(g)
    session.run(step)
    assert session.run(loss) == 0


def test_minimize_leaves_counters_indices_labels_and_masks_alone():
    with wb.Graph() as g:
        w = wb.variable([[0.0, 0.0], [0.0, 0.0]])
        count, turn, row, labels = map(wb.variable, (1, 1, 1, [0, 1]))
        wb.op("AssignAdd", count, 1), wb.assign(turn, turn + 1)
        loss = w[row].sum() * count * turn + 0 * wb.cross_entropy(w, labels).sum() * (row > 0)
        step = wb.SGD(1.0).minimize(loss * wb.variable(True))
    session = wb.Session(g)
    session.run(step)
    assert session.run(w).tolist() == [[0, 0], [-1, -1]]


def test_minimize_refuses_a_complex_parameter():
    with wb.Graph(), pytest.raises(errors.InvalidArgumentError, match="complex128"):
        wb.SGD().minimize(abs(wb.variable(1j)) * wb.variable(1.0))


def test_minimize_steps_once_for_a_variable_that_is_listed_twice_or_alone():
    with wb.Graph() as g:
        w = wb.variable([1.0, 2.0])
        steps = [wb.SGD(1.0).minimize(w.sum(), variables) for variables in ([w, w], w)]
    session = wb.Session(g)
    session.run(steps)
    assert session.run(w).tolist() == [-1, 0]
