"""Einsum, solvers, bands and diagonals, against TensorFlow."""

import numpy as np
import pytest

from tests.support.arrays import sample
from tests.support.op_sweeps import check_dtypes, check_refused, i32, i64
from tests.support.tensorflow_oracle import check_op


def invertible(rng, dtype, shape=(3, 3)):
    return (sample(rng, dtype, shape) + 10 * np.eye(shape[-1])).astype(dtype)


def test_every_dtype(target, rng):
    def pair(dtype):
        return [sample(rng, dtype, (2, 3)), sample(rng, dtype, (2, 3))]

    check_dtypes(target, "Einsum", lambda t: [pair(t)], equation="ij,kj->ki")
    check_dtypes(target, "Cross", pair)
    check_dtypes(target, "MatrixInverse", lambda t: [invertible(rng, t)], adjoint=True)
    check_dtypes(
        target, "MatrixSolve", lambda t: [invertible(rng, t), sample(rng, t)], adjoint=True
    )
    check_dtypes(target, "Qr", lambda t: [invertible(rng, t)])
    check_dtypes(target, "MatrixBandPart", lambda t: [sample(rng, t), i64(0), i64(1)])
    check_dtypes(target, "Diag", lambda t: [sample(rng, t, 3)])
    check_dtypes(target, "DiagPart", lambda t: [sample(rng, t, (3, 3))])


def test_random_equations(target, rng):
    for _ in range(60):
        size = dict(zip("ijkl", rng.choice([0, 1, 2, 3], 4, p=[0.05, 0.2, 0.4, 0.35]), strict=True))
        terms = [list(rng.choice(list(size), rng.integers(4))) for _ in range(rng.integers(1, 3))]
        used = [label for term in terms for label in term]
        output = list(rng.choice(used, rng.integers(4))) if used else []
        shapes = [[size[label] for label in term] for term in terms]
        if rng.random() < 0.5:
            output.insert(rng.integers(len(output) + 1), "...")
            for term, shape in zip(terms, shapes, strict=True):
                place = rng.integers(len(term) + 1)
                term.insert(place, "...")
                shape[place:place] = [(), (3,), (1,), (2, 1), (2, 3)][rng.integers(5)]
        equation = f"{','.join(map(''.join, terms))}->{''.join(output)}"
        inputs = [sample(rng, "float64", shape) for shape in shapes]
        check_op(target, "Einsum", inputs, equation=equation, slack=512)


@pytest.mark.parametrize("batch", [(), (2, 3), (0,)])
def test_batches_of_matrices(target, rng, batch):
    for n in (0, 1, 4):
        a = invertible(rng, "float64", (*batch, n, n))
        for adjoint in (False, True):
            check_op(target, "MatrixInverse", a, adjoint=adjoint)
            check_op(target, "MatrixSolve", a, sample(rng, "f8", (*batch, n, 2)), adjoint=adjoint)
    for shape in [(4, 2), (2, 4), (1, 1)]:
        x = sample(rng, "float64", batch + shape)
        for full in (False, True):
            check_op(target, "Qr", x, full_matrices=full, slack=256)
        for below, above in [(0, 0), (-1, 0), (1, -1), (-2, -1), shape]:
            check_op(target, "MatrixBandPart", x, i32(below), i32(above))
    check_op(target, "Cross", *sample(rng, "float64", (2, *batch, 3)))
    check_op(target, "Diag", sample(rng, "float64", (*batch, 2)))
    check_op(target, "DiagPart", sample(rng, "float64", (*batch, 2) * 2))


def test_a_singular_matrix_is_an_error(target):
    a = np.array([np.eye(2), [[1, 2], [2, 4]]])
    check_refused(target, "MatrixInverse", a, early=False, match="singular")
    check_refused(target, "MatrixSolve", a[1], np.ones((2, 1)), early=False, match="singular")


def test_mistakes_are_explained(target):
    x = np.ones((3, 4))
    for equation, match in {
        "ij,jk->ik": "'j' is both 4 and 3",
        "ij,k->i": "'k' does not label 2 axes",
        "ij,ij": "write it like",
        "ij->i": "a term for each",
        "...j,ij->i": r"needs a \.\.\. too",
    }.items():
        check_refused(target, "Einsum", [x, x], equation=equation, match=match)
    check_refused(target, "Einsum", [x, x[:1]], equation="ij,ij->", match="both 3 and 1")
    check_refused(target, "MatrixInverse", x, match="square")
    check_refused(target, "MatrixSolve", np.eye(4), x, match="only in the last axis")
    check_refused(target, "Qr", x[0], match="two axes")
    check_refused(target, "MatrixBandPart", x, i32(4), i32(0), match="4 diagonals")
    check_refused(target, "DiagPart", x, match="two equal halves")
    check_refused(target, "Cross", x, x, match="ends in 3")
