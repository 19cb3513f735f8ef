"""Find out which eigenvalues a vector is a mixture of, by Arnoldi's method.

When the power iteration does not settle, its vector x has still shed every direction but those of
the few largest eigenvalues. So x, Ax, A²x, ... span a small space, and the eigenvalues of A within
that space (its *Ritz values*) are the ones that compete. This runs on the host, in double
precision. It checks an answer or explains a failure, and never supplies the answer.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

_EPSILON = float(np.finfo(float).eps)
_BASIS_ENTRIES = 2**21  # the basis takes about 16 MB, or 16 vectors if that is more


@dataclass(frozen=True)
class Mixture:
    """Estimates of the eigenvalues present in a vector, the largest in size first."""

    values: NDArray[np.complex128]
    errors: NDArray[np.float64]  # how far each may be from a true eigenvalue
    shares: NDArray[np.float64]  # how much of the unit vector lies along each
    complete: bool  # whether these are all the eigenvalues that it holds


def mixture(matrix: Any, vector: NDArray[Any], most: int = 100) -> Mixture:
    """Estimate the eigenvalues of `matrix` that `vector` has a part in, with `most` products.

    >>> found = mixture(np.diag([2.0, -3.0, 7.0]), np.array([0.6, 0.8, 0.0]))
    >>> found.values.real.round(6), found.shares.round(6)
    (array([-3.,  2.]), array([0.8, 0.6]))
    """
    depth = min(len(vector), most, max(16, _BASIS_ENTRIES // len(vector)))
    small, leak = _arnoldi(matrix, vector, depth)
    values, left, right = scipy.linalg.eig(small, left=True)
    # An eigenvalue whose left and right vectors are nearly at right angles magnifies any error.
    alignment = np.abs(np.sum(left.conj() * right, axis=0)).clip(_EPSILON)
    rounding = _EPSILON * len(small) * np.linalg.norm(small)
    errors = (leak * np.abs(right[-1]) + rounding) / alignment
    shares = np.abs(left[0]) / alignment  # the vector is the first of the basis
    order = np.argsort(-np.abs(values), kind="stable")
    return Mixture(values[order], errors[order], shares[order], complete=leak <= 100 * rounding)


def _arnoldi(matrix: Any, vector: NDArray[Any], depth: int) -> tuple[NDArray[Any], float]:
    """The matrix in an orthonormal basis of x, Ax, A²x, ..., and how much leaks out of that."""
    dtype = np.result_type(vector, float)
    matrix = matrix.astype(dtype, copy=False)  # once, and not in every product
    basis = np.zeros((depth, len(vector)), dtype)
    small = np.zeros((depth, depth), dtype)
    product = vector.astype(dtype)
    leak = float(scipy.linalg.norm(product))
    for size in range(1, depth + 1):
        basis[size - 1] = product / leak
        product = matrix @ basis[size - 1]
        length = scipy.linalg.norm(product)
        for _ in range(2):  # the second pass removes what rounding left of the first
            overlaps = (basis[:size] @ product.conj()).conj()
            product -= overlaps @ basis[:size]
            small[:size, size - 1] += overlaps
        leak = float(scipy.linalg.norm(product))
        if size == depth or leak <= 10 * _EPSILON * length:
            break
        small[size, size - 1] = leak
    return small[:size, :size], leak
