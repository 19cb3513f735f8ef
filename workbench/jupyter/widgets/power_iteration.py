"""The power iteration, a step at a time, on any matrix.

The *form* is the text in the page's boxes, kept exactly as it was typed. The iteration is always
of the last form that could be used. While the two differ, nothing runs and the results are old.
"""

import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.examples.power_iteration import PowerIteration, PowerIterationResult
from workbench.jupyter.widgets import matrices
from workbench.jupyter.widgets.background import Background, Throttle
from workbench.jupyter.widgets.matrices import Matrix
from workbench.jupyter.widgets.view import View, describe_error, synced_document
from workbench.views.document import Document, describe_device, document
from workbench.views.values import finite

_MAX_POINTS = 500
_TRAIL_LENGTH = 24  # the first vectors are kept, since that is when most of the turning happens
_WATCHED_STEPS = 40  # Play starts slowly enough to follow, and is at full speed after these
_FIRST_PAUSE = 0.3  # seconds


class _Limits(NamedTuple):
    tol: float | None
    max_steps: int


class PowerIterationWidget(View):
    """Type, pick or upload a matrix, and watch the power iteration look for its eigenvalue.

    `matrix` is a list of rows, an array, a sparse matrix or the path of a file. `tol` and
    `max_steps` are `power_iteration`'s, and can be changed on the page.

    >>> widget = wb.PowerIterationWidget([[2, 1], [1, 2]])
    >>> widget.result is None  # until Step or Play is pressed
    True
    >>> widget.close()
    """

    _matrix_document = synced_document()
    _iteration_document = synced_document()

    def __init__(
        self, matrix: Any = None, *, tol: float | None = None, max_steps: int = 10_000
    ) -> None:
        self._lock = threading.RLock()
        self._background = Background()
        self._playing = False
        self._problem: str | None = None
        self._form_problem: str | None = None  # why the form cannot be used
        self._upload_was_refused = False
        self._begin(matrices.given(matrix), _Limits(tol, max_steps), "CPU:0")
        self._form = {
            "text": self._matrix.text,
            "tol": "" if tol is None else str(float(tol)),
            "maxSteps": str(max_steps),
        }
        super().__init__("power-iteration")
        self._draw_matrix()
        self._draw_iteration()

    @property
    def result(self) -> PowerIterationResult | None:
        """The outcome so far, as `power_iteration` gives it. None before the first step."""
        with self._lock:
            return self._iteration.result() if self._iteration.history else None

    def close(self) -> None:
        """Stop, free the iteration's session, and leave the page."""
        self._background.stop_and_wait()
        self._iteration.close()
        super().close()

    def _begin(self, matrix: Matrix, limits: _Limits, device: str) -> None:
        """What is refused changes nothing."""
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

    def _restart(self, matrix: Matrix, limits: _Limits, device: str) -> None:
        self._background.stop_and_wait()
        with self._lock:
            previous = self._iteration
            self._begin(matrix, limits, device)
            previous.close()

    def _fill_in(self, texts: dict[str, str]) -> None:
        """Keep the texts in any case, and start again if they say something new that can run."""
        self._form |= texts
        text, limits = self._form["text"], _read_limits(self._form)
        try:
            matrix = self._matrix if text == self._matrix.text else matrices.typed(text)
            if matrix is not self._matrix or limits != self._limits:
                self._restart(matrix, limits, self._device)
            self._form_problem = None
        except WorkbenchError as error:
            self._background.stop_and_wait()
            self._form_problem = str(error)

    def _replace(self, matrix: Matrix) -> None:
        self._restart(matrix, self._limits, self._device)
        self._fill_in({"text": matrix.text})

    def _step(self) -> None:
        with self._lock:
            self._iteration.step()
            if self._trail is not None:
                self._trail[_TRAIL_LENGTH:] = [self._iteration.vector().tolist()]

    def _play(self) -> None:
        redraw = Throttle(self._draw_iteration)
        try:
            pause = 0.0
            while not (self._iteration.done or self._background.stopping.wait(pause)):
                self._step()
                redraw()
                pause = (
                    _FIRST_PAUSE * max(1 - len(self._iteration.history) / _WATCHED_STEPS, 0) ** 2
                )
        except Exception as error:
            self._problem = describe_error(error)
        finally:
            with self._lock:
                self._playing = False
                self._draw_iteration()

    # Commands from the page.

    def _carry_out(self, command: Callable[[], None]) -> None:
        self._problem, self._upload_was_refused = None, False
        try:
            command()
        except Exception as error:
            self._problem = describe_error(error)
        self._draw_matrix()
        self._draw_iteration()

    def _on_step(self) -> None:
        if self._may_start():
            self._step()

    def _on_play(self) -> None:
        if self._may_start():
            self._playing = True
            self._background.start(self._play)

    def _may_start(self) -> bool:
        """Never iterate on another matrix than the one in the box. After the end, begin again."""
        if self._playing or self._form_problem:
            return False
        if self._iteration.done:
            self._on_reset()
        return True

    def _on_pause(self) -> None:
        self._background.stop_and_wait()

    def _on_reset(self) -> None:
        self._restart(self._matrix, self._limits, self._device)

    def _on_type(self, form: dict[str, str]) -> None:
        self._fill_in(form)

    def _on_pick(self, name: str) -> None:
        self._replace(matrices.preset(name))

    def _on_upload(self, content: memoryview, name: str) -> None:
        try:
            self._replace(matrices.uploaded(name, bytes(content)))
        except WorkbenchError:
            self._upload_was_refused = True
            raise

    def _on_place(self, device: str) -> None:
        self._restart(self._matrix, self._limits, device)

    # Documents for the page.

    def _snapshot(self) -> Document:
        whole = super()._snapshot()
        if (iteration := whole["documents"]["iteration"])["state"] == "playing":
            whole["documents"]["iteration"] = iteration | {"state": "paused"}
        return whole

    def _draw_matrix(self) -> None:
        matrix = self._matrix
        is_shown = self._form["text"] == matrix.text
        self._matrix_document = document(
            **self._form,
            usualTol=f"{self._iteration.tol:g}" if self._limits.tol is None else "",
            description=matrix.description if is_shown else "",
            note=matrix.note if is_shown else "",
            preset=matrix.origin if is_shown and matrix.origin in matrices.PRESETS else None,
            presets=list(matrices.PRESETS),
            devices=[describe_device(device) for device in self._iteration.session.devices],
            device=self._device,
            uploadLimit=matrices.UPLOAD_LIMIT,
        )

    def _draw_iteration(self) -> None:
        with self._lock:
            history = self._iteration.history
            state = "playing" if self._playing else "paused" if history else "ready"
            verdict = ""
            if self._iteration.done:
                result = self._iteration.result()
                state, verdict = "converged" if result.converged else "failed", result.reason
            shown = history[:: -(len(history) // _MAX_POINTS + 1)][::-1]  # ends on the latest
            self._iteration_document = document(
                state=state,
                verdict=verdict,
                problem=self._problem or self._form_problem,
                refused=self._upload_was_refused or self._form_problem is not None,
                steps=[step.step for step in shown],
                eigenvalues=[finite(step.eigenvalue.real) for step in shown],
                isComplex=np.iscomplexobj(self._matrix.values),
                residuals=[finite(step.residual) for step in shown],
                estimate=self._iteration._estimate_text() if history else "",
                trail=None if self._trail is None else [_drawable(x) for x in self._trail],
            )


def _read_limits(form: dict[str, str]) -> _Limits:
    """What is no number is passed on as it is, for the iteration to refuse in its own words.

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
