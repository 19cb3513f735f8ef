"""Derivatives at zeros and ties, where the function is smooth and a formula might not be.

Each order is checked against central differences of the order below, which are taken beside the
special point and so do not share a fault that is only there.
"""

import numpy as np
import pytest

import workbench as wb
from tests.support.finite_differences import check_gradients

ZEROS = [[0, 0, 3, 2], [2, 0, 0, 0], [0, 0, 0, 0]]
AROUND_ZERO = [-2, 0, 1]


def cumprod(**attrs):
    return lambda x: wb.op("Cumprod", x, -1, **attrs)


def tail(z):
    return np.log1p(np.exp(-abs(z)))


def log_sum_exp(x):
    return x.max() + np.log(np.exp(x - x.max()).sum())


def huber(e):
    near = np.minimum(abs(e), 1.5)
    return near**2 / 2 + 1.5 * (abs(e) - near)


def written_over(x):
    roots = np.sqrt(x)
    roots[:2] = 0
    return roots


CASES = {
    "logaddexp": (np.logaddexp, [0, 1, -3], [0, 1, 800]),
    "logaddexp of -inf": (lambda z: np.logaddexp(z, -np.inf), AROUND_ZERO),
    "prod": (lambda x: x.prod(1), ZEROS),
    "prod of two axes": (lambda x: x.prod(), [[0, 2], [0, 3]]),
    "prod, keepdims": (lambda x: x.prod((0, -1), keepdims=True), [[[0, 0]], [[0, 3]]]),
    "cumprod": (cumprod(), ZEROS),
    "cumprod, exclusive": (cumprod(exclusive=True), [0, 2, 0, 0, 3]),
    "cumprod, reverse": (cumprod(exclusive=True, reverse=True), [0, 2, 0]),
    "cumprod of one": (np.cumprod, [0]),
    "power, exponent 0": (np.power, [2, 0.5, 1], [0, 1, 2]),
    "power, base 0": (lambda x: x ** np.arange(5.0), [0] * 5),
    "cube": (lambda x: x**3, AROUND_ZERO),
    "hypot": (np.hypot, [0, 2, 1, -1], [-3, 0, 1, 1]),
    "arctan2": (np.arctan2, [0, 1], [2, 0]),
    "norm": (np.linalg.norm, AROUND_ZERO),
    "4-norm": (lambda x: np.linalg.norm(x, 4), AROUND_ZERO),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0]),
    "squared std": (lambda x: np.exp(-(x.std(ddof=1) ** 2)), [1, 1, 1]),
    "squared abs": (lambda x: abs(x) ** 2, AROUND_ZERO),
    "cos of abs": (lambda x: np.cos(abs(x)), AROUND_ZERO),
    "huber": (huber, AROUND_ZERO),
    "Softplus": (lambda z: wb.op("Softplus", z), AROUND_ZERO),
    "softplus by maximum": (lambda z: np.maximum(z, 0) + tail(z), AROUND_ZERO),
    "softplus, swapped": (lambda z: np.maximum(0, 2 * z) + tail(2 * z), AROUND_ZERO),
    "softplus by relu": (lambda z: tail(z) + wb.relu(z), AROUND_ZERO),
    "softplus by where": (lambda z: np.where(z > 0, z, 0) + tail(z), AROUND_ZERO),
    "log sigmoid": (lambda z: -np.clip(-z, 0, None) - tail(z), AROUND_ZERO),
    "logaddexp by hand": (lambda a, b: np.maximum(b, a) + tail(a - b), [0, 1], [0, 1]),
    "sigmoid by hand": (
        lambda z: np.where(z >= 0, 1, np.exp(-abs(z))) / (1 + np.exp(-abs(z))),
        AROUND_ZERO,
    ),
    "both halves": (lambda z: np.maximum(z, 0) + np.minimum(z, 0), AROUND_ZERO),
    "both relus": (lambda z: wb.relu(z) - wb.relu(-z), AROUND_ZERO),
    "larger and smaller": (lambda a, b: np.maximum(a, b) * np.minimum(a, b), [1], [1]),
    "log sum exp": (log_sum_exp, [1, 1, 0]),
    "sorted": (lambda x: np.exp(np.sort(x)).sum(), [1, 0, 1]),
    "cross_entropy": (lambda x: wb.cross_entropy(x, [0, 1, 1]), ZEROS),
    "labels that do not add up to 1": (
        lambda x, labels: wb.op("SoftmaxCrossEntropyWithLogits", x, labels)[0],
        *[[[0, 0], [1, 2]], [[0, 0], [1, 1]]],
    ),
    "where, NaN root": (lambda x: np.where(x > 0.5, np.sqrt(x) * x, x), AROUND_ZERO),
    "where, overflow": (lambda x: np.where(x > 20, x, np.log1p(np.exp(x))), [0, 800]),
    "where, missing data": (
        lambda w: np.where([True, False], (w * np.array([2, np.nan]) - 1) ** 2, 0),
        0.3,
    ),
    "where, by rows": (
        lambda x: np.where([True, False], np.log(x).sum(1), 0),
        [[1, 2], [0, -1]],
    ),
    "xlogy": (lambda y: np.where([False, True], np.array([0, 2]) * np.log(y), 0), [0, 3]),
    "mask": (lambda x: np.sqrt(x)[x > 0.5], AROUND_ZERO),
    "slice": (lambda x: np.log(x).reshape(3, 1)[2:], AROUND_ZERO),
    "two slices": (lambda x: (roots := np.sqrt(x))[0] * roots[2], [4, -1, 1]),
    "written over": (written_over, AROUND_ZERO),
    "floor under a logarithm": (lambda x: np.maximum(np.log(x * x), -9), AROUND_ZERO),
    "triangle": (lambda x: np.triu(1 / x), [[1, 2], [0, 3]]),
}


