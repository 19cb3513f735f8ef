"""The roofline in the Workbench's Ops tab."""

from workbench.views._document import Document, document
from workbench.views._roofline import roofline_document
from workbench.widgets._panel import Panel


class RooflinePanel(Panel):
    """It is made between runs, since the ceilings cannot be measured while steps use the cores."""

    name = "roofline"
    _made: Document = document(run=0)

    def answer_roofline(self) -> None:
        self.show(self._latest())

    def was_reset(self) -> None:
        self.show(document(run=0))

    def save(self, snapshot: Document) -> None:
        snapshot["documents"]["roofline"] = self._latest()

    def _latest(self) -> Document:
        with self.bench._lock:
            run, made, session = self.bench._run, self._made, self.bench.session
            if run.active or run.number == made["run"]:
                return made
            trace = run.trace(session.devices)
        ran_here = session._executor.target is None
        self._made = made = roofline_document(trace, ran_here) | {"run": run.number}
        return made
