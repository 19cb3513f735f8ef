"""What all documents share. `extension/src/documents.ts` declares their fields."""

import json
from typing import Any, TypeAlias

from workbench.ir.device_names import DeviceInfo

Document: TypeAlias = dict[str, Any]

VERSION = 2
"""Raise it with any change that the views of an earlier release would misread."""

# CPUs are cool and the rest warm, a difference that survives the common kinds of colour blindness.
_CPU_COLOURS = ("#2f8fdc", "#12a984", "#62c3e6", "#6f7fe0")
_GPU_COLOURS = ("#e69500", "#e0602b", "#c9b826", "#b0794a")
# Each task starts one colour further on, in a shade of its own: this much nearer white, or black.
_TASK_SHADES = (0, -0.12, 0.15, -0.2, 0.35)


def document(**fields: Any) -> Document:
    return {"version": VERSION, **fields}


def as_json(whole: Document) -> str:
    return json.dumps(whole, separators=(",", ":"), check_circular=False)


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
    return (device if isinstance(device, DeviceInfo) else DeviceInfo(device)).short_name


def colour_of(device: DeviceInfo) -> str:
    """It depends on the name alone, so a device has the same colour in every view."""
    colours = _CPU_COLOURS if device.type in ("CPU", "") else _GPU_COLOURS
    task = device.task or 0
    shade = _TASK_SHADES[task % len(_TASK_SHADES)]
    channels = bytes.fromhex(colours[(task + device.number) % len(colours)][1:])
    return "#" + bytes(round(c + shade * (255 - c if shade > 0 else c)) for c in channels).hex()


def describe_device(device: DeviceInfo) -> Document:
    described = {
        "name": short_name(device),
        "label": device.label,
        "colour": colour_of(device),
        "emulated": device.emulated,
    }
    return described if device.task is None else described | {"task": device.task}
