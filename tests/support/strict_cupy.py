"""A strict stand-in for CuPy, so that the CUDA device's code runs where there is no GPU.

It computes with NumPy, offers only names that CuPy has, and refuses what CuPy refuses. It also
keeps a vector clock per stream, and refuses to read an array whose writer is not known to have
finished: on a card, that would be a race. Passing here never counts as a run on a GPU.
"""

import contextlib
import operator
import threading
import time
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse
import scipy.special

CARDS = 2
_thread = threading.local()
_lock = threading.RLock()
_finished = {}  # per stream, how much of its work the host has waited for


def _merge(into, other):
    for stream, count in other.items():
        into[stream] = max(into.get(stream, 0), count)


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
    def __init__(self, card, clock):
        self.card, self.clock, self.time_ns = card, clock, time.perf_counter_ns()

    def synchronize(self):
        with _lock:
            _merge(_finished, self.clock)


class Stream:
    def __init__(self, non_blocking=False):
        self.card, self.clock = _card(), {self: 0}

    def __enter__(self):
        _stack("streams").append(self)

    def __exit__(self, *_):
        _stack("streams").pop()

    def advance(self):
        with _lock:
            self.clock[self] += 1
            return self, self.clock[self]

    def record(self):
        if self.card != _card():
            raise RuntimeError("cudaErrorInvalidResourceHandle: the event is another device's")
        with _lock:
            self.advance()
            return Event(self.card, dict(self.clock))

    def wait_event(self, event):
        with _lock:
            _merge(self.clock, event.clock)


def get_elapsed_time(start, end):
    for event in (start, end):
        if any(_finished.get(stream, 0) < count for stream, count in event.clock.items()):
            raise RuntimeError("cudaErrorNotReady")
    if start.card != end.card:
        raise RuntimeError("cudaErrorInvalidResourceHandle")
    return float(np.float32((end.time_ns - start.time_ns) / 1e6))


def _read(value):
    if isinstance(value, ndarray):
        stream, (writer, count) = _stream(), value._written
        if writer.card != stream.card:
            raise ValueError("the array is on another device than the current one")
        if max(stream.clock.get(writer, 0), _finished.get(writer, 0)) < count:
            raise RuntimeError("race: the array's writer on another stream may not have finished")
        return value._data
    if isinstance(value, bool | int | float | complex | np.generic):
        return value
    raise TypeError(f"Unsupported type {type(value)}")


def _function(function, arrays=1, allowed=()):
    """`function` on device arrays. Of the keywords, only those `allowed` pass."""

    def call(*arguments, **options):
        if refused := options.keys() - set(allowed):
            raise TypeError(f"Wrong arguments {refused}")
        out = options.pop("out", None)
        with np.errstate(all="ignore"):
            result = function(*map(_read, arguments[:arrays]), *arguments[arrays:], **options)
        if out is None:
            return ndarray(result)
        out[...] = ndarray(result)
        return out

    return call


def _joining(function):
    return lambda parts, axis=0: ndarray(function([_read(part) for part in parts], axis))


