"""No row or column of data is taken for names, and no names for data.

The tables are what pandas and NumPy really write, and random ones with one cell damaged.
"""

import itertools
import os
import random
import re

import numpy as np
import pandas as pd
import pytest

from workbench.errors import InvalidArgumentError
from workbench.formats.matrices import parse_matrix, read_upload

pytestmark = pytest.mark.filterwarnings("error")

DAMAGE = [
    *("", "sqrt(2)", "pi", "-pi/2", "x", "one", "#DIV/0!", "#N/A", "n/a", "NA", "?", "-", "---"),
    *("$1", "3 kg", "(3)", "1.2.3", "1O", "not available", "—1", "TRUE", "#", "=A1"),
]


def read(text):
    return read_upload(text.encode(), "m.csv").matrix


def read_or_none(reader, text):
    try:
        return reader(text)
    except InvalidArgumentError:
        return None


@pytest.mark.parametrize("reader", [read, parse_matrix])
@pytest.mark.parametrize("corner", ["sqrt(2)", "pi", "#DIV/0!", "n/a", "x", ""])
@pytest.mark.parametrize(
    "rest", [", 1\n1, 3", ",0.5,0.2\n0.5,1,0.3\n0.2,0.3,1", "\t2\t3\n2\t1\t0\n3\t0\t1"]
)
def test_a_symmetric_matrix_with_a_bad_corner_is_refused_by_that_cell(reader, corner, rest):
    problem = f"holds {re.escape(repr(corner))}" if corner else "is empty"
    with pytest.raises(InvalidArgumentError, match=f"1, column 1 {problem}"):
        reader(corner + rest)


def random_table(rng):
    """The cells, and the shape of the matrix among them."""
    rows = rng.randint(2, 5)
    columns = rng.choice([rows, rows, max(rows - 1, 2), rows + 1])
    values = rng.choice([[0, 1], range(-3, 10), [0.5, 0.25, -1.5, 2, 0, 1], [0.5, 0.25, 7.0]])
    cells = [[str(rng.choice(values)) for _ in range(columns)] for _ in range(rows)]
    if rows == columns and rng.random() < 0.5:
        cells = [[cells[min(i, j)][max(i, j)] for j in range(rows)] for i in range(rows)]
    header, labels = (rng.choice([None, None, "abcdef", "uvwxyz", "012345"]) for _ in range(2))
    if labels:
        cells = [[label, *row] for label, row in zip(labels, cells, strict=False)]
    if header:
        cells.insert(0, [rng.choice(["", "zone"])] * bool(labels) + list(header[:columns]))
    return cells, (rows, columns)


def is_labelled_as_pandas_does(cells):
    """Damage to the corner can make the very file that pandas writes for a smaller matrix."""
    edges = cells[0][1:], [row[0] for row in cells[1:]]
    kinds = [
        "words" if "".join(edge).isalpha() else "keys" if len(set(edge)) == len(edge) else None
        for edge in edges
    ]
    counting = [
        len(edge) > 1 and " ".join(edge) in "0 1 2 3 4 5 6" and edge[0] < "2" for edge in edges
    ]
    return all(counting) or set(kinds) == {"words", "keys"}


def test_one_damaged_cell_never_gives_a_smaller_matrix():
    rng, tried = random.Random(0), 0
    for _ in range(int(os.environ.get("WORKBENCH_SEEDS", 150))):
        cells, shape = random_table(rng)
        separator, reader = (
            rng.choice([",", ", ", ";", "\t", " "]),
            rng.choice([read, parse_matrix]),
        )
        whole = read_or_none(reader, "\n".join(map(separator.join, cells)))
        if whole is None or whole.shape != shape:
            continue  # its names are numbers that cannot be told from data
        for i, j in itertools.product(range(len(cells)), range(len(cells[0]))):
            damaged = [list(row) for row in cells]
            damaged[i][j] = rng.choice(DAMAGE)
            text = "\n".join(map(separator.join, damaged))
            tried += 1
            if (matrix := read_or_none(reader, text)) is None:
                continue
            if (i, j) == (0, 0) and is_labelled_as_pandas_does(damaged):
                continue
            is_name = i < len(cells) - shape[0] or j < len(cells[0]) - shape[1]
            assert is_name, text
            np.testing.assert_array_equal(matrix[-shape[0] :, -shape[1] :], whole, text)
    assert tried > 1000


NAMES = {
    "default": lambda n: range(n),
    "from one": lambda n: range(1, n + 1),
    "years": lambda n: range(2020, 2020 + n),
    "words": lambda n: ["sun", "light rain", "snow", "fog"][:n],
    "dates": lambda n: pd.date_range("2024-01-01", periods=n),
    "bins": lambda n: pd.interval_range(0, periods=n),
}


def frame(shape, dtype, index="default", columns="default", name=None):
    values = (np.random.default_rng(1).uniform(3, 90, shape).round(2)).astype(dtype)
    table = pd.DataFrame(values, NAMES[index](shape[0]), NAMES[columns](shape[1]))
    return table.rename_axis(name)


