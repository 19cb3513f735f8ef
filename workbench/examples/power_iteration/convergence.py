"""Judge a power iteration: has it converged, can the answer be trusted, and if not, why not?

Each step shrinks the part of the vector along an eigenvalue λ by |λ| / |λ₁|. The iteration thus
converges when one eigenvalue is larger in size than all the rest, at a speed that the runner-up
sets. `diagnose` tests for each way in which that fails, and `check` tests an answer.

Both use Arnoldi's method. Even a vector x that does not settle has shed every direction but those
of the few largest eigenvalues. So x, Ax, A²x, ... span a small space, and the eigenvalues of A
within it (its *Ritz values*) are the ones that compete. This runs on the host, in double precision,
and never supplies the answer.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from workbench.examples.power_iteration.square_matrix import SquareMatrix

_SAME_SIZE = 1e-7  # eigenvalues this close in size would take 10⁸ steps to tell apart
_COSTLY_ENTRIES = 100_000  # below this, using up every step is cheap, and surer than a forecast
_CHECKING_STEPS = 32
_MAX_ERROR = 20  # in units of tol. A defective eigenvalue is off by 10 of them when it settles
_EPSILON = float(np.finfo(float).eps)
_BASIS_ENTRIES = 2**21  # the basis takes about 16 MB, or 16 vectors if that is more


class Step(NamedTuple):
    """What one multiplication showed."""

    step: int  # counted from 1
    eigenvalue: float | complex  # the estimate so far
    residual: float  # ‖Ax − λx‖ / ‖Ax‖: the sine of the angle through which the step turned x


class _Mixture(NamedTuple):
    """Estimates of the eigenvalues present in a vector, the largest in size first."""

    values: NDArray[np.complex128]
    errors: NDArray[np.float64]  # how far each may be from a true eigenvalue
    shares: NDArray[np.float64]  # how much of the unit vector lies along each
    complete: bool  # whether these are all the eigenvalues that it holds


def has_converged(history: Sequence[Step], tol: float) -> bool:
    """Whether the residual is within `tol`, and the estimate has stopped moving.

    The residual alone proves the eigenvalue only for a symmetric matrix. For [[1, 1e12], [0, 0.5]]
    it is below 1e-12 from the second step on, while the estimate is still far from 1.
    """
    return history[-1].residual <= tol and _drift(history) <= tol


def _drift(history: Sequence[Step]) -> float:
    """How far the estimate has moved in the last tenth of the steps, relative to its size."""
    back = 1 + len(history) // 10
    if back >= len(history) or history[-1].eigenvalue == 0:
        return math.inf
    return abs(1 - history[-1 - back].eigenvalue / history[-1].eigenvalue)


def check(
    matrix: SquareMatrix, vector: NDArray[Any], history: Sequence[Step], tol: float
) -> tuple[float, str | None]:
    """Once it `has_converged`: the estimate's relative error, and why it is no answer, if so.

    A small residual shows that the vector is nearly an eigenvector, but not that it is the dominant
    one. A random start has a share of only about 1/√n along the answer, so the vector can come to
    rest on a slightly smaller eigenvalue first. And rounding can hold it still at a wrong value.
    A few steps of Arnoldi's method, in double precision, show both.
    """
    dtype, estimate = matrix.entries.dtype, history[-1].eigenvalue / matrix.scale
    rounding = np.finfo(dtype).eps * float(abs(vector) @ (abs(matrix.values) @ abs(vector)))
    if abs(estimate) <= rounding:
        return math.inf, (
            "The estimate is no larger than the rounding error of one product. The matrix is "
            "nilpotent, with every eigenvalue 0, or too close to that to tell."
        )
    # Even an error that falls as slowly as 1/steps is only ten times its latest drift.
    error = max(10 * _drift(history), float(np.finfo(dtype).eps))
    found = _mixture(matrix.values, vector, _CHECKING_STEPS)
    distances = np.abs(found.values - estimate)
    # The largest of the eigenvalues that are surely not the estimate, down to the one that is.
    sure = (distances > 10 * found.errors)[: distances.argmin() + 1]
    if not sure.any():
        return error, None
    rival = sure.argmax()
    size = abs(estimate)
    if abs(abs(found.values[rival]) - size) <= _MAX_ERROR * tol * size:
        return max(error, min(float(distances[rival]) / size, _MAX_ERROR * tol)), None
    fix = "Use float64, or a smaller tol." if np.finfo(dtype).bits == 32 else "Use a smaller tol."
    gap = distances[rival] / abs(found.values[rival])
    return math.inf, (
        f"The estimate came to rest within tol={tol:g}, but a check in double precision puts the "
        f"dominant eigenvalue {100 * gap:.2g}% away from it. {fix}"
    )


def needs_diagnosis(history: Sequence[Step], tol: float, max_steps: int) -> bool:
    """Whether to pay for `diagnose`: at steps 32, 64, 128, ... if not on course, and at the end."""
    steps = len(history)
    if steps >= max_steps:
        return True
    if steps < 32 or steps.bit_count() != 1:
        return False
    return _steps_to_go(history[-1].residual, _recent_rate(history), tol) > min(
        8 * steps, max_steps - steps
    )


def diagnose(
    matrix: SquareMatrix, vector: NDArray[Any], history: Sequence[Step], tol: float, max_steps: int
) -> str | None:
    """Say why the iteration should stop without an answer, or None if it should go on."""
    if reason := _at_rounding_floor(matrix, history, tol) or _lost_in_rounding(matrix, vector):
        return reason
    found = _mixture(matrix.values, vector)
    if len(history) >= max_steps:
        reason = _out_of_steps(found, history, tol)
    elif matrix.entries.size >= _COSTLY_ENTRIES:
        reason = _hopeless(found, history, tol, max_steps)
    return _equal_in_size(matrix, found, stopping=reason is not None) or reason


def _at_rounding_floor(matrix: SquareMatrix, history: Sequence[Step], tol: float) -> str | None:
    dtype = matrix.entries.dtype
    floor = 100 * np.finfo(dtype).eps
    best = min(step.residual for step in history)
    # Noise alone lowers the peaks a little, as often as not. Progress halves them.
    is_falling = _recent_rate(history) ** max(len(history) // 4, 1) < 0.5
    if best > floor or _drift(history) > floor or is_falling:
        return None
    stuck = f"The residual stopped falling at {best:.1e}"
    if best <= tol:
        stuck = f"The estimate keeps moving by {_drift(history):.1e}"
    unit = 10.0 ** math.floor(math.log10(floor))
    return (
        f"{stuck}, where rounding in {dtype} takes over, so tol={tol:g} is out of reach. "
        f"Use a tol of {math.ceil(floor / unit) * unit:.0e} or more."
    )


def _lost_in_rounding(matrix: SquareMatrix, vector: NDArray[Any]) -> str | None:
    """Catch a matrix such as [[3, 9], [-1, -3]], whose square is 0 but for rounding."""
    sizes = abs(matrix.values)
    for _ in range(min(matrix.rows, 8)):
        product = matrix.values @ vector
        noise = 100 * np.finfo(vector.dtype).eps * (sizes @ np.abs(vector))
        if not noise.any():
            return None  # an exact zero, which the iteration is about to find for itself
        if np.all(np.abs(product) <= noise):
            return (
                "A power of the matrix cancels to rounding noise: it is nilpotent, with every "
                f"eigenvalue 0, or too nearly so for {vector.dtype} to tell."
            )
        vector = product / np.abs(product).max()
    return None


def _equal_in_size(matrix: SquareMatrix, found: _Mixture, stopping: bool) -> str | None:
    """Catch a complex pair or a tie: different eigenvalues that shrink at the same rate."""
    sizes = np.abs(found.values)
    leading = sizes >= sizes[0] * (1 - _SAME_SIZE)
    values, error = found.values[leading], found.errors[leading].max()
    # Until the rest has died away a larger eigenvalue may yet emerge from it, so wait if possible.
    settled = stopping or found.complete or found.shares[~leading].sum() < 1e-4
    real = not np.iscomplexobj(matrix.entries)
    # Rounding splits a repeated eigenvalue into several, but by little more than their error.
    turn = np.abs((values / values[0]).imag if sizes[0] else 0).max() * sizes[0]
    opposed = np.any((values * values[0].conjugate()).real < 0)
    if not settled or error > 10 * _SAME_SIZE * sizes[0] or not (opposed or turn > 100 * error):
        return None

    values = np.array(sorted(values * matrix.scale, key=lambda z: (-z.real, -z.imag)))
    size = float(sizes[0]) * matrix.scale
    noise = max(float(error / sizes[0]), 1e-12)
    if real and len(values) == 2 and values[0].imag:
        pair = _spell(values[0], noise).replace(" + ", " ± ")
        return (
            f"The largest eigenvalues are a complex pair, {pair if '±' in pair else '±' + pair}, "
            f"both of size {size:.6g}, so the vector keeps turning and never settles. "
            "scipy.sparse.linalg.eigs or numpy.linalg.eig finds such a pair."
        )
    names = [_spell(value, noise) for value in values]
    listed = f"{', '.join(names[:-1])} and {names[-1]}"
    if len(names) > 6:
        listed = f"{', '.join(names[:4])} and {len(names) - 4} more"
    return (
        f"There is a tie: the eigenvalues {listed} have the same size, {size:.6g}, so none of them "
        "comes to dominate. Adding c to the diagonal adds c to every eigenvalue, which can break "
        "the tie."
    )


def _out_of_steps(found: _Mixture, history: Sequence[Step], tol: float) -> str:
    last = history[-1]
    facts = f"the residual is {last.residual:.1e}, above tol={tol:g}"
    if last.residual <= tol:
        facts = f"the residual is within tol={tol:g}, but the estimate has not stopped moving"
    return f"Too few steps: after max_steps={last.step:,} {facts}. {_outlook(found, history, tol)}"


def _hopeless(found: _Mixture, history: Sequence[Step], tol: float, max_steps: int) -> str | None:
    """Give up on a large matrix when even a hopeful forecast overruns `max_steps` by far."""
    last = history[-1]
    if last.step < max_steps / 20:
        return None
    too_close = _steps_to_go(last.residual, _ratio(found), tol) > 2 * max_steps
    # An eigenvalue that leads by enough to win in time has come to the fore by now.
    stalled = last.step >= max_steps / 5 and _recent_rate(history) ** last.step > 0.9
    if not (too_close or (stalled and found.errors[0] > 1e-3 * abs(found.values[0]))):
        return None
    return (
        f"Too few steps: max_steps={max_steps:,} would not be enough, so it stopped after "
        f"{last.step:,}, with a residual of {last.residual:.1e}. {_outlook(found, history, tol)}"
    )


def _outlook(found: _Mixture, history: Sequence[Step], tol: float) -> str:
    """What more steps would do."""
    if len(found.values) > 1 and found.complete:
        gap = abs(found.values[0] - found.values[1])
        if gap <= 100 * found.errors[:2].sum():
            return (
                "The largest eigenvalue seems to be repeated, with too few eigenvectors (the "
                "matrix is defective), so the error falls only as 1/steps. Use numpy.linalg.eig."
            )
    if len(history) >= 32 and _recent_rate(history) ** len(history) > 0.9 and not found.complete:
        return (
            "The residual is not falling, as when many eigenvalues tie for the largest size, or "
            "nearly. Raise max_steps, or use scipy.sparse.linalg.eigs."
        )
    ratio = _ratio(found)
    more = _steps_to_go(history[-1].residual, ratio, tol)
    if not 1 <= more < math.inf:
        return "Raise max_steps."
    return (
        f"The second eigenvalue is about {100 * (1 - ratio):.2g}% smaller than the first in size, "
        f"so it needs {'about' if found.complete else 'at least'} {float(f'{more:.2g}'):,.0f} "
        "more steps. Raise max_steps or tol."
    )


def _ratio(found: _Mixture) -> float:
    """|λ₂| / |λ₁|."""
    sizes = np.abs(found.values)
    return float(sizes[1] / sizes[0]) if len(sizes) > 1 and sizes[0] else 0.0


def _recent_rate(history: Sequence[Step]) -> float:
    """The factor by which each step has shrunk the residual lately. Peaks hide any wobble."""
    quarter = len(history) // 4
    if not quarter:
        return 0.0
    before = max(step.residual for step in history[-2 * quarter : -quarter])
    now = max(step.residual for step in history[-quarter:])
    return float(min(1, now / before) ** (1 / quarter)) if before else 1.0


def _steps_to_go(residual: float, rate: float, tol: float) -> float:
    if rate >= 1:
        return math.inf
    return math.log(tol / residual) / math.log(rate) if rate > 0 and residual > tol else 0.0


def _spell(value: complex, noise: float) -> str:
    """A number as a person writes it, without a part that is within its relative `noise`.

    >>> _spell(2 + 1e-17j, 1e-12), _spell(-1j, 0), _spell(0.5 - 3j, 0)
    ('2', '-1i', '0.5 - 3i')
    """
    if abs(value.imag) <= noise * abs(value):
        return f"{value.real:.6g}"
    if abs(value.real) <= noise * abs(value):
        return f"{value.imag:.6g}i"
    return f"{value.real:.6g} {'-' if value.imag < 0 else '+'} {abs(value.imag):.6g}i"


def _mixture(matrix: Any, vector: NDArray[Any], most: int = 100) -> _Mixture:
    """Estimate the eigenvalues of `matrix` that `vector` has a part in, with `most` products.

    >>> found = _mixture(np.diag([2.0, -3.0, 7.0]), np.array([0.6, 0.8, 0.0]))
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
    return _Mixture(values[order], errors[order], shares[order], complete=leak <= 100 * rounding)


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
