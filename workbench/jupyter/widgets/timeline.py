"""The timeline on its own."""

import threading
from typing import Any

import traitlets

from workbench.jupyter.widgets.view import SelectingView, require, synced_document
from workbench.trace.trace import Trace
from workbench.views.timeline import timeline_document


class Timeline(SelectingView):
    """A trace with a lane per device and stream. Assign to `trace` to show another.

    >>> with wb.Graph() as g:
    ...     y = -wb.placeholder("float32", name="x")
    >>> timeline = wb.Timeline()
    >>> timeline.trace = wb.Session(g).trace(y, {"x": 2}, steps=3)
    """

    trace = traitlets.Any(None, allow_none=True, help="The trace shown, or None.")
    _timeline_document = synced_document()

    def __init__(self, trace: Trace | None = None, **traits: Any) -> None:
        self._lock = threading.Lock()
        empty = timeline_document(Trace())
        super().__init__("timeline", _timeline_document=empty, **traits)
        self.trace = trace

    @traitlets.validate("trace")
    def _check_trace(self, proposal: Any) -> Any:
        if proposal.value is not None:
            require(proposal.value, Trace, "A Timeline's trace")
        return proposal.value

    @traitlets.observe("trace")
    def _redraw(self, _: object) -> None:
        self._timeline_document = timeline_document(self.trace or Trace())
