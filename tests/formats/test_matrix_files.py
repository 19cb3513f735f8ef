"""Matrix Market and .npy files, with SciPy's and NumPy's writers as the oracle."""

import bz2
import gzip
import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from workbench.errors import (
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
)
from workbench.formats.matrices import load_matrix

REAL = "%%MatrixMarket matrix coordinate real general\n"
SYMMETRIC = REAL.replace("general", "symmetric")


@pytest.fixture
def read(tmp_path):
    def read(content, name="matrix.mtx"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_matrix(path)

    return read


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def sample(field, symmetry):
    real, imaginary = np.random.default_rng(0).integers(-3, 4, (2, 4, 4))
    a = {"integer": real, "real": real / 4, "complex": real + 1j * imaginary}[field]
    return {
        "general": a[:3],
        "symmetric": a + a.T,
        "skew-symmetric": a - a.T,
        "hermitian": a + a.conj().T,
    }[symmetry]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("field", ["integer", "real", "complex"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_reads_what_scipy_writes(tmp_path, sparse, field, symmetry):
    matrix, path = sample(field, symmetry), tmp_path / "m.mtx"
    scipy.io.mmwrite(path, scipy.sparse.coo_array(matrix) if sparse else matrix, symmetry=symmetry)
    loaded = load_matrix(path)
    assert scipy.sparse.issparse(loaded) == sparse
    np.testing.assert_array_equal(loaded.toarray() if sparse else loaded, matrix, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        REAL + "2 2 3\n1 1 150\n1 2 1\n2 1 1",
        "\ufeff\n%%matrixmarket  MATRIX Coordinate Real General\r\n% é\r\n\r\n2 2 3\r\n"
        "1\t1\t+1.5E2\r\n\r\n% between\r\n 1 2 1. % beside\r\n2 1 1\r\n",
        REAL + "2 2 3\n1 1 1.5D+02\n1 2 1d0\n2 1 1\n",
        REAL + "2 2 4\n1 1 100\n1 2 1\n2 1 1\n1 1 50\n",
        SYMMETRIC + "2 2 2\n1 1 150\n1 2 1\n",
    ],
    ids=["plain", "free form", "fortran", "repeats add up", "upper triangle"],
)
def test_matrix_market_spellings(read, text):
    assert read(text).toarray().tolist() == [[150, 1], [1, 0]]


def test_a_pattern_is_ones(read):
    text = SYMMETRIC.replace("real", "pattern") + "2 2 2\n1 1\n2 1\n"
    assert read(text).toarray().tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("name", ["m.mtx.gz", "M.MTX.GZ", "download"])
def test_the_content_decides_the_format(read, name):
    assert read(gzip.compress((REAL + "1 1 1\n1 1 4\n").encode()), name)[0, 0] == 4


@pytest.mark.parametrize(
    "content", [(REAL + "1 1 1\n1 1 4\n").encode(), b"4\n", npy(np.full((1, 1), 4))], ids=len
)
def test_bzip2(read, content):
    packed = bz2.compress(content)
    assert read(packed, "download")[0, 0] == 4
    for damaged in (packed[:-8], packed[:20] + bytes(8) + packed[28:]):
        with pytest.raises(InvalidArgumentError, match="damaged bzip2"):
            read(damaged, "m.bz2")


def test_a_million_rows_stay_sparse(tmp_path):
    matrix = scipy.sparse.diags_array(np.arange(1.0, 10**6 + 1))
    scipy.io.mmwrite(tmp_path / "big.mtx", matrix)
    loaded = load_matrix(tmp_path / "big.mtx")
    assert isinstance(loaded, scipy.sparse.csr_array)
    assert (loaded != matrix).nnz == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with a line like"),
        ("2 2 1\n1 1 1\n", "starts with '2 2 1'"),
        (REAL, "rows, columns and entries is missing"),
        (REAL + "2 -2 1\n", "Line 2 should give"),
        (REAL + "2 2 2\n1 1 1\n", "promises 2 entries, but the file has only 1"),
        (REAL + "2 2 1\n1 1 1\n2 2 1\n", "has more"),
        (REAL + "2 2 3\n1 1 1\n\n1 2 1,5\n2 2 1\n", "Line 5 is '1 2 1,5'"),
        (REAL + "2 2 1\n1 1 1 5\n", "Line 3 is '1 1 1 5'"),
        (REAL.replace("real", "integer") + "2 2 1\n1 1 1.5\n", "write 'real' on its first"),
        (REAL + "2 2 1\n0 1 1\n", "count from 1"),
        (REAL + "2 2 1\n1 3 1\n", "outside the 2 × 2 matrix"),
        (SYMMETRIC + "2 2 2\n1 2 1\n2 1 1\n", r"both \(2, 1\) and \(1, 2\)"),
        (SYMMETRIC + "2 3 0\n", "is square"),
        (SYMMETRIC.replace("symm", "skew-symm") + "2 2 1\n1 1 1\n", "zeros on its diagonal"),
        (gzip.compress(REAL.encode() * 100, mtime=0)[:-12], "damaged gzip"),
    ],
)
def test_broken_matrix_market(read, text, message):
    with pytest.raises(InvalidArgumentError, match=message):
        read(text)


