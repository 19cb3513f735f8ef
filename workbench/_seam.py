"""The one way for a package to call a package that is built on top of it.

Imports run in one direction. A convenience such as `Trace.save` points the other way, so it is
listed here and imported on first use. That also keeps plotly and SciPy out of `import workbench`.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "find_tensor": "workbench.ops.builders",
    "span_costs": "workbench.ops.span_costs",
    "findings_of": "workbench.findings",
    "connect_nodes": "workbench.ops.editing.connecting",
    "rename_node": "workbench.ops.editing.naming",
    "remove_nodes": "workbench.ops.editing.naming",
    "Model": "workbench.prediction.model",
    "suggest_placement": "workbench.prediction.suggest",
    "suggestion_html": "workbench.views._prediction",
    "sweep_figure": "workbench.views._sweep",
    "sweep_mimebundle": "workbench.views._sweep",
    "RemoteExecutor": "workbench.distributed.client",
    "save_graph": "workbench.formats.graph_files",
    "to_python": "workbench.formats.python_source",
    "write_atomically": "workbench.formats.atomic",
    "write_html": "workbench.views._html",
    "write_svg": "workbench.views._html",
    "graph_mimebundle": "workbench.views._outputs",
    "frame_html": "workbench.views._debug_html",
    "load_variables": "workbench.formats.variables",
    "save_variables": "workbench.formats.variables",
    "save_chrome_trace": "workbench.formats.chrome_trace",
    "roofline": "workbench.runtime.roofline",
    "roofline_figure": "workbench.views._roofline",
    "roofline_mimebundle": "workbench.views._roofline",
    "memory_figure": "workbench.views._memory",
    "timeline_figure": "workbench.views.timeline_figure",
    "trace_mimebundle": "workbench.views._outputs",
    "comparison_text": "workbench.views._comparison",
    "comparison_html": "workbench.views._comparison",
    "show_cluster": "workbench.widgets._cluster",
}


def reach(name: str) -> Any:
    return getattr(import_module(_HOMES[name]), name)
