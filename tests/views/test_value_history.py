import json

import numpy as np
import pytest

from workbench.views.values import ValueHistory


def described(*values):
    history = ValueHistory()
    for step, value in enumerate(values):
        history.record(step, {"y:1": value})
    (value,) = json.loads(json.dumps(history.document(), allow_nan=False))["values"]
    return value


def lines(value):
    return {line["name"]: line["points"] for line in value["series"]}


def test_a_small_array_has_a_line_for_each_element():
    value = described(np.array([[1.0], [2.0]]), np.array([[3.0], [4.5]]))
    assert (value["node"], value["type"]) == ("y", "float64 2×1")
    assert value["cells"] == [["3"], ["4.5"]]
    assert lines(value) == {"[0, 0]": [1, 3], "[1, 0]": [2, 4.5]}


def test_a_large_array_shows_its_corner_and_range():
    value = described(np.arange(1000).reshape(10, 10, 10))
    assert value["clipped"]
    assert value["cells"][1] == ["10", "11", "12", "13"]
    assert lines(value) == {"max": [999], "mean": [499.5], "min": [0]}


@pytest.mark.parametrize(
    ("value", "cells", "expected"),
    [
        (np.float32("nan"), [["nan"]], {"[]": [None]}),
        (np.array([-np.inf]), [["-inf"]], {"[0]": [None]}),
        (np.complex64(3 + 4j), [["3+4j"]], {"|[]|": [5]}),
        (np.True_, [["True"]], {"[]": [1]}),
        (np.zeros((0, 3)), [], {}),
    ],
)
def test_awkward_values(value, cells, expected):
    shown = described(value)
    assert (shown["cells"], lines(shown)) == (cells, expected)


def test_a_change_of_shape_starts_the_lines_again():
    assert described(np.ones(2), np.ones(2), np.ones(3))["steps"] == [2]


def test_many_fetches_all_have_values_but_only_the_first_have_plots():
    history = ValueHistory()
    history.record(0, {f"y{index}": index for index in range(20)})
    values = history.document()["values"]
    assert [value["cells"] for value in values] == [[[str(index)]] for index in range(20)]
    assert [bool(value["steps"]) for value in values] == [True] * 12 + [False] * 8


def test_only_the_latest_steps_are_kept():
    assert described(*np.ones((1500, 2)))["steps"] == list(range(500, 1500))
    assert described(*range(10_500))["steps"] == list(range(500, 10_500))


def test_the_cells_of_earlier_steps_are_kept_while_the_shape_lasts():
    assert described(np.ones(3), np.eye(2), np.full((2, 2), np.nan))["frames"] == [
        "1 0\n0 1",
        "nan nan\nnan nan",
    ]
    frames = described(*(np.full((9, 9), step) for step in range(250)))["frames"]
    assert [int(frame.split()[0]) for frame in frames] == list(range(50, 250))
