"""Tables as spreadsheets, pandas, R and people write them, and matrices typed into a box."""

import csv
import io
import os
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from workbench.errors import InvalidArgumentError, ResourceExhaustedError, WorkbenchError
from workbench.formats.matrices import load_matrix, parse_matrix

EXPECTED = [[1.5, 2], [-3, 0.25]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="matrix.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_matrix(path)

    return read


SAME_MATRIX = {
    "plain": "1.5,2\n-3,0.25\n",
    "no last newline": "1.5,2\n-3,0.25",
    "windows": "\ufeff1.5,2\r\n-3,0.25\r\n",
    "old mac": "1.5,2\r-3,0.25\r",
    "tabs": "1.5\t2\n-3\t0.25\n",
    "spaces": "  1.5   2\n -3     0.25\n",
    "bars": "1.5|2\n-3|0.25\n",
    "comma and space": "1.5, 2\n-3, 0.25\n",
    "comma and tab": "1.5,\t2\n-3,\t0.25\n",
    "quoted": '"1.5","2"\n"-3","0.25"\n',
    "semicolons": "1.5;2\n-3;0.25\n",
    "decimal commas": "1,5;2\n-3;0,25\n",
    "decimal commas and tabs": "1,5\t2\n-3\t0,25\n",
    "decimal commas and spaces": "1,5 2,0\n-3,0 0,25\n",
    "quoted decimal commas": '"1,5",2\n-3,"0,25"\n',
    "separator hint": "sep=;\n1,5;2\n-3;0,25\n",
    "spellings": "+15E-1,200%\n−3,1/4\n",
    "blank rows": "\n1.5,2\n,\n\n-3,0.25\n\n",
    "empty margins": ",,,\n,1.5,2,\n,-3,0.25,\n",
    "header": "a,b\n1.5,2\n-3,0.25\n",
    "comment": "# made by hand, twice\n1.5,2\n-3,0.25\n",
    "header from 0": "0,1\n1.5,2\n-3,0.25\n",
    "header of years": "2023,2024\n1.5,2\n-3,0.25\n",
    "labels": "a,1.5,2\nb,-3,0.25\n",
    "labels with spaces": "Row 1\t1.5\t2\nRow 2\t-3\t0.25\n",
    "numbered rows": "0,1.5,2\n1,-3,0.25\n",
    "header and labels": "from,A,B\na,1.5,2\nb,-3,0.25\n",
    "pandas": ",0,1\n0,1.5,2\n1,-3,0.25\n",
    "pandas with names": ",a,b\n0,1.5,2\n1,-3,0.25\n",
    "pandas printed": "     0     1\n0  1.5  2.00\n1 -3.0  0.25\n",
    "named index": "id,a,b\n1,1.5,2\n2,-3,0.25\n",
    "numbered states": "state,10,20\n10,1.5,2\n20,-3,0.25\n",
    "numbered columns, named rows": "name,1,2\na,1.5,2\nb,-3,0.25\n",
    "mixed names": "rooms,1,2+\n1,1.5,2\n2+,-3,0.25\n",
    "R": '"V1" "V2"\n"1" 1.5 2\n"2" -3 0.25\n',
    "title": "Rates; by class, final\n\nfrom,a,b\na,1.5,2\nb,-3,0.25\n",
    "comment with numbers": "# 2 2\n1.5 2\n-3 0.25\n",
    "footer": "# a b\n1.5 2\n-3 0.25\n# end\n",
    "fenced": "```csv\n1.5,2\n-3,0.25\n```\n",
    "id above numbers": "id,10,20\n10,1.5,2\n20,-3,0.25\n",
    "title in brackets": "[Rates]\n1.5,2\n-3,0.25\n",
    "en dash": "1.5,2\n–3,0.25\n",
    "North America": "region,NA,EU\nNA,1.5,2\nEU,-3,0.25\n",
    "repeated amounts": "term,3M,1Y\n3M,1.5,2\n1Y,-3,0.25\n",
    "dates": "2024-01-31,1.5,2\n2024-02-29,-3,0.25\n",
    "age bands": "0-17,18+\n1.5,2\n-3,0.25\n",
    "header and units": "a,b\nkg,m\n1.5,2\n-3,0.25\n",
    "markdown": "|   | a | b |\n|---|--:|---|\n| a | 1.5 | 2 |\n| b | -3 | 0.25 |\n",
    "title set off from labels": "Rates,,\n,,\na,1.5,2\nb,-3,0.25\n",
    "note below named rows": ",a,b\na,1.5,2\nb,-3,0.25\nSource: a survey,,\n",
    "bracketed rows": "[[1.5, 2],\n [-3, 0.25]]\n",
    "bracketed lines": "[1.5, 2]\n[-3, 0.25]\n",
    "matlab": "A = [1.5 2; -3 0.25];\n",
    "title above spaces": "Table 3 of the report\n1.5 2\n-3 0.25\n",
    "title above numbered columns": "Rates,\n0,1\n1.5,2\n-3,0.25\n",
    "note below": "1.5,2\n-3,0.25\nSource: a survey\n",
    "labels in another encoding": "é,1.5,2\nü,-3,0.25\n".encode("cp1252"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAME_MATRIX)
def test_every_form_gives_the_same_matrix(read, form):
    assert read(SAME_MATRIX[form]).tolist() == EXPECTED


def as_a_spreadsheet_saves(matrix, rng):
    """In one country's dialect, with each of a dozen habits or without it."""
    separator, marks = rng.choice(
        [(",", ",."), (";", ".,"), (";", "\xa0,"), (";", "'."), ("\t", ",."), ("\t", " ,")]
    )
    grouped, minus, labels, header, title, blank, quoted, trailing, bom, crlf = (
        rng.random() < 0.5 for _ in range(10)
    )
    spelling = str.maketrans(",.-", marks + "-−"[minus])
    rows = [[format(value, "," * grouped).translate(spelling) for value in row] for row in matrix]
    if labels:
        rows = [[f"Zone {i + 1}", *row] for i, row in enumerate(rows)]
    if header:
        corner = [rng.choice(["", "From/to"])] * labels
        rows.insert(0, corner + [f"Zone {i + 1}" for i in range(len(matrix))])
    if blank:
        rows.insert(rng.randrange(len(rows) + 1), rng.choice([[], [""] * len(rows[0])]))
    if title:
        if labels and not header:  # or the title might be a label with no numbers
            rows.insert(0, [])
        rows.insert(0, ["Trips, spring 2024"] + [""] * rng.choice([0, len(matrix) - 1 + labels]))
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL
    writer = csv.writer(
        text, delimiter=separator, quoting=quoting, lineterminator="\r" * crlf + "\n"
    )
    writer.writerows(row + [""] * trailing for row in rows)
    return "\ufeff" * bom + text.getvalue()


@pytest.mark.filterwarnings("error")
def test_a_spreadsheets_habits_in_any_combination(read):
    rng = random.Random(0)
    for _ in range(int(os.environ.get("WORKBENCH_SEEDS", 400))):
        side = rng.randint(2, 4)
        values = [0, 3, -2, 1500, -12345.5, 0.125, 1234567]
        matrix = [[rng.choice(values) for _ in range(side)] for _ in range(side)]
        matrix[-1][-1] = 0.25  # it shows which mark is for decimals
        text = as_a_spreadsheet_saves(matrix, rng)
        assert read(text).tolist() == matrix, text
        assert parse_matrix(text).tolist() == matrix, text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7\n", [[7]]),
        ("0,1\n1,0\n", [[0, 1], [1, 0]]),
        ("0,1,2\n1,0,1\n2,1,0\n", [[0, 1, 2], [1, 0, 1], [2, 1, 0]]),
        ("5,1\n3,4\n2,2\n", [[5, 1], [3, 4], [2, 2]]),
        ("1.0,2\n3,4\n5,6\n", [[1, 2], [3, 4], [5, 6]]),
        ("id,a\n1,5\n2,6\n", [[5], [6]]),
        ("1.234,5;1 000\n0;2,125\n", [[1234.5, 1000], [0, 2.125]]),
        ('"1,234.5","1,000"\n0,2.125\n', [[1234.5, 1000], [0, 2.125]]),
        ("1,250;2\n3;4\n", [[1.25, 2], [3, 4]]),
        ("(1+2j),-3i\n0,1\n", [[1 + 2j, -3j], [0, 1]]),
        ("NaN,1\n-inf,2\n", [[np.nan, 1], [-np.inf, 2]]),
    ],
)
def test_numbers_that_are_data_stay(read, text, expected):
    np.testing.assert_array_equal(read(text), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\nc,d\n", "no numbers"),
        ("1,2\n3\n", r"Line 2 has a different number of cells \(1\) from line 1 \(2\)"),
        ("a,1,2\nb,3,\n", "Line 2, column 3 is empty"),
        ("1\n2,3\n", "Line 1 has a different number"),
        ("1,2,3\n4,,6\n7,8,9\n", "Line 2, column 2 is empty"),
        (",2\n3,4\n", "Line 1, column 1 is empty"),
        ("x,2\n3,4\n", "Line 1, column 1 holds 'x'"),
        ("1,x\n3,4\n", "Line 1, column 2 holds 'x'"),
        ("1,2\nNA,4\n", "Line 2, column 1 holds 'NA'"),
        ("1,2\n(3),4\n", r"holds '\(3\)'"),
        ("a,NA,2\nb,3,4\n", "Line 1, column 2 holds 'NA'"),
        ("1,2\nNA,NA\n", "Line 2, column 1 holds 'NA'"),
        ("a,1,2\nb,,\n", "Line 2 is ambiguous"),
        ("1,2\n3,4\n5,6\n", r"Line 1 \(1, 2\) is ambiguous"),
        ("1,5,6\n2,7,8\n", r"Column 1 \(1, 2\) is ambiguous"),
        ("0,1,2\n1,0.5,0.5\n2,0.1,0.9\n", r"Line 1 \(0, 1, 2\) is ambiguous"),
        ("1,5;2.5\n3;4\n", "decimal mark is ambiguous"),
        ("1.250;2\n3;4\n", r"'1.250' \(line 1\) is ambiguous"),
        ("1,250\t2\n3\t4\n", r"'1,250' \(line 1\) is ambiguous"),
        (",a,b\nB,1,2\nA,3,4\n", "row 1 is 'B', but column 1 is 'a'"),
        (",a,Total\na,1,1\nTotal,1,1\n", "may be totals"),
        (",a,All\na,1,1\nAll,1,1\n", "may be totals"),
        ("0,1\n3,2\n-1,0\n", r"Line 1 \(0, 1\) is ambiguous"),
        ("1,2\n0.5,1.5\n2.5,3.5\n", r"Line 1 \(1, 2\) is ambiguous"),
        ("a,1,2\nb,3,4\nc,5,6\n", r"Line 1 \(1, 2\) is ambiguous"),
        ("0,1,2\n0.5,0.25,0.0\n0.25,0.75,0.25\n", r"Line 1 \(0, 1, 2\) is ambiguous"),
        ("Year,2024\n1.5,2\n-3,0.25\n", "Line 1, column 1 holds 'Year'"),
        (",10,20\n10,1.5,2\n20,3,4\n", "Line 1, column 1 is empty.*names, write id there"),
        ("1,2\n3,1e400\n", "Line 2, column 2 holds '1e400', which is too large"),
        ("NA,NA\n1,2\n3,4\n", "Line 1, column 1 holds 'NA'"),
        ("tbd,tbd\n1,2\n3,4\n", "Line 1, column 1 holds 'tbd'"),
        ("pi,sqrt(2)\n1,2\n3,4\n", "Line 1, column 1 holds 'pi'"),
        ("$1,2,3\n$4,5,6\n", r"Line 1, column 1 holds '\$1'"),
        ("£1,2,3\n£4,5,6\n".encode("cp1252"), "Line 1, column 1 holds"),
        ("1 kg,2,3\n4 kg,5,6\n", "Line 1, column 1 holds '1 kg'"),
        ("1;2\n3,4\n5,6\n", "Line 1 has a different number"),
        ("a,b\nb,3\n", "Line 2, column 1 holds 'b'"),
        (",x,y\na,NA,NA\nb,1,2\nc,3,4\n", "Line 2, column 2 holds 'NA'"),
        ("a,b,c\n1,2,\n3,4,\n,,\n", "Line 2, column 3 is empty"),
        (",,1,2\n,,3,x\n", "Line 2, column 4 holds 'x'"),
        ("a b\n1 5 6\n2 7 8\n3 9 9\n", "Line 1 is ambiguous: it may be a title, or a header"),
        ("1,2\n3,4\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_doubtful_table_says_what_is_wrong(read, text, message):
    with pytest.raises(InvalidArgumentError, match=f"^matrix.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("text", ["1\n" * 100_001, ("1," * 1000 + "\n") * 10_001], ids=len)
def test_a_table_past_the_limits_is_refused(read, text):
    with pytest.raises(ResourceExhaustedError, match="npy or Matrix Market"):
        read(text)


@settings(deadline=None, derandomize=True)
@given(
    st.integers(2, 5).flatmap(lambda n: arrays(float, (n, n), elements=st.floats(-1e300, 1e300))),
    st.sampled_from([",", ";", "\t", " "]),
    st.booleans(),
    st.booleans(),
)
def test_any_square_matrix_comes_back(tmp_path_factory, matrix, separator, header, labels):
    mark = "," if separator == ";" else "."
    rows = [[repr(value).replace(".", mark) for value in row] for row in matrix.tolist()]
    if labels:
        rows = [[f"s{i}", *row] for i, row in enumerate(rows)]
    if header:
        rows.insert(0, ["name"] * labels + [str(i) for i in range(len(matrix))])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(separator.join(row) for row in rows))
    np.testing.assert_array_equal(load_matrix(path), matrix)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2\n-3 .25",
        "\n 1.5, 2,\n\n -3, 1/4 \n",
        "1.5,2; -3,0.25",
        "1.5 2;\n-3 0.25;",
        "[[1.5, 2], [-3, 0.25]]",
        "[[ 1.5   2.  ]\n [-3.    0.25]]",
        "A = np.array([[1.5, 2],\n  [-3, 0.25],\n])",
        "[1.5 2; −3 0.25]",
        "{{1.5, 2}, {-3, 0.25}}",
        "\ta\tb\na\t1,5\t2\nb\t-3\t0,25",
        "1,5;2\n-3;0,25",
        "1.5 2\r-3 0.25\r",
        "\ufeff1.5,2\r\n-3,0.25\r\n,\r\n",
        '"1.5","2"\n"-3","0.25"',
        "Rates [per day]\n\nfrom,a,b\na,1.5,2\nb,-3,0.25",
        "sep=,\n1.5,2\n-3,0.25",
        "array([[ 1.5 ,  2.  ],\n       [-3.  ,  0.25]], dtype=float32)",
    ],
)
def test_typed_matrices(text):
    assert parse_matrix(text).tolist() == EXPECTED


