"""A cluster's nodes, run one by one: for when it has no code, or that code's result is in doubt."""

from functools import partial
from typing import Any

from workbench.devices.device import Device
from workbench.graph.device_names import DeviceInfo
from workbench.graph.dtypes import Array
from workbench.graph.node import edge
from workbench.ops.plumbing import identity
from workbench.ops.registry import Compute
from workbench.passes.lowering import Cluster
from workbench.runtime.failures import blame
from workbench.runtime.kernel import Kernel

_HOST = Device(DeviceInfo("/device:CPU:0"))


class Unfused:
    def __init__(self, cluster: Cluster, device: Device = _HOST) -> None:
        self._cluster, self._device = cluster, device
        self._steps: list[tuple[Any, ...]] | None = None

    def __call__(self, *inputs: Array) -> list[Array]:
        cluster = self._cluster
        values = dict(zip(cluster.inputs, inputs, strict=True))
        if self._steps is None:
            self._steps = self._bind()
        for node, compute, dead in self._steps:
            arguments = [values[tensor] for tensor in node.data_inputs]
            try:
                result = compute(*arguments)
            except Exception as error:
                raise blame(node, error, {t: values[t] for t in node.data_inputs}) from error
            for index, part in enumerate(result if isinstance(result, tuple) else [result]):
                values[edge(node.name, index)] = part
            for tensor in dead:
                del values[tensor]
        # New arrays, as compiled code gives.
        return [self._device.xp.array(values[tensor]) for tensor in cluster.outputs]

    def _bind(self) -> list[tuple[Any, ...]]:
        cluster, device = self._cluster, self._device
        specs = dict(zip(cluster.inputs, cluster.input_specs, strict=True))
        last_reader = {tensor: node for node in cluster.nodes for tensor in node.data_inputs}
        steps = []
        for node in cluster.nodes:
            specs |= {edge(node.name, index): spec for index, spec in enumerate(node.outputs)}
            if node.op == "Const":
                compute: Compute = partial(identity, device.from_host(node.attrs["value"]))
            else:
                compute = Kernel(node, [specs[t] for t in node.data_inputs], device).bind(None)
            dead = {t for t in node.data_inputs if last_reader[t] is node} - {*cluster.outputs}
            steps.append((node, compute, dead))
        return steps
