"""The stand-in's `cupy.cuda`: streams, events, memory and graphs, which refuse races.

Work runs at once, but each stream keeps a vector clock of what is known to come before it. A use
of memory that the clocks do not order after a conflicting one would be a race on a card, so here
it is an error in every run. Memory that is dropped too early is noted in `faults`.
"""

import contextlib
import threading
import time
import weakref
from collections import Counter
from types import SimpleNamespace

import numpy as np

CARDS = 2
counts = Counter()
"""Kernels, uploads, downloads, peer copies, syncs, captures and graph launches."""
faults = []
ranges = []
"""The names of the latest NVTX ranges."""
in_use = Counter()  # bytes, per card
_thread = threading.local()
_lock = threading.RLock()
_finished = {}  # per stream, how much of its work the host has waited for
_deliveries = []


def _merge(into, other):
    for stream, count in other.items():
        into[stream] = max(into.get(stream, 0), count)


def _unordered(uses, clock):
    return any(max(clock.get(s, 0), _finished.get(s, 0)) < count for s, count in uses.items())


def _stack(name):
    return _thread.__dict__.setdefault(name, [])


def _card():
    return (_stack("cards") or [0])[-1]


def _stream():
    if not _stack("streams"):
        raise RuntimeError("work on the default stream is not ordered with non-blocking streams")
    stream = _stack("streams")[-1]
    if stream.card != _card():
        raise RuntimeError("the current stream belongs to another device")
    return stream


def refuse_in_capture(what):
    if _stream().recorded is not None:
        raise RuntimeError(f"{what} is not allowed during stream capture")


class Device:
    def __init__(self, card):
        if not 0 <= card < CARDS:
            raise RuntimeError("cudaErrorInvalidDevice")
        self.id = card

    def __enter__(self):
        _stack("cards").append(self.id)

    def __exit__(self, *_):
        _stack("cards").pop()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.card, self.timed, self.clock, self.time_ns = _card(), not disable_timing, {}, 0

    def synchronize(self):
        with _lock:
            counts["syncs"] += 1
            _merge(_finished, self.clock)
            for delivery in [d for d in _deliveries if not _unordered(d[0], {})]:
                _deliveries[:] = [d for d in _deliveries if d is not delivery]
                np.copyto(*delivery[1:])


class Stream:
    def __init__(self, non_blocking=False):
        self.card, self.clock = _card(), {self: 0}
        self.recorded = None  # during a capture, its kernels
        self.touched = []

    def __enter__(self):
        if self.card != _card():
            raise RuntimeError("the stream was created on another device than the current one")
        _stack("streams").append(self)

    def __exit__(self, *_):
        _stack("streams").pop()

    def advance(self):
        with _lock:
            self.clock[self] += 1
            return self.clock[self]

    def run(self, effect):
        if self.recorded is None:
            effect()
        else:
            self.recorded.append(effect)

    def record(self, event=None):
        event = event or Event()
        if self.card != event.card:
            raise RuntimeError("cudaErrorInvalidResourceHandle: the event is another device's")
        if self.recorded is not None:
            raise RuntimeError("cudaErrorCapturedEvent")
        with _lock:
            self.advance()
            event.clock, event.time_ns = dict(self.clock), time.perf_counter_ns()
        return event

    def synchronize(self):
        with Device(self.card):
            self.record().synchronize()

    def wait_event(self, event):
        with _lock:
            _merge(self.clock, event.clock)

    def begin_capture(self):
        counts["captures"] += 1
        self.recorded, self.touched = [], []

    def end_capture(self):
        graph, self.recorded = Graph(self.recorded, self.touched), None
        return graph


class Graph:
    """It has addresses, and keeps no memory alive."""

    def __init__(self, kernels, touched):
        self._kernels, self._touched = kernels, touched

    def launch(self, stream=None):
        stream = stream or _stream()
        counts["graph launches"] += 1
        with Device(stream.card), stream:
            for reference, owner, writes in self._touched:
                if owner() is None:
                    raise RuntimeError("the graph uses memory that has been freed")
                if (memory := reference()) is not None:
                    memory.use(writes)
        for kernel in self._kernels:
            kernel()


