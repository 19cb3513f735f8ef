"""`register_device`: a user's function becomes a kind of device.

The device is an emulated accelerator, with memory, streams and copies of its own. The function is
its arithmetic: every op that is placed there runs through it.
"""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.base.checks import check_count
from workbench.devices.discovery import MAX_DEVICES
from workbench.devices.emulated import EmulatedGpu
from workbench.devices.registry import KINDS, DeviceKind
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.graph.redefinition import redefining
from workbench.ir.device_names import allow_short_name
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import OPS, Compute, lookup
from workbench.ir.shapes import compatible, is_known
from workbench.ops.custom_kernel import describe_failure
from workbench.passes.patterns import spellings

_PLUMBING = {"Const", "Identity", "IdentityN", "NoOp", "Placeholder", "_Arg"}
_registered: dict[str, "CustomDevice"] = {}


def register_device(
    name: str, *, ops: Collection[str] | None = None, count: int = 1
) -> Callable[[Callable[..., Any]], "CustomDevice"]:
    """A decorator that adds `count` emulated devices of the type `name` to each new session.

    The function is called as `function(node, kernel, *inputs)`, and returns the node's result.
    `kernel(*inputs)` is what a CPU would give. With `ops`, the device has kernels only for those.

    >>> @wb.register_device("NPU", ops=["Mul"])
    ... def npu(node, kernel, *inputs):
    ...     "It computes in float16."
    ...     return kernel(*[x.astype("float16") for x in inputs]).astype(inputs[0].dtype)
    >>> with wb.Graph() as g, wb.device("npu:0"):
    ...     y = wb.placeholder("float32", name="x") * 1.5
    >>> float(wb.Session(g).run(y, {"x": 2049}))
    3072.0
    >>> npu.remove()
    """
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,31}", name)):
        raise InvalidArgumentError(
            f'A device type is up to 32 letters and digits, as in @wb.register_device("NPU"), '
            f"not {name!r}."
        )
    if name.upper() in ("CPU", "GPU", "CUDA", "DEVICE", "JOB", "REPLICA", "TASK"):
        raise InvalidArgumentError(f"{name!r} is a built-in word in device names. Choose another.")
    if isinstance(ops, str) or not isinstance(ops, Collection | None):
        example = ops if isinstance(ops, str) else "MatMul"
        raise InvalidArgumentError(f"`ops` is a list of names, such as ops=[{example!r}].")
    check_count("count", count, 1, MAX_DEVICES)
    known = None if ops is None else frozenset(n for op in ops for n in spellings(lookup(op).name))

    def register(function: Callable[..., Any]) -> CustomDevice:
        if not callable(function):
            raise InvalidArgumentError(f"A device is made of a function, not of {function!r}.")
        device = CustomDevice(name.upper(), function, known)
        with redefining():
            _registered[device.name] = device
            allow_short_name(device.name)
            KINDS[device.name, True] = DeviceKind(
                _Accelerator, device.name, device._missing_kernel, in_each_session=count
            )
        return device

    return register


class CustomDevice:
    """What `register_device` gives."""

    def __init__(self, name: str, function: Callable[..., Any], ops: frozenset[str] | None) -> None:
        self.name = name
        self._function, self._ops = function, ops

    def remove(self) -> None:
        """New sessions no longer get the device. Those that have it keep it."""
        if _registered[self.name] is self:
            KINDS[self.name, True] = KINDS[self.name, True]._replace(in_each_session=0)

    def __repr__(self) -> str:
        return f"<CustomDevice {self.name}>"

    def _missing_kernel(self, node: Node) -> str | None:
        if self._ops is None or node.op in self._ops or not _computes(node):
            return None
        return f"{node.op} has no {self.name} kernel"

    def _run(self, node: Node, kernel: Compute, *inputs: Any) -> Any:
        """The function gets copies, and its result is copied, so it may write over or keep them."""
        specs = node.outputs
        if not (all(is_known(spec.shape) for spec in specs) or OPS[node.op].is_stateful):
            specs = _specs_of(_arrays(kernel(*inputs)))  # only the op knows these shapes
        try:
            results = _arrays(result := self._function(node, kernel, *map(np.array, inputs)))
        except (MemoryError, WorkbenchError):
            raise
        except Exception as error:
            problem = describe_failure(error, self._function)
            raise InvalidArgumentError(f"the device's function raised {problem}") from error
        given = _specs_of(results)
        if len(given) != len(specs) or not all(
            ours.dtype == spec.dtype and compatible(ours.shape, spec.shape)
            for ours, spec in zip(given, specs, strict=True)
        ):
            raise InvalidArgumentError(
                f"the device's function gave {'None' if result is None else _listed(given)}, and "
                f"the node makes {_listed(specs)}. Return that, with .astype if need be"
            )
        return tuple(results) if len(results) > 1 else results[0]


class _Accelerator(EmulatedGpu):
    adapts = True

    def adapt(self, node: Node, kernel: Compute) -> Compute:
        """The function is looked up for each plan, so running its cell again takes effect."""
        return (
            partial(_registered[self.info.type]._run, node, kernel) if _computes(node) else kernel
        )


def _computes(node: Node) -> bool:
    """Every device can hold a tensor or a variable, and pass one on."""
    op = OPS[node.op]
    return bool(node.outputs) and not (node.op in _PLUMBING or op.is_variable or op.writes_variable)


def _arrays(result: Any) -> list[Array]:
    return [np.array(value) for value in (result if isinstance(result, tuple) else [result])]


def _specs_of(arrays: Sequence[Array]) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(array.dtype, array.shape) for array in arrays)


def _listed(specs: Sequence[TensorSpec]) -> str:
    return ", ".join(map(str, specs))
