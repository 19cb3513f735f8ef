"""What all documents share. `extension/src/documents.ts` declares their fields."""

from typing import Any, TypeAlias

from workbench.graph.device_names import DeviceInfo
from workbench.trace.foreign import ForeignDevice

Document: TypeAlias = dict[str, Any]

VERSION = 2
"""Raise it with any change that the views of an earlier release would misread."""

# CPUs are cool and the rest warm, a difference that survives the common kinds of colour blindness.
_CPU_COLOURS = ("#2f8fdc", "#12a984", "#62c3e6", "#6f7fe0")
_GPU_COLOURS = ("#e69500", "#e0602b", "#c9b826", "#b0794a")


def document(**fields: Any) -> Document:
    return {"version": VERSION, **fields}


def sentence(reason: str) -> str:
    """
    >>> sentence("it is fed")
    'It is fed.'
    """
    return f"{reason[:1].upper()}{reason[1:].removesuffix('.')}."


def short_name(device: str) -> str:
    """
    >>> short_name("/job:localhost/replica:0/task:0/device:GPU:1")
    'GPU:1'
    """
    if isinstance(device, ForeignDevice):
        return device.label
    info = DeviceInfo(device)
    return f"{info.type}:{info.number}"


def colour_of(device: DeviceInfo) -> str:
    """It depends on the name alone, so a device has the same colour in every view."""
    colours = _CPU_COLOURS if device.type in ("CPU", "") else _GPU_COLOURS
    return colours[device.number % len(colours)]


def describe_device(device: DeviceInfo) -> Document:
    return {
        "name": short_name(device),
        "label": device.label,
        "colour": colour_of(device),
        "emulated": device.emulated,
    }
