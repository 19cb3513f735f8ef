"""A dataflow graph runtime that you can see inside.

>>> with wb.Graph() as g:
...     x = wb.placeholder("float32", (2, 1), name="x")
...     y = wb.matmul([[3, 2], [-1, 0]], x, name="y")
>>> wb.Session(g).run(y, {x: [[1], [1]]}).tolist()
[[5.0], [-1.0]]
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from workbench import errors
from workbench.api.capture import capture
from workbench.api.custom_devices import register_device
from workbench.api.custom_ops import register_op
from workbench.api.session import Session
from workbench.frontend.builders import (
    all_reduce,
    assign,
    constant,
    control_dependencies,
    identity,
    matmul,
    op,
    placeholder,
    random_normal,
    random_uniform,
    sparse_constant,
    variable,
)
from workbench.frontend.gradients import gradients
from workbench.frontend.nn import (
    avg_pool,
    conv2d,
    cross_entropy,
    max_pool,
    relu,
    sigmoid,
    softmax,
)
from workbench.frontend.optimizers import SGD, Adam
from workbench.graph.graph import Graph
from workbench.graph.scope import device, name_scope
from workbench.graph.tensor import Tensor
from workbench.ir.function import Function
from workbench.ir.node import Node
from workbench.jit.activity import (
    ClusteringActivity,
    CompilationActivity,
    OptimizationRemark,
    add_activity_listener,
)
from workbench.passes.custom_passes import register_pass, rewrite
from workbench.passes.custom_rules import register_rule
from workbench.trace.span import Span
from workbench.trace.trace import Trace
from workbench.trace.tracer import DeviceTracer

# Most of these need SciPy, protobuf, gRPC or Jupyter, so they are imported on first use.
_LAZY = {
    "compare": "workbench.analysis.comparison",
    "load_graph": "workbench.formats.graph_files",
    "load_matrix": "workbench.formats.matrices",
    "load_trace": "workbench.formats.traces",
    "power_iteration": "workbench.examples.power_iteration",
    "Cluster": "workbench.distributed.cluster",
    "ClusterWidget": "workbench.jupyter.widgets.cluster",
    "GpuSpec": "workbench.analysis.prediction.gpus",
    "sweep": "workbench.api.sweep",
    "GraphCanvas": "workbench.jupyter.widgets",
    "PowerIterationWidget": "workbench.jupyter.widgets",
    "Timeline": "workbench.jupyter.widgets",
    "Workbench": "workbench.jupyter.widgets",
}

if _TYPE_CHECKING:
    from workbench.analysis.comparison import compare
    from workbench.analysis.prediction.gpus import GpuSpec
    from workbench.api.sweep import sweep
    from workbench.distributed.cluster import Cluster
    from workbench.examples.power_iteration import power_iteration
    from workbench.formats.graph_files import load_graph
    from workbench.formats.matrices import load_matrix
    from workbench.formats.traces import load_trace
    from workbench.jupyter.widgets import GraphCanvas, PowerIterationWidget, Timeline, Workbench
    from workbench.jupyter.widgets.cluster import ClusterWidget
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            message = f"module 'workbench' has no attribute {name!r}"
            if name[:1].islower() and callable(vars(_import_module("numpy")).get(name)):
                message += f". Try np.{name}: NumPy's own functions build nodes from tensors."
            raise AttributeError(message)
        return getattr(_import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted(__all__)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext workbench` calls this, and gets the cell magics `%%graph` and `%%trace`."""
    _import_module("workbench.jupyter.magics").register(shell)


__all__ = [
    "SGD",
    "Adam",
    "Cluster",
    "ClusterWidget",
    "ClusteringActivity",
    "CompilationActivity",
    "DeviceTracer",
    "Function",
    "GpuSpec",
    "Graph",
    "GraphCanvas",
    "Node",
    "OptimizationRemark",
    "PowerIterationWidget",
    "Session",
    "Span",
    "Tensor",
    "Timeline",
    "Trace",
    "Workbench",
    "add_activity_listener",
    "all_reduce",
    "assign",
    "avg_pool",
    "capture",
    "compare",
    "constant",
    "control_dependencies",
    "conv2d",
    "cross_entropy",
    "device",
    "errors",
    "gradients",
    "identity",
    "load_graph",
    "load_matrix",
    "load_trace",
    "matmul",
    "max_pool",
    "name_scope",
    "op",
    "placeholder",
    "power_iteration",
    "random_normal",
    "random_uniform",
    "register_device",
    "register_op",
    "register_pass",
    "register_rule",
    "relu",
    "rewrite",
    "sigmoid",
    "softmax",
    "sparse_constant",
    "sweep",
    "variable",
]  # fmt: skip
