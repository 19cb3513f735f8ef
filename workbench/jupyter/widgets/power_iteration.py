"""The power iteration, a step at a time, on any matrix.

The *form* is the text in the page's boxes, kept exactly as it was typed. The iteration is always
of the last form that could be used. While the two differ, nothing runs and the results are old.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.examples.import_graph import google_matrix, import_graph
from workbench.examples.power_iteration import PowerIteration, PowerIterationResult, estimate_text
from workbench.formats.matrices import read_file, read_typed, read_upload
from workbench.jupyter.models.base import Model, Throttle, describe_error
from workbench.jupyter.widgets.view import View
from workbench.views.documents import VERSION, describe_device
from workbench.views.documents.controls import IterationDocument, IterationState, MatrixDocument
from workbench.views.documents.snapshots import Snapshot
from workbench.views.values import finite

_MAX_POINTS = 500
_TRAIL_LENGTH = 24  # the first vectors are kept, since that is when most of the turning happens
_WATCHED_STEPS = 40  # Play starts slowly enough to follow, and is at full speed after these
_FIRST_PAUSE = 0.3  # seconds
UPLOAD_LIMIT = 8_000_000  # Jupyter's server drops the connection on a message of over 10 MiB
_MAX_TYPED_ROWS = 8

PRESETS: dict[str, Callable[[], Any]] = {
    "Eigenvalues 2 and 1": lambda: [[3, 2], [-1, 0]],
    "Fibonacci numbers": lambda: [[1, 1], [1, 0]],
    "A negative eigenvalue": lambda: [[-3, 1], [1, 1]],
    "A close race": lambda: [[1, 0.04], [0.04, 0.9]],
    "A rotation": lambda: [[0.8, -0.6], [0.6, 0.8]],
    "A mirror": lambda: [[0, 1], [1, 0]],
    "Weather, as a Markov chain": lambda: [[0.7, 0.3, 0.2], [0.2, 0.4, 0.3], [0.1, 0.3, 0.5]],
    "PageRank of Python's modules": lambda: google_matrix(import_graph()[1]),
}


class PowerIterationWidget(View):
    """Type, pick or upload a matrix, and watch the power iteration look for its eigenvalue.

    `matrix` is a list of rows, an array, a sparse matrix or the path of a file. `tol` and
    `max_steps` are `power_iteration`'s, and can be changed on the page.

    >>> widget = wb.PowerIterationWidget([[2, 1], [1, 2]])
    >>> widget.result is None  # until Step or Play is pressed
    True
    >>> widget.close()
    """

    _model: "_IterationModel"

    def __init__(
        self, matrix: Any = None, *, tol: float | None = None, max_steps: int = 10_000
    ) -> None:
        super().__init__(_IterationModel(_given(matrix), tol, max_steps))

    @property
    def result(self) -> PowerIterationResult | None:
        """The outcome so far, as `power_iteration` gives it. None before the first step."""
        return self._model.result()


class _Matrix(NamedTuple):
    values: Any
    note: str = ""  # what was left out of its table
    origin: str = ""  # the name of its file or example
    typed: str | None = None

    @property
    def text(self) -> str:
        """As it was typed. Or else its rows, aligned, unless it is too large to edit by hand."""
        if self.typed is not None:
            return self.typed
        if np.shape(self.values)[0] > _MAX_TYPED_ROWS:
            return ""
        dense = self.values.toarray() if scipy.sparse.issparse(self.values) else self.values
        rows = [[str(x).strip("()").removesuffix(".0") for x in row] for row in np.asarray(dense)]
        width = max(len(cell) for row in rows for cell in row)
        return "\n".join("  ".join(cell.rjust(width) for cell in row) for row in rows)

    @property
    def description(self) -> str:
        rows, columns = np.shape(self.values)
        size = f"{rows:,}×{columns:,}"
        if scipy.sparse.issparse(self.values):
            size += f", sparse with {self.values.nnz:,} entries"
        return f"{self.origin}: {size}" if self.origin and self.origin not in PRESETS else size


def _preset(name: str) -> _Matrix:
    if name not in PRESETS:
        raise InvalidArgumentError(f"There is no example {name!r}. Pick one of {list(PRESETS)}.")
    return _Matrix(PRESETS[name](), origin=name)


def _given(matrix: Any) -> _Matrix:
    if matrix is None:
        return _preset(next(iter(PRESETS)))
    if isinstance(matrix, str | os.PathLike):
        return _Matrix(*read_file(matrix), origin=Path(matrix).name)
    return _Matrix(matrix)


class _Limits(NamedTuple):
    tol: float | None
    max_steps: int


class _IterationModel(Model):
    def __init__(self, matrix: _Matrix, tol: float | None, max_steps: int) -> None:
        super().__init__("power-iteration")
        self._playing = False
        self._problem: str | None = None
        self._form_problem: str | None = None  # why the form cannot be used
        self._upload_was_refused = False
        self._begin(matrix, _Limits(tol, max_steps), "CPU:0")
        self._form = {
            "text": self._matrix.text,
            "tol": "" if tol is None else str(float(tol)),
            "maxSteps": str(max_steps),
        }
        self.commands = {
            "step": self._step_once,
            "play": self._start_playing,
            "pause": self.background.stop_and_wait,
            "reset": self._reset,
            "type": self._fill_in,
            "pick": lambda name: self._replace(_preset(name)),
            "upload": self._upload,
            "place": lambda device: self._restart(self._matrix, self._limits, device),
        }
        self._draw_matrix()
        self._draw_iteration()

    def result(self) -> PowerIterationResult | None:
        with self.lock:
            return self._iteration.result() if self._iteration.history else None

    def close(self) -> None:
        self.background.stop_and_wait()
        self._iteration.close()

    def _begin(self, matrix: _Matrix, limits: _Limits, device: str) -> None:
        """Make a new iteration. If its arguments are refused, the old one stays."""
        try:
            self._iteration = PowerIteration(
                matrix.values, device=device, emulate=True, **limits._asdict()
            )
        except InvalidArgumentError as error:
            if not matrix.note or len(set(matrix.values.shape)) == 1:
                raise
            # What was left out may be why it is not square.
            raise InvalidArgumentError(f"{error} {matrix.note}") from None
        self._matrix, self._limits, self._device = matrix, limits, device
        self._trail: list[list[float]] | None = None
        if np.shape(matrix.values) == (2, 2) and not np.iscomplexobj(matrix.values):
            self._trail = [self._iteration.vector().tolist()]

    def _restart(self, matrix: _Matrix, limits: _Limits, device: str) -> None:
        self.background.stop_and_wait()
        with self.lock:
            previous = self._iteration
            self._begin(matrix, limits, device)
            previous.close()

    def _fill_in(self, form: dict[str, str]) -> None:
        """Keep what was typed, and start again if it says something new that can run."""
        self._form |= form
        text, limits = self._form["text"], _read_limits(self._form)
        try:
            is_same = text == self._matrix.text
            matrix = self._matrix if is_same else _Matrix(*read_typed(text), typed=text)
            if not is_same or limits != self._limits:
                self._restart(matrix, limits, self._device)
            self._form_problem = None
        except WorkbenchError as error:
            self.background.stop_and_wait()
            self._form_problem = str(error)

    def _replace(self, matrix: _Matrix) -> None:
        self._restart(matrix, self._limits, self._device)
        self._fill_in({"text": matrix.text})

    def _step(self) -> None:
        with self.lock:
            self._iteration.step()
            if self._trail is not None:
                self._trail[_TRAIL_LENGTH:] = [self._iteration.vector().tolist()]

    def _play(self) -> None:
        redraw = Throttle(self._draw_iteration)
        try:
            pause = 0.0
            while not (self._iteration.done or self.background.stopping.wait(pause)):
                self._step()
                redraw()
                slowness = max(1 - len(self._iteration.history) / _WATCHED_STEPS, 0)
                pause = _FIRST_PAUSE * slowness**2
        except Exception as error:
            self._problem = describe_error(error)
        finally:
            with self.lock:
                self._playing = False
                self._draw_iteration()

    # Commands from the page.

    def carry_out(self, command: Callable[[], object]) -> None:
        self._problem, self._upload_was_refused = None, False
        try:
            command()
        except Exception as error:
            self._problem = describe_error(error)
        self._draw_matrix()
        self._draw_iteration()

    def _step_once(self) -> None:
        if self._may_start():
            self._step()

    def _start_playing(self) -> None:
        if self._may_start():
            self._playing = True
            self.background.start(self._play)

    def _may_start(self) -> bool:
        """False while it plays or the form is refused. An iteration that has ended is reset."""
        if self._playing or self._form_problem:
            return False
        if self._iteration.done:
            self._reset()
        return True

    def _reset(self) -> None:
        self._restart(self._matrix, self._limits, self._device)

    def _upload(self, content: memoryview, name: str) -> None:
        try:
            self._replace(_Matrix(*read_upload(bytes(content), name), origin=name))
        except WorkbenchError:
            self._upload_was_refused = True
            raise

    # Documents for the page.

    def snapshot(self) -> Snapshot:
        whole = super().snapshot()
        if (iteration := whole["documents"]["iteration"])["state"] == "playing":
            whole["documents"]["iteration"] = iteration | {"state": "paused"}
        return whole

    def _draw_matrix(self) -> None:
        matrix = self._matrix
        is_shown = self._form["text"] == matrix.text
        described = MatrixDocument(
            version=VERSION,
            text=self._form["text"],
            tol=self._form["tol"],
            maxSteps=self._form["maxSteps"],
            usualTol=f"{self._iteration.tol:g}" if self._limits.tol is None else "",
            description=matrix.description if is_shown else "",
            note=matrix.note if is_shown else "",
            preset=matrix.origin if is_shown and matrix.origin in PRESETS else None,
            presets=list(PRESETS),
            devices=[describe_device(device) for device in self._iteration.session.devices],
            device=self._device,
            uploadLimit=UPLOAD_LIMIT,
        )
        self.show("matrix", described)

    def _draw_iteration(self) -> None:
        with self.lock:
            history = self._iteration.history
            state: IterationState = "playing" if self._playing else "paused" if history else "ready"
            verdict = ""
            if self._iteration.done:
                result = self._iteration.result()
                state, verdict = "converged" if result.converged else "failed", result.reason
            shown = history[:: -(len(history) // _MAX_POINTS + 1)][::-1]  # ends on the latest
            described = IterationDocument(
                version=VERSION,
                state=state,
                verdict=verdict,
                problem=self._problem or self._form_problem,
                refused=self._upload_was_refused or self._form_problem is not None,
                steps=[step.step for step in shown],
                eigenvalues=[finite(step.eigenvalue.real) for step in shown],
                isComplex=np.iscomplexobj(self._matrix.values),
                residuals=[finite(step.residual) for step in shown],
                estimate=estimate_text(self._iteration) if history else "",
                trail=None if self._trail is None else [_drawable(x) for x in self._trail],
            )
            self.show("iteration", described)


def _read_limits(form: dict[str, str]) -> _Limits:
    """The limits in the form. Text that is no number is passed on, for the iteration to refuse.

    >>> _read_limits({"tol": " ", "maxSteps": "1e5"})
    _Limits(tol=None, max_steps=100000)
    """

    def number(text: str) -> Any:
        try:
            value = float(text)
        except ValueError:
            return text
        return int(value) if value.is_integer() else value

    steps = form["maxSteps"].strip()
    if re.fullmatch(r"\d{1,3}(,\d{3})+", steps):  # as the verdict writes its forecast
        steps = steps.replace(",", "")
    return _Limits(number(form["tol"]) if form["tol"].strip() else None, number(steps))


def _drawable(vector: list[float]) -> list[float]:
    return [finite(part) or 0.0 for part in vector]
