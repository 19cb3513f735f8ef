"""The live views, as ipywidgets. Each is a thin `View` of a model; `extension/` draws it.

view                       what all share: messages, the saved output, and the kernel's state
workbench                  `Workbench`, `GraphCanvas` and `Timeline`, whose models are in `models/`
power_iteration, cluster   two small widgets, each with its model
"""

from workbench.jupyter.widgets.power_iteration import PowerIterationWidget
from workbench.jupyter.widgets.workbench import GraphCanvas, Timeline, Workbench

__all__ = ["GraphCanvas", "PowerIterationWidget", "Timeline", "Workbench"]
