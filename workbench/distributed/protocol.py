"""What our client and our server agree on, besides the messages of workbench.proto."""

import os
import secrets

from workbench.ir.node import Node, Obstacle, TensorSpec
from workbench.jit import activity
from workbench.jit.inspection import ClusterCode
from workbench.ops.scoped import Field
from workbench.passes.lowering import Change, Cluster, Copy, Placement, ScopedBuffer
from workbench.runtime.explanation import Explanation

PROTOCOL = 2
"""Raise it whenever a message, or a record that travels in one, changes its meaning or fields."""

# The classes that a client makes from a reply.
ACTIVITY = (
    activity.ClusteringActivity,
    activity.ClusteringSummary,
    activity.ClusterSummary,
    activity.CompilationActivity,
    activity.OptimizationRemark,
)
EXPLANATION = (
    *(Explanation, Placement, Copy, Change, ClusterCode, Cluster, ScopedBuffer, Field),
    *(Node, TensorSpec, Obstacle),
)

_TOKEN = secrets.token_hex(8)


def this_process() -> str:
    """Equal only within one process, on any machine."""
    return f"{_TOKEN}-{os.getpid()}"
