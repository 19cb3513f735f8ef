"""The power iteration: multiply a vector by a matrix again and again, and see where it points.

One step is one run of a small graph. The vector is a variable, so it stays on its device, and only
three numbers come back to the host each step. The host decides when to stop.

A GPU would idle during each of those round trips. So after the traced steps, one run takes up to
16 steps there, and brings all their numbers back in one copy.
"""

import cmath
import dataclasses
import math
import numbers
import textwrap
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

import workbench as wb
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.examples.power_iteration import convergence
from workbench.examples.power_iteration.convergence import Step
from workbench.examples.power_iteration.square_matrix import SquareMatrix, square_matrix
from workbench.graph.graph import graph_of

__all__ = ["PowerIteration", "PowerIterationResult", "Step", "power_iteration"]

_TRACED_STEPS = 20  # later steps look the same, and run faster untraced
_STRIDE = 16  # steps in one run on a GPU. Diagnoses fall on its multiples
_SEED = 1929  # the year in which von Mises and Pollaczek-Geiringer published the method
_FETCHES = ("eigenvalue", "residual", "length")


def power_iteration(
    matrix: Any,
    *,
    device: str | None = None,
    tol: float | None = None,
    max_steps: int = 10_000,
    **session_options: Any,
) -> "PowerIterationResult":
    """Find the eigenvalue of `matrix` that is largest in size, or say why that cannot be done.

    `matrix` is a list of rows, an array or a scipy sparse matrix. `tol` bounds the relative
    residual ‖Ax − λx‖ / ‖Ax‖: by default 1e-10, or 1e-5 in single precision. Any other options
    go to the `Session`.

    >>> round(power_iteration([[3, 2], [-1, 0]]).eigenvalue, 6)
    2.0
    >>> rotation = power_iteration([[0, -1], [1, 0]])
    >>> rotation.eigenvalue is None, "complex pair" in rotation.reason
    (True, True)
    """
    with PowerIteration(
        matrix, device=device, tol=tol, max_steps=max_steps, **session_options
    ) as iteration:
        while not iteration.done:
            iteration.advance()
        return iteration.result()


def _build_graph(matrix: SquareMatrix, device: str | None) -> tuple[wb.Graph, Any]:
    """The graph of one step, and the matrix in it."""
    with wb.Graph() as graph, wb.device(device):
        if scipy.sparse.issparse(matrix.values):
            A: Any = wb.sparse_constant(matrix.values, name="A")
        else:
            A = wb.constant(matrix.values, name="A")
        x: Any = wb.variable(_start(matrix), name="x")
        unit, (_, residual, _) = _multiply(A, x)
        with wb.control_dependencies([residual]):
            wb.assign(x, unit, name="update")
    return graph, A


def _multiply(A: Any, x: Any) -> tuple[Any, list[Any]]:
    """One step: y / ‖y‖ for y = Ax, and the numbers that say how nearly y is a multiple of x."""
    y: Any = wb.matmul(A, x, name="y")

    # Since ‖x‖ = 1, x·y is the multiple of x that comes closest to y. Unlike ‖y‖ it has a sign.
    eigenvalue = wb.identity(np.sum(np.conj(x) * y), name="eigenvalue")
    length: Any = wb.identity(np.linalg.norm(y), name="length")
    residual = wb.identity(np.linalg.norm(y - eigenvalue * x) / length, name="residual")

    # If y is 0, then x is an eigenvector already: keep it.
    return np.where(length > 0, y / length, x), [eigenvalue, residual, length]


def _unroll(A: Any, x: Any, steps: int) -> tuple[Any, Any]:
    """Several steps in a row: a table with each one's numbers, and the update of `x`."""
    unit, rows = x, []
    for _ in range(steps):
        unit, row = _multiply(A, unit)
        rows += row
    return np.stack(rows).reshape(steps, -1), wb.assign(x, unit, name="update")