def _wrapped(key, shape):
    """A subscript whose index arrays wrap around, silently."""
    items = key if isinstance(key, tuple) else (key,)
    if not any(isinstance(item, ndarray) for item in items):
        return key
    items = [_read(item) if isinstance(item, ndarray) else item for item in items]
    unnamed = len(shape) - sum(item is not None and item is not ... for item in items)
    axis = 0
    for position, item in enumerate(items):
        if isinstance(item, np.ndarray) and item.dtype.kind in "iu" and shape[axis]:
            items[position] = item.astype(np.int64) % shape[axis]
        axis += unnamed if item is ... else item is not None
    return tuple(items)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, data):
        self._data = np.asarray(data)  # so a reduction gives a 0-d array, not a scalar
        if self._data.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {self._data.dtype}")
        self._written = _stream().advance()

    shape, dtype, ndim, size, nbytes = (
        property(operator.attrgetter(f"_data.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "nbytes")
    )

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __getitem__(self, key):
        return ndarray(_read(self)[_wrapped(key, self.shape)])

    @property
    def base(self):
        return self._data.base

    @property
    def __cuda_array_interface__(self):
        return {"data": (self._data.ctypes.data, False)}

    def __setitem__(self, key, value):
        data, value = _read(self), _read(value)
        if isinstance(key, ndarray) and key.ndim == 1 and np.ndim(value) == self.ndim:
            key, value = key[::-1], value[::-1]  # of repeated writes any may win: here, the first
        data[_wrapped(key, self.shape)] = value
        self._written = _stream().advance()

    def get(self, stream=None, order="C", out=None, blocking=True):
        host = np.array(_read(self), order=order)
        if blocking:
            _stream().record().synchronize()
        return host

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("Only a numpy.ndarray of the same dtype and shape can be set")
        self._data[...] = arr
        self._written = _stream().advance()

    strides = property(operator.attrgetter("_data.strides"))
    T = property(_function(np.transpose))
    astype = _function(np.ndarray.astype, allowed=["copy"])


for _name in ["reshape", "transpose", "squeeze", "swapaxes", "conj", "copy", "all", "any"]:
    setattr(ndarray, _name, _function(getattr(np.ndarray, _name)))
for _name in ["add", "sub", "mul", "truediv", "floordiv", "lt"]:
    setattr(ndarray, f"__{_name}__", _function(getattr(operator, _name), arrays=2))


for _name in ["min", "max", "diagonal"]:
    setattr(ndarray, _name, _function(getattr(np.ndarray, _name)))
for _name in ["__le__", "__gt__", "__ge__", "__and__", "__rsub__"]:
    setattr(ndarray, _name, _function(getattr(np.ndarray, _name), arrays=2))


def _atomic(ufunc, dtypes):
    def at(a, indices, values):
        if a.dtype.name not in dtypes.split():
            raise TypeError(f"cupy.{ufunc.__name__}.at only supports {dtypes} as data type")
        ufunc.at(_read(a), _wrapped(indices, a.shape), _read(values))
        a._written = _stream().advance()

    return at


@contextlib.contextmanager
def _errstate(*, linalg):
    _stack("linalg").append(linalg)
    try:
        yield
    finally:
        _stack("linalg").pop()


def _solver(function):
    """A singular matrix gives NaN, unless `cupyx.errstate` asks for an error."""

    def call(*arrays):
        if arrays[0].shape[:-1] != arrays[-1].shape[:-1]:
            raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
        try:
            return ndarray(function(*map(_read, arrays)))
        except np.linalg.LinAlgError:
            if _stack("linalg")[-1:] == ["raise"]:
                raise
            return ndarray(np.full_like(_read(arrays[-1]), np.nan))

    return call


def _add_array_routines(cupy):
    cupy.add.at = _atomic(np.add, "int32 float16 float32 float64 uint32 uint64")
    cupy.maximum.at = _atomic(np.maximum, "int32 float32 float64 uint32 uint64")
    cupy.arange = lambda *bounds, dtype=None: ndarray(np.arange(*bounds, dtype=dtype))
    cupy.take = _function(lambda a, i, axis=None: np.take(a, i, axis, mode="wrap"), 2, ["axis"])
    cupy.take_along_axis = _function(np.take_along_axis, 2, ["axis"])
    cupy.trunc, cupy.ldexp = _function(np.trunc, 1, ["out"]), _function(np.ldexp, 2)
    cupy.frexp = lambda x: tuple(map(ndarray, np.frexp(_read(x))))
    cupy.isin = _function(np.isin, 2, ["invert"])
    cupy.argsort = _function(np.argsort, 1, ["axis", "kind"])
    cupy.roll, cupy.argwhere = _function(np.roll, 1, ["axis"]), _function(np.argwhere)
    for name in ("cumsum", "cumprod"):
        setattr(cupy, name, _function(getattr(np, name), 1, ["axis", "dtype"]))
    cupy.ascontiguousarray = _function(np.ascontiguousarray)
    as_strided = _function(np.lib.stride_tricks.as_strided, 1, ["shape", "strides"])
    cupy.lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided))
    cupy.linalg = SimpleNamespace(
        inv=_solver(np.linalg.inv),
        solve=_solver(np.linalg.solve),
        qr=lambda a, mode="reduced": tuple(map(ndarray, np.linalg.qr(_read(a), mode))),
    )


