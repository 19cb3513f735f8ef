"""A finite number never becomes infinite on its way into a graph or a session."""

import numpy as np
import pytest

import workbench as wb
from workbench import errors

TOO_LARGE = [
    ("float32", 1e300, r"1e\+300"),
    ("float32", [1.0, np.inf, np.nan, -1e39], r"-1e\+39"),
    ("float32", np.append(np.ones(20_000), 1e39)[::-1], r"1e\+39"),
    ("float16", 65520.0, "65520"),
    ("float16", np.float32([7e4]), "70000"),
    ("float16", [1, 70_000], "70000"),
    ("float16", np.uint16([65535]), "65535"),
    ("float16", np.iinfo("int64").min, "-9223372036854775808"),
    ("complex64", 1e300, r"1e\+300"),
    ("complex64", [complex(np.inf, 1e300)], r"1e\+300"),
]


@pytest.mark.parametrize(("dtype", "value", "shown"), TOO_LARGE)
def test_a_feed_is_refused(where, target, dtype, value, shown):
    with target.graph() as g:
        y = wb.identity(wb.placeholder(dtype, np.shape(value), name="x"))
    session = target.session(g)
    session.run(y, {"x": np.zeros(np.shape(value), dtype)})
    with pytest.raises(errors.InvalidArgumentError, match=f"'x' holds {shown}.*{dtype} only"):
        session.run(y, {"x": value})


@pytest.mark.parametrize(("dtype", "value", "shown"), TOO_LARGE)
def test_a_constant_a_write_and_a_saved_value_are_refused(dtype, value, shown, tmp_path):
    np.savez(path := tmp_path / "values.npz", v=value)
    with wb.Graph() as g:
        v = wb.variable(np.zeros(np.shape(value), dtype), name="v")
        for attempt in (
            lambda: wb.constant(value, dtype),
            lambda: wb.assign(v, value),
            lambda: wb.op("AssignAdd", v, np.asarray(value).tolist()),
            lambda: wb.Session(g).restore_variables(path),
        ):
            with pytest.raises(errors.InvalidArgumentError, match=f"holds {shown}"):
                attempt()


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_infinities_and_numbers_that_only_round_are_taken(dtype):
    largest = float(np.finfo(dtype).max)
    with wb.Graph() as g:
        x = wb.placeholder(dtype)
    fed = [np.inf, -np.inf, np.nan, largest * (1 + 1e-9), 1e-300]
    np.testing.assert_array_equal(
        wb.Session(g).run(x, {x: fed}), [np.inf, -np.inf, np.nan, largest, 0]
    )