def _start(matrix: SquareMatrix) -> NDArray[Any]:
    """A unit column. A tidy one, such as all ones, is often at right angles to the answer."""
    random = np.random.default_rng(_SEED)
    start: NDArray[Any] = random.standard_normal((matrix.rows, 1))
    if np.iscomplexobj(matrix.entries):
        start = start + 1j * random.standard_normal(start.shape)
    elif matrix.entries.min(initial=0) >= 0:
        start = np.abs(start)  # such a matrix has an answer with no negative entry: stay near it
    start /= np.linalg.norm(start)
    return start.astype(matrix.entries.dtype)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class PowerIterationResult:
    """How a power iteration ended. Without convergence there is no answer, only a `reason`."""

    eigenvalue: float | complex | None
    eigenvector: NDArray[Any] | None  # of length 1, with its largest entry positive
    converged: bool
    reason: str
    history: tuple[Step, ...]
    graph: wb.Graph
    trace: wb.Trace  # of the first 20 steps
    _error: float = 0.0  # of the eigenvalue, relative to its size

    @property
    def steps(self) -> int:
        return len(self.history)

    def __repr__(self) -> str:
        reason = textwrap.fill(self.reason, 88)
        if self.eigenvalue is None or self.eigenvector is None:
            return f"No dominant eigenvalue found (steps: {self.steps:,}).\n{reason}"
        settled = self.eigenvector.round(_vector_decimals(self.history)) + 0.0  # -0 becomes 0
        vector = np.array2string(
            settled, precision=4, threshold=8, suppress_small=True, prefix=" " * 13
        )
        value = _digits_text(self.eigenvalue, self._error)
        return f"eigenvalue   {value}\neigenvector  {vector}\n{reason}"


