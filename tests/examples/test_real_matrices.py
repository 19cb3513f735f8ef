"""Matrices from public collections, against the eigenvalues that the corpus's index records."""

import csv

import pytest

import workbench as wb
from workbench.errors import InvalidArgumentError


@pytest.fixture(scope="module")
def matrices(corpus):
    return corpus / "matrices"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name",
    [
        "credit_JLT.csv",
        "full_symmetric.mtx",
        "karate.mtx",
        "nist_ex1_crlf_freeformat.mtx",
        "supermarket.csv",
    ],
)
def test_converges_to_the_recorded_value(matrices, name):
    index = csv.DictReader((matrices / "INDEX.tsv").read_text().splitlines(), delimiter="\t")
    expected = next(row for row in index if row["file"] == name)
    matrix = wb.load_matrix(matrices / name)
    assert str(matrix.shape) == expected["shape"]
    eigenvalue = wb.power_iteration(matrix).eigenvalue
    assert eigenvalue == pytest.approx(float(expected["dominant_eigenvalue"]), rel=1e-8)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("kepner_gilbert_graph.mtx", "tie: the eigenvalues 1.27202 and -1.27202"),
        ("west0067.mtx", "complex pair, -1.13168 ± 0.982439i"),
    ],
)
def test_explains_a_failure(matrices, name, why):
    result = wb.power_iteration(wb.load_matrix(matrices / name))
    assert result.eigenvalue is None
    assert why in result.reason


def test_refuses_a_rectangle(matrices):
    with pytest.raises(InvalidArgumentError, match=r"not square.*27 rows and 51 columns"):
        wb.power_iteration(wb.load_matrix(matrices / "lp_afiro.mtx"))
