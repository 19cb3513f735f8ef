"""What the runtime needs from a device.

A `Device` is a CPU: a kernel runs on the thread that calls it, in the host's memory. A `Gpu` has
memory of its own, and *streams*. A stream is a queue: the host adds a kernel or a copy to it, and
goes on at once. An *event* marks a point in a stream, for the host or another stream to wait for.

    host       upload x, launch f, launch g, download y, ········· wait
    uploads      ├─ x ─┤
    compute            ├─ f ─┼─ g ─┤
    downloads                      ├─ y ─┤

`emulated.py` makes all this of threads and NumPy, and `cuda.py` of CuPy. `registry.py` lists the
kinds of device, and what each can do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.node import Node
from workbench.ir.registry import Compute
from workbench.ops.scoped import Manager

_LARGEST_NOTICED = (32 << 20) - (1 << 16)  # just under glibc's DEFAULT_MMAP_THRESHOLD_MAX


class Event(Protocol):
    """A mark in a stream. It fires when the work queued before it is done."""

    def synchronize(self) -> None: ...


class Stream(Protocol):
    """A queue of work that runs in order, while the host goes on."""

    def record(self, timed: bool = False) -> Event:
        """Only a `timed` event can be read by `Gpu.clock`. It costs more."""

    def wait_event(self, event: Any) -> None:
        """Hold back later work until `event` has fired. The host does not wait."""


class Copy(NamedTuple):
    """A queued copy. Keep it until `done` has fired: it owns the memory at both ends."""

    source: Any
    target: Any
    start: Event | None
    """Recorded only if the copy is timed."""
    done: Event


def queue_copy(
    stream: Stream, move: Callable[[], object], ends: tuple[Any, Any], timed: bool
) -> Copy:
    """Both ends are allocated by now, so that the events time the copy and nothing else."""
    start = stream.record(timed=True) if timed else None
    move()
    return Copy(*ends, start, stream.record(timed))


class Device:
    """A CPU. Its kernels run on the calling thread, on NumPy's arrays."""

    xp: Any = np
    adapts = False
    """Whether `adapt` changes any kernel."""

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self.scoped_allocators = Manager()

    def activate(self) -> AbstractContextManager[object]:
        """Make this thread's array calls go to this device."""
        return nullcontext()

    def from_host(self, value: Array) -> Any:
        """`value` as this device's kernels see arrays. It waits, so it is not for steps."""
        return value

    def to_host(self, array: Any) -> Array:
        """The reverse of `from_host`."""
        return np.asarray(array)

    def constant(self, value: Array) -> Any:
        """`value` as a plan passes it to this device's kernels."""
        return self.from_host(value)

    def adapt(self, node: Node, kernel: Compute) -> Compute:
        """The function to run for `node`, given its op's own kernel."""
        return kernel

    def close(self) -> None:
        """Stop the device's threads, if it has any."""


class Gpu(Device, ABC):
    """A device with memory of its own, a stream for kernels, and one for copies each way.

    A call that takes `failed` may find out only later that it has no memory. It reports that there.
    """

    compute: Stream
    uploads: Stream
    downloads: Stream

    @abstractmethod
    def launch(
        self, kernel: Callable[..., Any], inputs: Sequence[Any], outputs: int, name: str = ""
    ) -> Any:
        """Queue a kernel, which must not raise. Gives its output, or a tuple of several.

        Outside profilers show it as `name`.
        """

    @abstractmethod
    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        """Record the kernels that `work` queues, without running them. Gives their replay.

        Call both this and the replay inside a launched kernel. The addresses are recorded too, so
        `work` takes its inputs from buffers that never move, and leaves its results in such.
        It may make temporaries. It must not wait, copy to or from the host, or call cuBLAS.
        """

    @abstractmethod
    def upload(self, value: Array, timed: bool) -> Copy:
        """Queue a copy to the device."""

    @abstractmethod
    def download(self, array: Any, timed: bool, failed: Callable[[BaseException], None]) -> Copy:
        """Queue a copy to the host, behind the kernels that have been queued so far."""

    @abstractmethod
    def collect(self, download: Copy) -> Array:
        """The result of a download that is done, in ordinary memory that the caller owns."""

    def offer(self, array: Any) -> Any:
        """`array` as a peer can copy it, once the kernels queued by now have run."""
        return array

    @abstractmethod
    def copy_from_peer(
        self, array: Any, ready: Event, timed: bool, failed: Callable[[BaseException], None]
    ) -> Copy:
        """Queue a copy of what a peer has offered, to start when `ready` fires."""

    @abstractmethod
    def clock(self) -> Callable[[Any], int]:
        """A function from this device's fired events to `time.perf_counter_ns` times."""


@cache
def keep_freed_memory() -> None:
    """Let the C allocator keep a step's freed buffers for the next step.

    glibc gives free memory back to the system once it has twice the largest block ever freed.
    A step with three such buffers then faults in all their pages anew, which can double its time,
    until the process happens to free something larger. Freeing the largest block that counts makes
    steps quicker, and their times independent of what ran before. It is never touched, so it takes
    no memory, and other allocators ignore it.
    """
    np.empty(_LARGEST_NOTICED, np.uint8)
