"""A span: one bar of a timeline."""

from typing import Literal, NamedTuple, TypeAlias

Timing: TypeAlias = Literal["measured", "emulated", "predicted"]


class Buffer(NamedTuple):
    """A block of memory. A tensor's views, and the results written over it, all share its block."""

    id: int
    """The same on every span of one step that uses this block of this device."""
    device: str
    name: str
    """The tensor that it holds."""
    nbytes: int
    role: str = "tensor"
    """Or constant, variable, copy, staging, scratch, result, feed or converted feed."""
    nodes: tuple[str, ...] = ()
    from_start: bool = False
    """Whether it was there before the step."""
    to_end: bool = False
    """Whether it is kept until the step is over."""


class Span(NamedTuple):
    """Something that one lane of one device did for an interval of time."""

    name: str
    kind: str
    """op, launch, copy, wait, plan, compile, feed or fetch, or annotation. More may be added."""
    device: str
    lane: str
    """"ops" on a CPU. A GPU has "launches" (host work), "stream", "copies in" and "copies out".

    A loaded trace may have one lane "copies" for both ways.
    What goes from one task to another is on "network".
    """
    step: int = 0
    start_ns: int = 0
    """On the clock of `time.perf_counter_ns`, or on that of the file that it was loaded from."""
    duration_ns: int = 0
    nbytes: int = 0
    """The bytes produced or moved."""
    nodes: tuple[str, ...] = ()
    """The user's nodes that this work was for."""
    cold: bool = False
    """Whether the step was its plan's first, or compiled something."""
    timing: Timing = "measured"
    op: str = ""
    detail: str = ""
    direction: str = ""
    """For a copy: "network", or "host to device" and the like, with either word at either end."""
    buffers: tuple[Buffer, ...] = ()
    """Those that it makes, writes over, or is the last to use."""
