"""Check the answer of a power iteration that has settled, and tell its digits from noise.

A small residual shows that the vector is nearly an eigenvector, but not that it is the dominant
one. A random start has a share of only about 1/√n along the answer, so the vector can come to rest
on a slightly smaller eigenvalue first. And rounding can hold it still at a wrong value. A few steps
of Arnoldi's method, in double precision, show both.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.examples.power_iteration.convergence import Step, drift
from workbench.examples.power_iteration.ritz import mixture
from workbench.examples.power_iteration.square_matrix import SquareMatrix

_CHECKING_STEPS = 32
_MAX_ERROR = 20  # in units of tol. A defective eigenvalue is off by 10 of them when it settles


class Accuracy(NamedTuple):
    error: float  # about how far the estimate is from the eigenvalue, relative to its size
    objection: str | None = None  # why it is no answer


def check(
    matrix: SquareMatrix, vector: NDArray[Any], history: Sequence[Step], tol: float
) -> Accuracy:
    """How far to trust the last estimate, once `has_converged`."""
    dtype, estimate = matrix.entries.dtype, history[-1].eigenvalue / matrix.scale
    rounding = np.finfo(dtype).eps * float(abs(vector) @ (abs(matrix.values) @ abs(vector)))
    if abs(estimate) <= rounding:
        return Accuracy(
            math.inf,
            "The estimate is no larger than the rounding error of one product. The matrix is "
            "nilpotent, with every eigenvalue 0, or too close to that to tell.",
        )
    # Even an error that falls as slowly as 1/steps is only ten times its latest drift.
    error = max(10 * drift(history), float(np.finfo(dtype).eps))
    found = mixture(matrix.values, vector, _CHECKING_STEPS)
    distances = np.abs(found.values - estimate)
    # The largest of the eigenvalues that are surely not the estimate, down to the one that is.
    sure = (distances > 10 * found.errors)[: distances.argmin() + 1]
    if not sure.any():
        return Accuracy(error)
    rival = sure.argmax()
    size = abs(estimate)
    if abs(abs(found.values[rival]) - size) <= _MAX_ERROR * tol * size:
        return Accuracy(max(error, min(float(distances[rival]) / size, _MAX_ERROR * tol)))
    fix = "Use float64, or a smaller tol." if np.finfo(dtype).bits == 32 else "Use a smaller tol."
    gap = distances[rival] / abs(found.values[rival])
    return Accuracy(
        math.inf,
        f"The estimate came to rest within tol={tol:g}, but a check in double precision puts the "
        f"dominant eigenvalue {100 * gap:.2g}% away from it. {fix}",
    )


def digits_text(value: complex, error: float) -> str:
    """`value` without the digits that a relative `error` leaves in doubt, and with 8 at most.

    >>> digits_text(2.000006, 1e-5), digits_text(1.0019e-11 + 2j, 1e-10), digits_text(2 / 3, 0)
    ('2', '2j', '0.66666667')
    >>> digits_text(1234.5678 - 0.4321j, 1e-5)
    '1234.6-0.4j'
    """
    size = max(abs(value.real), abs(value.imag))
    if not 0 < size < math.inf:
        return f"{value:g}" if size else "0"
    first = math.floor(math.log10(size))  # the place of the first digit
    # Rounding to a place at least twice the error is off by less than one unit there.
    doubt = math.log10(size) + math.log10(2 * error) if error else -math.inf
    last = math.ceil(min(max(doubt, first - 7), first))
    real, imaginary = (round(part, -last) for part in (value.real, value.imag))
    digits = max(first - last + 1, 8 * (0 <= first < 8))  # 40000 reads better than 4e+04
    if not imaginary:
        return f"{real:.{digits}g}"
    return f"{real:.{digits}g}{imaginary:+.{digits}g}j" if real else f"{imaginary:.{digits}g}j"


def vector_decimals(history: Sequence[Step]) -> int:
    """How many decimals of the unit vector have settled, from 1 to 4.

    Each step turns it by the residual, and the turns that are left add up. The more steps it has
    taken so far, the more slowly they shrink.
    """
    error = history[-1].residual * len(history) / 2
    return min(max(math.floor(-math.log10(error)), 1), 4) if error else 4