def derivative(function, order, rng):
    """The function that gives a random sum of `function`'s derivatives of that order."""

    def build(*xs):
        y = np.sin(function(*xs) + 0.4)  # so that the gradient that comes back varies too
        for _ in range(order):
            y = sum(np.sum(np.sin(dx / 4 + rng.random())) for dx in wb.gradients(y, xs))
        return y

    return build


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("case", CASES)
def test_special_points(rng, case, order):
    function, *arrays = CASES[case]
    check_gradients(derivative(function, order - 1, rng), arrays, rng)


@pytest.mark.parametrize("case", ["prod", "hypot", "mask", "where, missing data", "where, by rows"])
def test_second_derivatives_with_unknown_sizes(rng, case):
    function, *arrays = CASES[case]
    if case == "prod":
        function, arrays = np.prod, [[0, 0, 3]]
    check_gradients(derivative(function, 1, rng), arrays, rng, known_shapes=False)


def slopes(function, value, dtype="float64", shape=None):
    with wb.Graph() as g:
        x = wb.placeholder(dtype, shape or np.shape(value))
        return wb.Session(g).run(wb.gradients(function(x), [x])[0], {x: value})


def test_products_that_underflow_or_hold_an_infinity():
    assert slopes(np.prod, [1e-200, 1e-200]).tolist() == [1e-200, 1e-200]
    assert slopes(np.prod, [np.inf, 2]).tolist() == [2, np.inf]
    assert slopes(lambda x: x.cumprod()[1], [1e-200, 1e-200]).tolist() == [1e-200, 1e-200]


def test_a_kink_alone_takes_tensorflows_slope():
    functions = [abs, wb.relu, lambda x: np.maximum(x, 0), lambda x: np.clip(x, -1, 0)]
    assert [slopes(function, 0.0) for function in functions] == [0, 0, 1, 1]


def test_a_nan_that_is_used_stays():
    assert np.isnan(slopes(lambda x: np.where(x < 0, np.sqrt(x), 0), -1.0))
    assert np.isnan(slopes(lambda x: (roots := np.sqrt(x))[0] + roots.sum(), [1.0, -1.0])[1])


@pytest.mark.parametrize("function", [np.mean, np.max])
def test_counts_beyond_float16(function):
    found = slopes(lambda x: function(x) * 1000, np.ones(100_000), "float16", (None,))
    np.testing.assert_allclose(found, 0.01, rtol=0.01)