@pytest.mark.parametrize(("index", "columns"), list(itertools.product(NAMES, NAMES)))
def test_what_pandas_writes_loads(index, columns):
    for dtype, name, has_index, has_header, (sep, decimal) in itertools.product(
        [float, int], [None, "zone"], [True, False], [True, False], [",.", ";,", "\t."]
    ):
        table = frame((3, 3), dtype, index, columns, name)
        text = table.to_csv(index=has_index, header=has_header, sep=sep, decimal=decimal)
        lone_edge = has_index != has_header and (index if has_index else columns)
        if dtype is int and lone_edge == "from one":  # 1, 2, 3 beside whole numbers may be data
            with pytest.raises(InvalidArgumentError, match="ambiguous"):
                read(text)
        else:
            np.testing.assert_array_equal(read(text), table.to_numpy(), text)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 3), (4, 3), (3, 4), (4, 2)])
@pytest.mark.parametrize("names", ["default", "words"])
def test_a_frame_of_any_shape_is_right_or_refused(shape, names):
    for name, has_index, has_header in itertools.product([None, "zone"], *[[True, False]] * 2):
        table = frame(shape, float, names, names, name)
        text = table.to_csv(index=has_index, header=has_header)
        if (matrix := read_or_none(read, text)) is None:
            assert (names, has_index, shape) != ("default", has_header, (2, 2)), text
            assert names == "default" and shape[0] != shape[1], text
        else:
            np.testing.assert_array_equal(matrix, table.to_numpy(), text)


@pytest.mark.parametrize("names", ["default", "words"])
@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4)])
def test_a_frame_with_missing_numbers_is_refused(names, shape):
    cells = list(itertools.product(*map(range, shape)))
    whole_lines = [(0, slice(None)), (-1, slice(None)), (slice(None), 0), (slice(None), -1)]
    for where, marker in itertools.product(cells + whole_lines, ["", "NA"]):
        table = frame(shape, float, names, names)
        table.iloc[where] = np.nan
        layouts = [{}] if where in whole_lines else [{}, {"index": False, "header": False}]
        for layout in layouts:
            text = table.to_csv(na_rep=marker, **layout)
            assert read_or_none(read, text) is None, text


@pytest.mark.parametrize(("columns", "name"), [(range(3), None), ("xyz", None), ("xyz", "zone")])
def test_a_printed_frame(columns, name):
    for labels in (["a", "b", "c"], range(3)):
        table = (
            frame((3, 3), float).set_axis(list(columns), axis=1).set_axis(labels).rename_axis(name)
        )
        np.testing.assert_array_equal(read(str(table)), table.to_numpy(), str(table))


def test_a_filtered_frame_keeps_its_row_numbers_out_of_the_matrix():
    table = frame((2, 2), float).set_axis([7, 3]).set_axis(["a", "b"], axis=1)
    for text in (table.to_csv(), str(table)):
        np.testing.assert_array_equal(read(text), table.to_numpy())


@pytest.mark.parametrize("reader", [read, parse_matrix])
@pytest.mark.parametrize("show", [str, repr, lambda array: str(array.tolist())])
@pytest.mark.parametrize(
    "array",
    [
        np.array([[1 + 2j, 0.25 - 1j], [-10.5, 3j]]),
        np.array([[1 + 2j, 0.25 - 1.125j], [-10.5, 3j]], "complex64"),
        np.array([[0.25 + 1j, 1 + 10j], [1, 2]]),
        np.array([[1e-9 + 2j, 1.5e12], [1, -1j]]),
        np.array([[np.nan + 1j, 0.25], [complex(1, np.inf), 1]]),
        np.array([[0, 1, 2], [1.5, 0.25, 3.5], [4.5, 5, 6], [7, 8, 9]]),
        np.arange(40).reshape(1, 40) / 4,
        np.arange(400).reshape(20, 20) / 8 * (1 - 2j),
    ],
    ids=[
        "complex",
        "complex64",
        "all padded",
        "exponents",
        "not finite",
        "counting",
        "one row",
        "wrapped",
    ],
)
def test_what_numpy_prints(reader, show, array):
    np.testing.assert_array_equal(reader(show(array)), array)


@pytest.mark.parametrize("reader", [read, parse_matrix])
@pytest.mark.parametrize("show", [str, repr, lambda array: str(pd.DataFrame(array))])
def test_a_print_with_dots_for_the_middle_is_refused(reader, show):
    with pytest.raises(InvalidArgumentError, match="numbers were left out to print it"):
        reader(show(np.eye(100)))


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("1,2\n3,4\n", ""),
        ("a,b\n1,2\n3,4\n", "Left out line 1 (the header: a, b)."),
        (
            "Rates\n,0,1\n0,1,2\n1,3,4\nSource: us\n",
            "Left out line 1 (Rates), line 2 (the header: 0, 1), column 1 (the labels: 0, 1) and "
            "line 5 (Source: us).",
        ),
        (",,\n,1,2\n,3,4\n", "Left out line 1 (empty cells) and column 1 (empty cells)."),
        ("0,1,2\n5,6,7\n9,8,7\n", "Line 1 (0, 1, 2) was read as data, not as names."),
        ("0.0,1.0,2.0\n0.5,6,7\n", "Line 1 (0, 1, 2) was read as data, not as names."),
        ("\x1b[2Ja,b\n1,2\n3,4\n", r"Left out line 1 (the header: \x1b[2Ja, b)."),
    ],
)
def test_the_note_says_what_was_left_out(text, note):
    assert read_upload(text.encode(), "m.csv").note == note


def test_pandas_header_is_left_out_of_pasted_text_too():
    matrix = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 10]])
    np.testing.assert_array_equal(parse_matrix(pd.DataFrame(matrix).to_csv(index=False)), matrix)