def get_current_stream(device_id=-1):
    card = _card() if device_id == -1 else device_id
    with Device(card):
        return ([Stream()] + [stream for stream in _stack("streams") if stream.card == card])[-1]


def get_elapsed_time(start, end):
    if _unordered(start.clock, {}) or _unordered(end.clock, {}):
        raise RuntimeError("cudaErrorNotReady")
    if start.card != end.card or not (start.timed and end.timed):
        raise RuntimeError("cudaErrorInvalidResourceHandle")
    return float(np.float32((end.time_ns - start.time_ns) / 1e6))


class OutOfMemoryError(MemoryError):
    pass


class MemoryPool:
    def malloc(self, size):
        raise NotImplementedError("only for using_allocator")


@contextlib.contextmanager
def using_allocator(allocator):
    _stack("pools").append(allocator.__self__)
    try:
        yield
    finally:
        _stack("pools").pop()


class Memory:
    """One allocation. Once it is dropped, the stream that it was made on may use it again."""

    def __init__(self, nbytes, limit):
        self.nbytes, self.written, self.read = 0, {}, {}
        self.home = _stream()
        self.card, self.pool = self.home.card, (_stack("pools") or [None])[-1]
        with _lock:
            if limit is not None and in_use[self.card] + nbytes > limit:
                raise OutOfMemoryError(
                    f"Out of memory allocating {nbytes:,} bytes "
                    f"(allocated so far: {in_use[self.card]:,} bytes)."
                )
            self.nbytes = nbytes
            in_use[self.card] += nbytes
        self.use(writes=True)

    def use(self, writes, any_card=False):
        stream = _stream()
        if stream.card != self.card and not any_card:
            raise ValueError("the array is on another device than the current one")
        if stream.recorded is not None:
            stream.touched.append((weakref.ref(self), weakref.ref(self.pool or self), writes))
            return
        with _lock:
            if _unordered(self.written, stream.clock):
                raise RuntimeError("race: the array's writer on another stream may not be done")
            if writes and _unordered(self.read, stream.clock):
                raise RuntimeError("race: a reader on another stream may not be done")
            (self.written if writes else self.read)[stream] = stream.advance()

    def __del__(self):
        if self.nbytes:
            with _lock:
                in_use[self.card] -= self.nbytes
                uses = (self.read, self.written)
                if self.pool is None and any(_unordered(u, self.home.clock) for u in uses):
                    faults.append("device memory was dropped while another stream may use it")


class PinnedMemory(bytearray):
    """The pool hands it out again as soon as it is dropped."""

    def __init__(self, size):
        super().__init__(b"\x71" * size)
        self.uses = {}

    def __del__(self):
        with _lock:
            if _unordered(self.uses, {}):
                faults.append("pinned memory was dropped while a copy may use it")


def use_host_memory(array):
    """Whether it is pinned. A copy with any other memory makes the host wait."""
    if not isinstance(array.base, PinnedMemory):
        counts["pageable copies"] += array.size > 0
        return False
    array.base.uses[_stream()] = _stream().advance()
    return True


def deliver(value, out):
    """Pinned memory gets its value only when the host has waited for it."""
    if use_host_memory(out):
        with _lock:
            _deliveries.append((dict(out.base.uses), out, value))
    else:
        np.copyto(out, value)
        _stream().synchronize()


def _push_range(message, id_color=-1):
    _stack("ranges").append(message.encode())
    ranges[:] = [*ranges[-99:], message]


def namespace():
    return SimpleNamespace(
        Device=Device,
        Event=Event,
        Stream=Stream,
        MemoryPool=MemoryPool,
        using_allocator=using_allocator,
        alloc_pinned_memory=PinnedMemory,
        get_current_stream=get_current_stream,
        get_elapsed_time=get_elapsed_time,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        nvtx=SimpleNamespace(RangePush=_push_range, RangePop=lambda: _stack("ranges").pop()),
        runtime=SimpleNamespace(
            getDeviceCount=lambda: CARDS, getDeviceProperties=lambda _: {"name": b"stand-in"}
        ),
    )
