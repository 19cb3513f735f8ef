"""Calling some kernels in a row, without generated code: for unfused clusters and for replays."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.ir.node import Node, output_edges
from workbench.ir.registry import Compute
from workbench.runtime.failures import blame


class Scheduled(NamedTuple):
    node: Node
    compute: Compute
    inputs: Sequence[str]
    outputs: Sequence[str]
    dead: list[str]
    """Dropped after the call, so that later temporaries take their memory."""


def schedule(
    kernels: Iterable[tuple[Node, Compute, Sequence[str]]], kept: Container[str] = ()
) -> list[Scheduled]:
    """From each node, its kernel and the tensors which that takes. `kept` are never dropped."""
    calls = [Scheduled(node, f, inputs, output_edges(node), []) for node, f, inputs in kernels]
    last_use = {tensor: call for call in calls for tensor in (*call.inputs, *call.outputs)}
    for tensor, call in last_use.items():
        if tensor not in kept:
            call.dead.append(tensor)
    return calls


def run_scheduled(
    calls: Sequence[Scheduled], given: Mapping[str, Any], targets: Mapping[str, Any]
) -> dict[str, Any]:
    """Gives the tensors that were kept. One that has a buffer in `targets` is copied there."""
    values = dict(given)
    for node, compute, inputs, outputs, dead in calls:
        try:
            result = compute(*[values[tensor] for tensor in inputs])
        except Exception as error:
            raise blame(node, error, {tensor: values[tensor] for tensor in inputs}) from error
        values.update(zip(outputs, result if isinstance(result, tuple) else [result], strict=False))
        for tensor in outputs:
            if tensor in targets:
                targets[tensor][...] = values[tensor]
        for tensor in dead:
            del values[tensor]
    return values
