"""Predict, then measure: the step that is expected, set against the one that was run.

A prediction and a sweep time ops, so they work on a thread of their own, and never while a
run does: each would spoil the other's times.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.analysis.prediction.gpus import GPUS
from workbench.analysis.prediction.predictor import Predictor
from workbench.analysis.prediction.resizing import Axis, Resizer, Workload
from workbench.analysis.prediction.suggestion import Suggestion, suggest
from workbench.api.session import Session
from workbench.api.sweep import Line, lines_for, sweep_axis
from workbench.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from workbench.ir.device_names import parse_device
from workbench.jupyter.models.base import Background, Throttle, describe_error
from workbench.jupyter.models.panels import Panel
from workbench.jupyter.models.run import Setup
from workbench.runtime.executor import LocalExecutor
from workbench.views.documents import VERSION
from workbench.views.documents.snapshots import Snapshot
from workbench.views.documents.traces import PredictionDocument
from workbench.views.prediction import measured_document, predicted_document, suggestion_document
from workbench.views.sweep import sweep_document

if TYPE_CHECKING:
    from workbench.jupyter.models.workbench import WorkbenchModel

_WHAT_IF = ("suggestion", "axes", "axis", "sweep", "problem")  # what a search or a sweep finds


class _Question(NamedTuple):
    """All that an answer depends on."""

    setup: Setup
    shapes: list[tuple[int, ...]]
    gpu: str | None


class _Abandoned(Exception):
    """Ends a job whose answer nobody wants any more."""


_Report = Callable[..., None]
"""Takes how far a job has come, and what it has found. It raises once nobody wants that."""
_Job = Callable[[Workload, _Report], None]


class PredictionPanel(Panel):
    name = "prediction"

    def __init__(self, model: "WorkbenchModel") -> None:
        super().__init__(model)
        self._worker = Background()
        self._working = self._on = False
        self._gpu: str | None = None
        self._question: _Question | None = None
        self._job: _Job | None = None  # a search or a sweep, while it is wanted
        self._share = 0.0
        self._found: dict[str, Any] = {}  # for this question

    # Hooks.

    def graph_changed(self) -> None:
        self._ask_again()

    def run_started(self) -> None:
        self._job = None
        self._drop("measured")

    def before_steps(self) -> None:
        self._worker.wait()

    def run_ended(self) -> None:
        self._compare()
        self._draw()

    def was_reset(self) -> None:
        self._found.pop("measured", None)
        self._ask_again()

    def save(self, snapshot: Snapshot) -> None:
        documents = snapshot["documents"]
        documents["prediction"] = documents["prediction"] | {"share": None}

    def close(self) -> None:
        with self.model.lock:
            self._on, self._job, self._question = False, None, None
        self._worker.wait()

    # Commands.

    def switch(self, on: bool, gpu: str | None) -> None:
        if gpu is not None and gpu not in GPUS:
            raise InvalidArgumentError(f"There is no GPU {gpu!r}. Pick one of {', '.join(GPUS)}.")
        with self.model.lock:
            self._on, self._gpu = bool(on), gpu
            self._drop("prediction", "predicted", "measured", "problem")
            self._ask_again()
        self.answer()

    def suggest(self) -> None:
        self._begin(self._suggest)

    def sweep(self, axis: int | None = None) -> None:
        """Without an axis, it only lists those that can be varied, for the user to choose from."""
        if axis is None:
            return self._begin(self._list_axes)
        with self.model.lock:
            self.model.catch_up()
            axes = self._found.get("axes", ())
            if axis not in range(len(axes)):
                raise FailedPreconditionError("The step has changed since. Press Sweep again.")
            self._begin(partial(self._sweep, axes[axis]), axes=axes, axis=axis)

    def halt(self) -> None:
        with self.model.lock:
            self._job = None
            self._draw()

    def dismiss(self) -> None:
        with self.model.lock:
            self._job = None
            self._drop(*_WHAT_IF)

    def apply_suggestion(self) -> None:
        with self.model.lock:
            self.model.catch_up()
            if "suggestion" not in self._found:
                raise FailedPreconditionError("The step has changed since. Press Suggest again.")
            self._found["suggestion"].apply()
            self.model.draw_graph()

    def answer(self) -> None:
        with self.model.lock:
            if not self._working and self._next_job():
                self._working = True
                self._worker.start(self._work)

    def _begin(self, job: _Job, **kept: object) -> None:
        with self.model.lock:
            self.model.catch_up()
            if self.model.run.active or self.model.explanation is None:
                raise FailedPreconditionError("This needs a step that can run, and is not running.")
            self._job, self._share = job, 0
            self._drop(*_WHAT_IF, **kept)
            self.answer()

    # The thread that works out the answers.

    def _next_job(self) -> _Job | None:
        if self.model.run.active or self.model.explanation is None:
            return None
        lacking = self._on and self._found.keys().isdisjoint(["prediction", "problem"])
        return self._predict if lacking else self._job

    def _work(self) -> None:
        while True:
            with self.model.lock:
                if (job := self._next_job()) is None:
                    self._working = False
                    return
                self.model.catch_up()
                assert self._question is not None, "a graph that can run has been asked about"
                workload = Workload(copy.copy(self.model.graph), *self.model.signature.request())
                report = partial(self._report, job, self._question, Throttle(self._draw))
            with suppress(_Abandoned):
                try:
                    job(workload, report)
                except Exception as error:
                    report(1, problem=describe_error(self.model.signature.in_own_words(error)))
            with self.model.lock:
                if self._job is job or "problem" in self._found:
                    self._job = None
                self._compare()
                self._draw()

    def _report(
        self, job: _Job, asked: _Question, redraw: Throttle, share: float, **found: object
    ) -> None:
        """Take a job's findings, or end it if the question or the graph has changed since."""
        with self.model.lock:
            is_edited = asked.setup.edits != self.model.graph.store.edits
            if self._question != asked or is_edited or job not in (self._job, self._predict):
                raise _Abandoned
            self._share = share if job is self._job else 0
            self._found |= found
            redraw()

    def _predict(self, workload: Workload, report: _Report) -> None:
        _, fetches, feeds, targets = workload
        prediction = self.model.session.predict(fetches, feeds, targets=targets, gpu=self._gpu)
        report(1, prediction=prediction, predicted=predicted_document(prediction))

    def _suggest(self, workload: Workload, report: _Report) -> None:
        predictor = Predictor(self.model.session.executor, *workload[1:], self._gpu)
        report(1, suggestion=suggest(predictor, self.model.graph, report))

    def _list_axes(self, workload: Workload, report: _Report) -> None:
        _options_of(self.model.session)  # a remote session says no before anything is chosen
        report(1, axes=Resizer(workload).axes(), axis=0)

    def _sweep(self, axis: Axis, workload: Workload, report: _Report) -> None:
        session = self.model.session
        lines, host = lines_for(None, self._gpu, session.devices), parse_device(session.devices[0])
        if not all(parse_device(node.device).agrees_with(host) for node in workload.graph):
            lines["As placed"] = Line({}, self._gpu)
        for share, sweep in sweep_axis(workload, axis, lines, _options_of(session)):
            report(share, sweep=sweep and {**sweep_document(sweep), "varied": str(axis)})

    # The document.

    def _ask_again(self) -> None:
        shapes = [value.shape for value in self.model.signature.request().feeds.values()]
        if (question := _Question(self.model.explained, shapes, self._gpu)) != self._question:
            self._question, self._job, self._found = question, None, {}
        self._draw()

    def _compare(self) -> None:
        run, prediction = self.model.run, self._found.get("prediction")
        if prediction is not None and not run.active and run.setup == self.model.explained:
            self._found["measured"] = measured_document(prediction, run.since_last_change().trace())

    def _drop(self, *names: str, **instead: object) -> None:
        self._found = {name: kept for name, kept in self._found.items() if name not in names}
        self._found |= instead
        self._draw()

    def _draw(self) -> None:
        found = self._found.get
        suggestion: Suggestion | None = found("suggestion")
        shown = PredictionDocument(
            version=VERSION,
            on=self._on,
            gpu=self._gpu,
            gpus=list(GPUS),
            predicted=found("predicted") if self._on else None,
            measured=found("measured") if self._on else None,
            share=None if self._job is None else self._share,
            suggestion=None if suggestion is None else suggestion_document(suggestion),
            axes=[*map(str, found("axes", ()))],
            axis=found("axis"),
            sweep=found("sweep"),
            problem=found("problem"),
        )
        self.show(shown)


def _options_of(session: Session) -> dict[str, Any]:
    """The arguments for a session like this one."""
    if not isinstance(executor := session.executor, LocalExecutor):
        target = executor.target
        raise UnimplementedError(
            f"Sweep times steps in this process, and these run at {target}. To time them there, "
            f"call wb.sweep(build, sizes, target={target!r})."
        )
    kinds = [device.type for device in session.devices]
    emulate = any(device.emulated for device in session.devices if device.type == "GPU")
    counts = {"cpus": kinds.count("CPU"), "gpus": kinds.count("GPU"), "emulate": emulate}
    return counts | executor.options._asdict()
