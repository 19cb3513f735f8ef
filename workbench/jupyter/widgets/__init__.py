"""The live views, as ipywidgets. Python holds the state; `extension/` draws it.

_view, _output, _background   what all share: messages, the saved output, and work on a thread
_kernel                       which cell is running, and when the kernel is interrupted
_canvas, _timeline, _cluster  the small widgets
_power_iteration, _matrices   the power iteration's
_workbench, _editing          the Workbench, and its commands that edit
_signature, _feeds, _run      what its steps feed and fetch, and the record of a run
_cell_record, _layers         the hand work that a cell keeps, and how an edited graph is packed
_panel                        what a tab can hook into; the modules named `_*_panel(s)` are tabs
_magics/                      `%%graph` and `%%trace`
"""

from workbench.jupyter.widgets.canvas import GraphCanvas
from workbench.jupyter.widgets.power_iteration import PowerIterationWidget
from workbench.jupyter.widgets.timeline import Timeline
from workbench.jupyter.widgets.workbench import Workbench

__all__ = ["GraphCanvas", "PowerIterationWidget", "Timeline", "Workbench"]
