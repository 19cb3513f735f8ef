"""Seeded random graphs: mixed dtypes, broadcasting, awkward inputs, state and placement.

Values that rounding may change are marked inexact, and only go into ops that are well conditioned.
So any larger difference between two runs is a fault, and never a comparison tipping over.
"""

import operator
from typing import NamedTuple

import numpy as np

import workbench as wb
from workbench.errors import InvalidArgumentError

DTYPES = ["float32"] * 4 + [
    "float64",
    "float64",
    "int32",
    "int64",
    "int8",
    "uint8",
    "uint64",
    "bool",
]
DTYPES += ["float16"]
SPECIAL = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan]

EXACT_UNARY = [
    *(np.negative, np.absolute, np.sign, np.square, np.sqrt, np.floor, np.ceil, np.rint),
    *(np.isnan, np.isinf, np.isfinite, np.logical_not, np.invert, np.zeros_like, wb.identity),
    *(lambda x: x + x, lambda x: x * 1, lambda x: x - 0, lambda x: x + 0, lambda x: 1 / x),
    lambda x: np.negative(-x),
    lambda x: wb.op("Relu", x),
]
EXACT_BINARY = [
    *(np.add, np.subtract, np.multiply) * 3,
    *(np.divide, np.less, np.equal, np.greater_equal, np.logical_and, np.bitwise_xor),
    *(np.floor_divide, np.remainder),
    lambda x, y: np.maximum(x, y) + 0,  # which zero wins a tie is the CPU's choice
    lambda x, y: np.minimum(x, y) + 0,
    lambda x, y: np.where(x > y, x, y),
    lambda x, y: wb.op("Div", x, y),
]
INEXACT_UNARY = [np.exp, np.log, np.tanh, np.sin, np.cos, np.log1p, np.expm1, np.arctan]
INEXACT_UNARY += [lambda x: wb.op("Sigmoid", x), lambda x: wb.op("Erf", x), lambda x: x**3]
MOVES = [
    np.transpose,
    np.ravel,
    lambda x: x[::-1],
    lambda x: x[..., ::2],
    lambda x: x[1:] if x.shape[0] > 2 else x[-1],
    lambda x: x[..., None],
    lambda x: x.T.T,
    lambda x: np.broadcast_to(x, (2, *x.shape)),
    lambda x: np.concatenate([x, x]),
]


class RandomGraph(NamedTuple):
    graph: wb.Graph
    fetches: list
    feeds: dict
    exact: list


def random_array(rng, dtype, shape):
    values = rng.integers(-8, 9, shape) / rng.choice([1, 4])
    if np.dtype(dtype).kind != "f":
        values = np.where(values == 0, rng.choice([0, 3, 3]), values).astype("int64")
    elif rng.random() < 0.3:
        values = np.where(rng.random(shape) < 0.1, rng.choice(SPECIAL, shape), values)
    array = np.asarray(values).astype(dtype)
    return array[::-1].T.copy().T[::-1] if array.ndim and rng.random() < 0.3 else array


def random_graph(seed, devices=(None,), sizes=(1, 2, 3, 5, 8, 17, 40)):
    rng = np.random.default_rng(seed)

    def pick(items):
        return items[rng.integers(len(items))]

    def recent(items):
        return items[-min(rng.geometric(0.4), len(items))]

    dims = [int(pick(sizes)) if rng.random() > 0.02 else 0 for _ in range(rng.integers(1, 4))]
    feeds, exact, inexact = {}, [], []

    def source():
        shape = [1 if rng.random() < 0.2 else n for n in dims[rng.choice([0, 0, 0, 1, 3]) :]]
        value, kind = random_array(rng, pick(DTYPES), shape), rng.random()
        if kind < 0.3:
            return (wb.constant if kind < 0.2 else wb.variable)(value)
        tensor = wb.placeholder(value.dtype, shape if kind < 0.8 else [None] * len(shape))
        feeds[tensor] = value
        return tensor

    def reduction(x, function):
        axes = tuple(axis for axis in range(x.ndim) if rng.random() < 0.5)
        return function(x, axis=axes, keepdims=bool(rng.random() < 0.6))

    def on_any_device(x):
        with wb.device(pick(devices)):
            return x * x

    def bounded(x):
        return abs(np.tanh(x.astype(pick(["float32", "float64"]))))

    moves = [
        (8, exact, lambda: pick(EXACT_BINARY)(recent(exact), pick(exact))),
        (4, exact, lambda: pick(EXACT_UNARY)(recent(exact))),
        (2, exact, lambda: pick(MOVES)(recent(exact))),
        (1, exact, lambda: recent(exact).astype(pick(DTYPES))),
        (1, exact, lambda: reduction(recent(exact), pick([np.max, np.min, np.any, np.all])) + 0),
        (1, exact, lambda: reduction(recent(exact) > 0, pick([np.sum, np.prod]))),
        (1, exact, lambda: (recent(exact) > 0).astype("int32") @ (pick(exact).T < 1)),
        (1, exact, source),
        (2, exact, lambda: pick(wb.all_reduce([x := recent(exact), on_any_device(x)]))),
        (2, inexact, lambda: pick(INEXACT_UNARY)(recent(exact).astype("float32"))),
        (2, inexact, lambda: reduction(bounded(recent(exact)), pick([np.sum, np.mean]))),
        (1, inexact, lambda: bounded(recent(exact)) @ bounded(pick(exact)).T),
        (2, inexact, lambda: abs(recent(inexact)) + bounded(pick(exact))),
    ]
    weights = np.array([weight for weight, _, _ in moves])
    device = pick(devices)
    with wb.Graph() as g, np.errstate(all="ignore"):
        exact += [source() for _ in range(3)]
        for _ in range(rng.integers(8, 40)):
            _, pool, make = moves[rng.choice(len(moves), p=weights / weights.sum())]
            device = pick(devices) if rng.random() < 0.15 else device
            try:
                with wb.device(device):
                    made = make()
            except (InvalidArgumentError, IndexError, TypeError):
                continue  # the shapes or dtypes do not fit
            if made.shape is not None and len(made.shape) < 5 and (made.size or 0) < 2**20:
                pool.append(made)
    fetches = [exact[-1], *(pick(exact) for _ in range(3)), *inexact[-3:]]
    is_exact = [any(map(operator.is_, exact, [tensor] * len(exact))) for tensor in fetches]
    return RandomGraph(g, fetches, feeds, is_exact)


def outcome(case, **options):
    """The fetched values, or the class of the error."""
    with wb.Session(case.graph, **options) as session:
        try:
            return session.run(case.fetches, case.feeds)
        except InvalidArgumentError as error:
            return type(error)


def assert_agree(case, actual, expected):
    if not isinstance(expected, list):
        assert actual is expected
        return
    for tensor, exact, got, wanted in zip(case.fetches, case.exact, actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), tensor
        if exact:
            np.testing.assert_array_equal(got, wanted, tensor.name)
        else:
            np.testing.assert_allclose(got, wanted, 2e-5, 1e-37, err_msg=tensor.name)