@pytest.mark.parametrize(
    "content",
    [
        REAL + "1000000000000 1000000000000 1\n1 1 1\n",
        REAL + "5 5 1000000000000\n",
        "%%MatrixMarket matrix array real general\n100000 100000\n",
        gzip.compress((REAL + "1 1 1\n" + "% padding\n" * 2_000_000).encode(), mtime=0),
        npy(np.zeros((1, 1))).replace(b"(1, 1), }          ", b"(900000, 900000), }"),
    ],
    ids=["rows", "entries", "dense", "padding", "npy"],
)
def test_sizes_past_the_limits_are_refused(read, content):
    with pytest.raises(ResourceExhaustedError, match="entries"):
        read(content)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", ">f8", "complex64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy(read, dtype, order):
    matrix = np.arange(6).reshape(2, 3).astype(dtype, order=order)
    loaded = read(npy(matrix), "m.npy")
    np.testing.assert_array_equal(loaded, matrix)
    assert loaded.dtype == matrix.dtype.newbyteorder("=")
    assert loaded.flags.writeable


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([[{}]])), "holds object"),
        (npy(np.array([["1"]])), "not numbers"),
        (npy(np.zeros(3)), "two dimensions"),
        (npy(np.eye(3))[:-1], "cut short"),
        (b"1,2\n3,4\n", "no valid .npy header"),
    ],
    ids=["pickle", "text", "vector", "short", "csv"],
)
def test_broken_npy(read, content, message):
    with pytest.raises(InvalidArgumentError, match=message):
        read(content, "m.npy")


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(NotFoundError, match=r"missing\.csv"):
        load_matrix(tmp_path / "missing.csv")
    with pytest.raises(InvalidArgumentError, match="Cannot read"):
        load_matrix(tmp_path)
    with pytest.raises(InvalidArgumentError, match="named by a path"):
        load_matrix([[1]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{REAL}2 2 1\n{-(2**63)} 1 1\n", f"row {-(2**63)}, column 1, outside"),
        ("%%MatrixMarket matrix array unsigned-integer skew-symmetric\n2 2\n1\n", "negative"),
    ],
)
def test_integers_do_not_wrap_round(read, content, message):
    with pytest.raises(InvalidArgumentError, match=message):
        read(content)


def npy_with(descr="'<f8'", shape="(1, 1)"):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "part",
    [{"shape": "(True, 1)"}, {"shape": "-" * 9000 + "1"}, {"descr": "()"}, {"descr": r"'\d'"}],
    ids=["bool size", "deep", "empty dtype", "bad escape"],
)
def test_a_npy_header_that_makes_no_sense(read, part):
    with pytest.raises(InvalidArgumentError, match=r"no valid \.npy header"):
        read(npy_with(**part))


@pytest.mark.filterwarnings("error")
def test_a_npy_file_from_python_2(read):
    assert read(npy_with(shape="(1L, 1L)")).tolist() == [[0]]
