import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.examples.mlp import mlp_training


def losses(training, session, steps=40):
    return [session.run(training.loss, targets=training.step) for _ in range(steps)]


@pytest.mark.parametrize("options", [{}, {"jit": True, "scoped_allocator": True}])
def test_two_devices_learn_what_one_does(options, other):
    alone, shared = mlp_training(), mlp_training(("cpu:0", other.device))
    expected = losses(alone, wb.Session(alone.graph))
    session = other.session(shared.graph, **options)
    np.testing.assert_allclose(losses(shared, session), expected, rtol=1e-3)
    assert expected[-1] < expected[0] / 2
    assert np.array_equal(*session.run(["replica0/layer1/w", "replica1/layer1/w"]))


def test_adam_follows_its_definition():
    with wb.Graph() as g:
        x = wb.variable([1.0, -2.0])
        step = wb.Adam(0.1).minimize(np.sum(x**4))
    session, value, mean, square = wb.Session(g), np.array([1.0, -2.0]), 0, 0
    for t in range(1, 6):
        mean, square = 0.9 * mean + 0.4 * value**3, 0.999 * square + 0.016 * value**6
        value -= 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        session.run(step)
        np.testing.assert_allclose(session.run(x), value)


def test_there_must_be_something_to_train():
    with wb.Graph(), pytest.raises(errors.InvalidArgumentError, match=r"wb\.variable"):
        wb.SGD().minimize(wb.constant(1.0))
