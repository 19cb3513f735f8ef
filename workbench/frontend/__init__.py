"""From Python to nodes: the builders, NumPy on tensors, gradients and optimisers."""

from workbench import ops  # noqa: F401 (it fills the registry)
from workbench.frontend import numpy_layer  # noqa: F401 (it fills the tensors' dispatch tables)
