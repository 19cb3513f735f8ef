"""The Workbench's Ops tab."""

from workbench.views._document import Document, document
from workbench.views._ops import ops_document
from workbench.widgets._panel import Panel


class OpsPanel(Panel):
    """The tables are made once for a run that has ended, when they are first needed."""

    name = "ops"
    _made: Document = document(run=0)

    def answer_ops(self) -> None:
        self.show(self._latest())

    def was_reset(self) -> None:
        self.show(document(run=0))

    def save(self, snapshot: Document) -> None:
        snapshot["documents"]["ops"] = self._latest()

    def _latest(self) -> Document:
        with self.bench._lock:
            run, made = self.bench._run, self._made
            if run.active or run.number == made["run"]:
                return made
            trace = run.trace(self.bench.session.devices)
        self._made = made = ops_document(trace) | {"run": run.number}
        return made
