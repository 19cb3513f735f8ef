"""From Python to nodes: the builders, NumPy on tensors, gradients and optimisers.

builders, nn             the functions that people build graphs with
numpy_layer/             operators and NumPy's functions on tensors
gradients, dependence    the backward walk, and what it needs to know of a graph
optimizers               the nodes of a training step
"""

from workbench import ops  # noqa: F401 (it fills the registry)
from workbench.frontend import numpy_layer  # noqa: F401 (it fills the tensors' dispatch table)
