"""A part of the Workbench that has a document, commands and a state of its own."""

from typing import TYPE_CHECKING, ClassVar

from workbench.views.document import Document, document

if TYPE_CHECKING:
    from workbench.jupyter.widgets.workbench import Workbench


class Panel:
    """The Workbench lists its panels, and declares `_NAME_document` for each.

    A message `{"type": "fix", "finding": 2}` from the page calls `on_fix(finding=2)`, and the
    Workbench shows what that raises. One that only asks for a document calls `answer_TYPE`.

    The hooks are called with the Workbench's lock held, on any thread, so they must be quick.
    What is slow belongs in an answer, which is asked for only while the panel is in view.
    """

    name: ClassVar[str]

    def __init__(self, bench: "Workbench") -> None:
        self.bench = bench

    def blank(self) -> Document:
        """Its document until it first shows one."""
        return document()

    def show(self, shown: Document) -> None:
        setattr(self.bench, f"_{self.name}_document", shown)

    def graph_changed(self) -> None:
        """The step was planned again: after an edit, or a change of feeds, fetches or JIT."""

    def run_started(self) -> None:
        """`bench._run` is new, and has no steps yet."""

    def before_steps(self) -> None:
        """On the run's thread, without the lock: wait here for work that would spoil its times."""

    def run_ended(self) -> None:
        """`bench._run` has all its steps, which may be none if the first one failed."""

    def was_reset(self) -> None:
        """The variables and feeds are back at their start, and `bench._run` is empty."""

    def save(self, snapshot: Document) -> None:
        """Put in `snapshot["documents"]` or `["answers"]` what a page with no kernel will ask for.

        Replace documents, and never change one. The lock is not held.
        """

    def close(self) -> None:
        """Let go of threads and sessions. The lock is not held."""
