"""A cluster's nodes, run one by one: for when it has no code, or that code's result is in doubt."""

from functools import partial

from workbench.devices.device import Device
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, output_specs
from workbench.ir.registry import Compute
from workbench.ops.plumbing import identity
from workbench.passes.lowering import Cluster
from workbench.runtime.kernel import Kernel
from workbench.runtime.one_by_one import Scheduled, run_scheduled, schedule

_HOST = Device(DeviceInfo("/device:CPU:0"))


class Unfused:
    def __init__(self, cluster: Cluster, device: Device = _HOST) -> None:
        self._cluster, self._device = cluster, device
        self._calls: list[Scheduled] | None = None

    def __call__(self, *inputs: Array) -> list[Array]:
        cluster = self._cluster
        if self._calls is None:
            self._calls = self._bind()
        values = run_scheduled(self._calls, dict(zip(cluster.inputs, inputs, strict=True)), {})
        # New arrays, as compiled code gives.
        return [self._device.xp.array(values[tensor]) for tensor in cluster.outputs]

    def _bind(self) -> list[Scheduled]:
        cluster, device = self._cluster, self._device
        specs = dict(zip(cluster.inputs, cluster.input_specs, strict=True))
        specs |= output_specs(cluster.nodes)

        def kernel(node: Node) -> Compute:
            if node.op == "Const":
                return partial(identity, device.from_host(node.attrs["value"]))
            return Kernel(node, [specs[tensor] for tensor in node.data_inputs], device).bind(None)

        return schedule(((n, kernel(n), n.data_inputs) for n in cluster.nodes), {*cluster.outputs})
