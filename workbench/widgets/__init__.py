"""The live views, as ipywidgets. Python holds the state; `extension/` draws it."""

from workbench.widgets._canvas import GraphCanvas
from workbench.widgets._power_iteration import PowerIterationWidget
from workbench.widgets._timeline import Timeline
from workbench.widgets._workbench import Workbench

__all__ = ["GraphCanvas", "PowerIterationWidget", "Timeline", "Workbench"]
