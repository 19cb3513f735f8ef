"""What the executor needs from a device. The real and the emulated GPU offer the same calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np

from workbench.graph.device_names import DeviceInfo
from workbench.graph.dtypes import Array
from workbench.ops.scoped import Manager


class Event(Protocol):
    """A mark in a stream. It fires when the work queued before it is done."""

    def synchronize(self) -> None: ...


class Stream(Protocol):
    """A queue of work that runs in order, while the host goes on."""

    def record(self) -> Event: ...

    def wait_event(self, event: Any) -> None:
        """Hold back later work until `event` has fired. The host does not wait."""


class Device:
    """A CPU. Its kernels run on the calling thread, on NumPy's arrays."""

    xp: Any = np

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

    def close(self) -> None:
        """Stop the device's threads, if it has any."""


class Gpu(Device, ABC):
    """A device with memory of its own, a stream for kernels and a stream for copies."""

    compute: Stream
    copies: Stream

    @abstractmethod
    def launch(self, kernel: Callable[..., Any], inputs: Sequence[Any], outputs: int) -> Any:
        """Queue a kernel, which must not raise. Gives its output, or a tuple of several."""

    @abstractmethod
    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        """Record the kernels that `work` queues, without running them. Gives their replay.

        Call both this and the replay inside a launched kernel. The addresses are recorded too, so
        `work` takes its inputs from buffers that never move, and leaves its results in such.
        It may make temporaries. It must not wait, copy to or from the host, or call cuBLAS.
        """

    @abstractmethod
    def upload(self, value: Array) -> Any:
        """Queue a copy to the device. Keep the contiguous `value` alive until that is done."""

    @abstractmethod
    def download(self, array: Any) -> Array:
        """Queue a copy of a finished array. The result is filled only when that is done."""

    @abstractmethod
    def clock(self) -> Callable[[Any], int]:
        """A function from this device's fired events to `time.perf_counter_ns` times."""
