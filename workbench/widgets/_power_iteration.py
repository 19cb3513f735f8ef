"""The power iteration, a step at a time, on any matrix."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.examples.power_iteration import PowerIteration, PowerIterationResult
from workbench.formats.matrices import parse_matrix
from workbench.views._document import Document, describe_device, document
from workbench.views._values import finite, number_text
from workbench.widgets import _matrices
from workbench.widgets._background import Background, Throttle
from workbench.widgets._matrices import Matrix
from workbench.widgets._view import View, describe_error, synced_document

_MOST_POINTS = 500
_TRAIL_LENGTH = 24  # the first vectors are kept, since that is when most of the turning happens
_WATCHED_STEPS = 40  # Play starts slowly enough to follow, and is at full speed after these
_FIRST_PAUSE = 0.3  # seconds


class PowerIterationWidget(View):
    """Type, pick or upload a matrix, and watch the power iteration look for its eigenvalue.

    `matrix` is a list of rows, an array, a sparse matrix or the path of a file.

    >>> widget = wb.PowerIterationWidget([[2, 1], [1, 2]])
    >>> widget.result is None  # until Step or Play is pressed
    True
    >>> widget.close()
    """

    _matrix_document = synced_document()
    _iteration_document = synced_document()

    def __init__(self, matrix: Any = None) -> None:
        self._lock = threading.RLock()
        self._background = Background()
        self._playing = False
        self._problem: str | None = None
        self._typed_problem: str | None = None  # why the text in the box was refused
        self._revision = 0
        self._begin(_matrices.given(matrix), "CPU:0")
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

    def _begin(self, matrix: Matrix, device: str) -> None:
        """A matrix that is refused changes nothing."""
        self._iteration = PowerIteration(matrix.values, device=device, emulate=True)
        self._matrix, self._device = matrix, device
        self._trail: list[list[float]] | None = None
        if np.shape(matrix.values) == (2, 2) and not np.iscomplexobj(matrix.values):
            self._trail = [self._iteration.vector().tolist()]

    def _restart(self, matrix: Matrix, device: str) -> None:
        self._background.stop_and_wait()
        with self._lock:
            previous = self._iteration
            self._begin(matrix, device)
            previous.close()
            self._typed_problem = None
            self._revision += 1
            self._draw_matrix()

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
        self._problem = None
        try:
            command()
        except Exception as error:
            self._problem = describe_error(error)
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
        if self._playing or self._typed_problem:
            return False
        if self._iteration.done:
            self._on_reset()
        return True

    def _on_pause(self) -> None:
        self._background.stop_and_wait()

    def _on_reset(self) -> None:
        self._restart(self._matrix, self._device)

    def _on_type(self, text: str) -> None:
        try:
            self._restart(Matrix(parse_matrix(text)), self._device)
        except WorkbenchError as error:
            self._background.stop_and_wait()
            self._typed_problem = str(error)

    def _on_pick(self, name: str) -> None:
        self._restart(_matrices.preset(name), self._device)

    def _on_upload(self, content: memoryview, name: str) -> None:
        self._restart(_matrices.uploaded(name, bytes(content)), self._device)

    def _on_place(self, device: str) -> None:
        self._restart(self._matrix, device)

    # Documents for the page.

    def _snapshot(self) -> Document:
        whole = super()._snapshot()
        if (iteration := whole["documents"]["iteration"])["state"] == "playing":
            whole["documents"]["iteration"] = iteration | {"state": "paused"}
        return whole

    def _draw_matrix(self) -> None:
        matrix = self._matrix
        self._matrix_document = document(
            text=matrix.text,
            revision=self._revision,
            description=matrix.description,
            preset=matrix.origin if matrix.origin in _matrices.PRESETS else None,
            presets=list(_matrices.PRESETS),
            devices=[describe_device(device) for device in self._iteration.session.devices],
            device=self._device,
            uploadLimit=_matrices.UPLOAD_LIMIT,
        )

    def _draw_iteration(self) -> None:
        with self._lock:
            history = self._iteration.history
            state = "playing" if self._playing else "paused" if history else "ready"
            verdict = ""
            if self._iteration.done:
                result = self._iteration.result()
                state, verdict = "converged" if result.converged else "failed", result.reason
            shown = history[:: -(len(history) // _MOST_POINTS + 1)][::-1]  # ends on the latest
            self._iteration_document = document(
                state=state,
                verdict=verdict,
                problem=self._problem or self._typed_problem,
                steps=[step.step for step in shown],
                eigenvalues=[finite(step.eigenvalue.real) for step in shown],
                residuals=[finite(step.residual) for step in shown],
                estimate=number_text(history[-1].eigenvalue, 8) if history else "",
                trail=None if self._trail is None else [_drawable(x) for x in self._trail],
            )


def _drawable(vector: list[float]) -> list[float]:
    return [finite(part) or 0.0 for part in vector]
