"""Documents: the JSON that Python writes and the views draw.

Python owns the data, and a view only draws it. Each kind of document is declared once, here, as a
TypedDict. mypy checks the code that writes it, and `extension/generate.py` turns the declarations
and their comments into `extension/src/documents.ts`, against which the readers are checked.

    graphs      a graph, its passes and code, and the editor
    traces      a timeline, and each analysis of it
    controls    the state of a widget's controls
    snapshots   the documents that a saved output keeps

Times are in nanoseconds. Any string may come from a user, and is only ever shown as text.
Notebooks keep documents for ever, so a field that is added is `NotRequired`: older outputs lack it.
Run `make docs` after a change.
"""

import json
from typing import NotRequired, TypedDict

from workbench.analysis.spans import as_device
from workbench.ir.device_names import DeviceInfo

VERSION = 2  # Raise it with any change that the views of an earlier release would misread.

# CPUs are cool and the rest warm, a difference that survives the common kinds of colour blindness.
_CPU_COLOURS = ("#2f8fdc", "#12a984", "#62c3e6", "#6f7fe0")
_GPU_COLOURS = ("#e69500", "#e0602b", "#c9b826", "#b0794a")
# Each task starts one colour further on, in a shade of its own: this much nearer white, or black.
_TASK_SHADES = (0, -0.12, 0.15, -0.2, 0.35)


class Versioned(TypedDict):
    version: int


class Device(TypedDict):
    name: str  # The short name, such as "GPU:0", by which the rest of a document refers to it.
    label: str
    colour: str
    emulated: bool
    task: NotRequired[int]  # Only where there are several. The name is then like "task:1/GPU:0".


class Problem(TypedDict):
    message: str
    node: str | None


def as_json(document: object) -> str:
    return json.dumps(document, separators=(",", ":"), check_circular=False)


def short_name(device: str) -> str:
    """
    >>> short_name("/job:localhost/replica:0/task:0/device:GPU:1")
    'GPU:1'
    """
    return as_device(device).short_name


def colour_of(device: DeviceInfo) -> str:
    """It depends on the name alone, so a device has the same colour in every view."""
    colours: tuple[str, ...] = _CPU_COLOURS if device.type in ("CPU", "") else _GPU_COLOURS
    if device.emulated and device.type != "GPU":  # a user's own, which is often beside GPU:0
        colours = colours[:0:-1]
    task = device.task or 0
    shade = _TASK_SHADES[task % len(_TASK_SHADES)]
    channels = bytes.fromhex(colours[(task + device.number) % len(colours)][1:])
    return "#" + bytes(round(c + shade * (255 - c if shade > 0 else c)) for c in channels).hex()


def describe_device(device: DeviceInfo) -> Device:
    described = Device(
        name=short_name(device),
        label=device.label,
        colour=colour_of(device),
        emulated=device.emulated,
    )
    return described if device.task is None else {**described, "task": device.task}