class PowerIteration:
    """A power iteration that is taken one step at a time. The options are `power_iteration`'s.

    >>> with PowerIteration([[2, 0], [0, -5]]) as iteration:
    ...     while not iteration.done:
    ...         last = iteration.step()
    >>> round(last.eigenvalue, 6), last.residual <= iteration.tol
    (-5.0, True)
    """

    def __init__(
        self,
        matrix: Any,
        *,
        device: str | None = None,
        tol: float | None = None,
        max_steps: int = 10_000,
        **session_options: Any,
    ) -> None:
        if tol is not None and not (isinstance(tol, numbers.Real) and 0 < tol < 1):
            raise InvalidArgumentError(
                f"tol is a relative residual between 0 and 1, such as 1e-8, but got {tol!r}."
            )
        if not isinstance(max_steps, numbers.Integral) or max_steps < 1:
            raise InvalidArgumentError(
                f"max_steps must be a whole number of at least 1, but got {max_steps!r}."
            )
        self._matrix: SquareMatrix = square_matrix(matrix)
        single = np.finfo(self._matrix.entries.dtype).bits == 32
        self.tol: float = float(tol or (1e-5 if single else 1e-10))
        self.max_steps: int = int(max_steps)
        self.history: list[Step] = []
        graph, A = _build_graph(self._matrix, device)
        self.graph: wb.Graph = graph
        self.session: wb.Session = wb.Session(graph, **session_options)
        self._one_step: wb.Graph = graph_of(graph)  # for the result, without the unrolled steps
        self._A: Any = A
        self._device: str | None = device
        self._on_gpu: bool = False
        self._strides: dict[int, tuple[Any, Any]] = {}
        self._spans: list[wb.Span] = []
        self._converged: bool = False
        self._error: float = float(np.finfo(self._matrix.entries.dtype).eps)  # until it is checked
        self._reason: str | None = None

    @property
    def done(self) -> bool:
        """Whether it has converged, or found that it will not."""
        return self._reason is not None

    def step(self) -> Step:
        """Multiply once. Stepping on after `done` is allowed, and shows a tie going round."""
        return self._record(*self._run())

    def advance(self) -> Step:
        """Take one step, or on a GPU all those up to the next check. Gives the last one.

        If one of them settles the matter, the history ends there, and the vector is further on.
        """
        taken = len(self.history)
        if self.done or taken < _TRACED_STEPS or not self._on_gpu:
            return self.step()
        steps = min(_STRIDE - taken % _STRIDE, self.max_steps - taken)
        if steps not in self._strides:
            with self.graph, wb.device(self._device), wb.name_scope(f"{steps}_steps"):
                self._strides[steps] = _unroll(self._A, self.graph.tensor("x"), steps)
        table, update = self._strides[steps]
        for estimate, residual, length in self.session.run(table, targets=[update]):
            if not self.done:
                self._record(estimate, residual.real, length.real)
        return self.history[-1]

    def vector(self) -> NDArray[Any]:
        """Copy the current unit vector from its device, as a 1-D array."""
        return np.ravel(self.session.run("x"))

    def result(self) -> PowerIterationResult:
        """The outcome so far. Ask before `close`, which discards the vector."""
        if not self.history:
            raise FailedPreconditionError("There is no result yet. Call step() first.")
        eigenvalue = eigenvector = None
        if self._converged:
            eigenvalue, eigenvector = self.history[-1].eigenvalue, self.vector()
            largest = eigenvector[np.abs(eigenvector).argmax()]
            eigenvector = eigenvector * (abs(largest) / largest)
        return PowerIterationResult(
            eigenvalue=eigenvalue,
            eigenvector=eigenvector,
            converged=self._converged,
            reason=self._reason or "It was stopped before it had converged.",
            history=tuple(self.history),
            graph=self._one_step,
            trace=wb.Trace(self._spans),
            _error=self._error,
        )

    def close(self) -> None:
        """Free the session and its devices."""
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self) -> Any:
        if len(self.history) >= _TRACED_STEPS:
            return self.session.run(_FETCHES, targets=["update"])
        trace = self.session.trace(_FETCHES, targets=["update"])
        self._spans += [span._replace(step=len(self.history)) for span in trace.spans]
        self._on_gpu = any(device.type == "GPU" for device in trace.devices)
        return trace.result

    def _record(self, estimate: Any, residual: Any, length: Any) -> Step:
        step = Step(
            step=len(self.history) + 1,
            eigenvalue=estimate.item() * self._matrix.scale,
            residual=float(residual) if length else 0.0,
        )
        self.history.append(step)
        if not self.done:
            self._converged, self._reason = self._judge(vanished=not length)
        return step

    def _judge(self, vanished: bool) -> tuple[bool, str | None]:
        """Whether the last step converged, and a reason to stop if there is one."""
        last, dtype = self.history[-1], self._matrix.entries.dtype
        if vanished and self._matrix.may_underflow:
            return False, (
                f"The vector shrank to 0 in {dtype}: the entries differ so much in size that "
                "underflow may be the cause. Balance the matrix with scipy.linalg.matrix_balance."
            )
        if vanished:
            return True, f"Step {last.step:,} sent a random vector to 0, so every eigenvalue is 0."
        if not (cmath.isfinite(last.eigenvalue) and math.isfinite(last.residual)):
            return False, "The eigenvalue is too large for float64. Scale the matrix down."
        if convergence.has_converged(self.history, self.tol):
            error, objection = convergence.check(
                self._matrix, self.vector(), self.history, self.tol
            )
            if objection:
                return False, objection
            self._error = error
            return True, (
                f"Converged in {last.step:,} steps: the residual is {last.residual:.1e}, "
                f"within tol={self.tol:g}."
            )
        if convergence.needs_diagnosis(self.history, self.tol, self.max_steps):
            return False, convergence.diagnose(
                self._matrix, self.vector(), self.history, self.tol, self.max_steps
            )
        return False, None


def estimate_text(iteration: PowerIteration) -> str:
    """The latest estimate, without the digits that are noise."""
    return _digits_text(iteration.history[-1].eigenvalue, iteration._error)


def _digits_text(value: complex, error: float) -> str:
    """`value` without the digits that a relative `error` leaves in doubt, and with 8 at most.

    >>> _digits_text(2.000006, 1e-5), _digits_text(1.0019e-11 + 2j, 1e-10), _digits_text(2 / 3, 0)
    ('2', '2j', '0.66666667')
    >>> _digits_text(1234.5678 - 0.4321j, 1e-5)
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


def _vector_decimals(history: Sequence[Step]) -> int:
    """How many decimals of the unit vector have settled, from 1 to 4.

    Each step turns it by the residual, and the turns that are left add up. The more steps it has
    taken so far, the more slowly they shrink.
    """
    error = history[-1].residual * len(history) / 2
    return min(max(math.floor(-math.log10(error)), 1), 4) if error else 4