class _Sparse:
    def __init__(self, matrix):
        if matrix.dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self._matrix = matrix.copy()
        _stream()

    def __matmul__(self, other):
        return ndarray(self._matrix @ _read(other))


class _Generator:
    def __init__(self, seed=None):
        self._rng = np.random.default_rng(seed)

    def random(self, size=None, dtype=np.float64):
        return ndarray(self._rng.random(size, dtype))

    def standard_normal(self, size=None, dtype=np.float64):
        return ndarray(self._rng.standard_normal(size, dtype))


_UFUNCS = """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and
bitwise_or bitwise_xor ceil conjugate cos cosh divide equal exp expm1 floor floor_divide fmod
greater greater_equal invert isfinite isinf isnan less less_equal log log1p logical_and logical_not
logical_or matmul maximum minimum multiply negative not_equal power reciprocal remainder rint sign
sin sinh sqrt square subtract tan tanh"""


def _module(name, **contents):
    module = ModuleType(name)
    module.__dict__.update(contents)
    return module


def _array(value, dtype=None):
    return ndarray(np.array(_read(value) if isinstance(value, ndarray) else value, dtype))


def modules():
    """What to put in `sys.modules`."""
    runtime = SimpleNamespace(
        getDeviceCount=lambda: CARDS, getDeviceProperties=lambda _: {"name": b"stand-in"}
    )
    cupy = _module(
        "cupy",
        ndarray=ndarray,
        array=_array,
        asarray=_array,
        empty=lambda shape, dtype: ndarray(np.empty(shape, dtype)),
        zeros=lambda shape, dtype: ndarray(np.zeros(shape, dtype)),
        full=lambda shape, value, dtype: ndarray(np.full(shape, value, dtype)),
        where=_function(np.where, arrays=3),
        concatenate=_joining(np.concatenate),
        stack=_joining(np.stack),
        random=SimpleNamespace(default_rng=_Generator),
        cuda=SimpleNamespace(
            Device=Device, Stream=Stream, get_elapsed_time=get_elapsed_time, runtime=runtime
        ),
    )
    for name in _UFUNCS.split():
        ufunc = getattr(np, name)
        setattr(cupy, name, _function(ufunc, ufunc.nin, ["out", "dtype"]))
    for name in ("sum", "prod"):
        setattr(cupy, name, _function(getattr(np, name), 1, ["axis", "dtype", "keepdims"]))
    for name in ("max", "min", "all", "any", "argmax", "argmin"):
        setattr(cupy, name, _function(getattr(np, name), 1, ["axis", "keepdims"]))
    for name in ("real", "imag", "zeros_like", "ones_like", "expand_dims", "broadcast_to"):
        setattr(cupy, name, _function(getattr(np, name)))
    _add_array_routines(cupy)
    special = {
        name: _function(getattr(scipy.special, name), 1, ["out"])
        for name in ("ndtri", "expit", "erf", "erfc")
    }
    return {
        "cupy": cupy,
        "cupyx": _module("cupyx", errstate=_errstate),
        "cupyx.scipy.sparse": _module("cupyx.scipy.sparse", csr_matrix=_Sparse),
        "cupyx.scipy.special": _module("cupyx.scipy.special", **special),
    }
