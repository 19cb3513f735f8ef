"""The Workbench's Ops tab: its tables, and its roofline."""

from workbench.jupyter.widgets.panel import Panel
from workbench.trace.trace import Trace
from workbench.views.document import Document, document
from workbench.views.ops import ops_document
from workbench.views.roofline import roofline_document


class _EndedRunPanel(Panel):
    """Its document is made once for a run that has ended, when it is first needed."""

    _made: Document = document(run=0)

    def describe(self, trace: Trace) -> Document:
        raise NotImplementedError

    def was_reset(self) -> None:
        self.show(document(run=0))

    def save(self, snapshot: Document) -> None:
        snapshot["documents"][self.name] = self._latest()

    def _latest(self) -> Document:
        with self.bench._lock:
            run, made = self.bench._run, self._made
            if run.active or run.number == made["run"]:
                return made
            trace = run.trace(self.bench.session.devices)
        self._made = made = self.describe(trace) | {"run": run.number}
        return made


class OpsPanel(_EndedRunPanel):
    name = "ops"

    def describe(self, trace: Trace) -> Document:
        return ops_document(trace)

    def answer_ops(self) -> None:
        self.show(self._latest())


class RooflinePanel(_EndedRunPanel):
    """Its ceilings could not be measured while steps use the cores."""

    name = "roofline"

    def describe(self, trace: Trace) -> Document:
        return roofline_document(trace, ran_here=self.bench.session.executor.target is None)

    def answer_roofline(self) -> None:
        self.show(self._latest())