def test_typed_rows_are_never_taken_for_a_header():
    assert parse_matrix("0 1\n2.5 3\n4 5").shape == (3, 2)


def test_typed_complex_numbers():
    assert parse_matrix("0 -i\n1+j 2.5i").tolist() == [[0, -1j], [1 + 1j, 2.5j]]
    assert parse_matrix("i, 0\nj, 1").tolist() == [[1j, 0], [1j, 1]]
    assert parse_matrix("1 + 2i  3 - i\n0  1").tolist() == [[1 + 2j, 3 - 1j], [0, 1]]
    assert parse_matrix("[[1 -2j]\n [3 +4j]]").tolist() == [[1, -2j], [3, 4j]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "empty"),
        ("[[]]", "empty"),
        ("1 2\n3", "Row 2 has a different number"),
        ("a 2\nb 4", "Row 1, column 1 holds 'a'"),
        ("1,5 2\n3 4", "both commas and spaces"),
        ("1/0", "not a number"),
        ("x,2\n3,4", "column 1 holds 'x'"),
        ("[[1, 2], [3, 4]", "brackets"),
        ("[[1, 2], 3, [4, 5]]", "brackets"),
        ("[[1, 2], [], [3, 4]]", "Row 2 has a different number"),
        ("0,1,2\n0.5,0.25,0.0\n0.25,0.75,0.25", "may be names"),
        ("print('hello')", "not a number"),
    ],
)
def test_typing_mistakes(text, message):
    with pytest.raises(InvalidArgumentError, match=message):
        parse_matrix(text)


@settings(deadline=None, derandomize=True, max_examples=1000)
@given(st.text('0123.,,;;\t\t \n\n\r-+eij"%/[]()a²', max_size=30))
def test_any_text_gives_a_matrix_or_our_own_error(text):
    try:
        assert parse_matrix(text).ndim == 2
    except WorkbenchError as error:
        assert str(error).endswith(".")
