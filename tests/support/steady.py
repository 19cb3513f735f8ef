"""A machine with round costs, so that no load on this one can change what the model answers."""

import math

from workbench.analysis.prediction import machine
from workbench.analysis.prediction.op_times import OpTimes
from workbench.analysis.prediction.schedule import Overheads
from workbench.ops.costs import node_cost


class SteadyMachine:
    made, cores = math.inf, 2

    def overheads(self, device):
        return Overheads(20_000, 15_000, 5_000, 10_000 * (device.type == "GPU"))

    def copy_ns(self, nbytes, direction, device):
        return 1000 + nbytes / 10


def _op_ns(times, node, nodes, device):
    """50 GFLOP/s, and 10 GB/s."""
    flops, nbytes = node_cost(node, nodes) or (0, 0)
    return 1000 + flops / 50 + nbytes / 10


def _unfused_ns(times, name, device):
    return _op_ns(times, times.sized[name], times.sized, device) if name in times.sized else 0


def use_steady_costs(monkeypatch):
    monkeypatch.setattr(machine, "_latest", SteadyMachine())
    monkeypatch.setattr(OpTimes, "ns", _op_ns)
    monkeypatch.setattr(OpTimes, "unfused_ns", _unfused_ns)
