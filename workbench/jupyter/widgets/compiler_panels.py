"""The Passes and Code tabs, whose documents are made only while they are open."""

from workbench.jupyter.widgets.panel import Panel
from workbench.jupyter.widgets.view import names_of_views
from workbench.views.code import code_document
from workbench.views.document import Document
from workbench.views.passes import passes_document


class PassesPanel(Panel):
    name = "passes"

    def blank(self) -> Document:
        return passes_document()

    def answer_passes(self, stage: str | None) -> None:
        bench = self.bench
        self.show(passes_document(bench.graph, bench.session.devices, bench._explanation, stage))


class CodePanel(Panel):
    name = "code"

    def blank(self) -> Document:
        return code_document()

    def answer_code(self, cluster: str | None, form: str) -> None:
        bench, taken = self.bench, names_of_views()
        self.show(code_document(bench._explanation, cluster, form, graph=bench.graph, taken=taken))
