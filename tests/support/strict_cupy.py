"""A stand-in for CuPy that finds races, so that the CUDA device's code runs in any test.

It computes with NumPy. Its streams, memory and graphs are in `strict_cuda`, which refuses unordered
use. Here are the ways in which CuPy's values differ, and the calls that cannot be captured. Whether
CuPy takes a call at all is for `stubbed_cupy` to say. Passing here never counts as a run on a GPU.
"""

import contextlib
import operator
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse
import scipy.special

from tests.support import strict_cuda
from tests.support.strict_cuda import _stack, _stream, counts, refuse_in_capture

limit_bytes = None
"""How much memory a card has."""


def _read(value):
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, ndarray):
        value._memory.use(writes=False)
        return value._data
    return value


def queue(effect, reads=(), writes=()):
    """A kernel that works in place. It runs now, or in a capture is only recorded."""
    for array in reads:
        _read(array)
    for array in writes:
        array._memory.use(writes=True)
    counts["kernels"] += 1
    _stream().run(effect)


def _make(compute, *inputs):
    """A kernel's result, or a view. In a capture it is rubbish until the graph is launched."""

    def evaluate():
        with np.errstate(all="ignore"):
            return compute(*[getattr(value, "_data", value) for value in inputs])

    for value in inputs:
        if not isinstance(value, ndarray):
            _read(value)
    data = np.asarray(evaluate())
    for value in inputs:
        if isinstance(value, ndarray) and np.may_share_memory(data, value._data):
            return ndarray(data, value._memory)
    for value in inputs:
        _read(value)
    counts["kernels"] += 1
    result = ndarray(data)
    if _stream().recorded is not None and data.size:
        _stream().run(lambda: np.copyto(data, evaluate()))
        data[...] = 113
    return result


def _function(function):
    """`function` on device arrays."""

    def call(*arguments, out=None, **options):
        result = _make(lambda *data: function(*data, **options), *arguments)
        if out is None:
            return result
        out[...] = result
        return out

    return call


def _uncaptured(function, what):
    def call(*arguments, **options):
        refuse_in_capture(what)
        return function(*arguments, **options)

    return call


def _joining(function):
    return lambda parts, axis=0: _make(lambda *data: function(data, axis), *parts)


def _wrapped(key, shape):
    """A subscript whose index arrays wrap around, silently."""
    items = key if isinstance(key, tuple) else (key,)
    if not any(isinstance(item, ndarray) for item in items):
        return key
    items = [item._data if isinstance(item, ndarray) else item for item in items]
    unnamed = len(shape) - sum(item is not None and item is not ... for item in items)
    axis = 0
    for position, item in enumerate(items):
        if isinstance(item, np.ndarray) and item.dtype.kind in "iu" and shape[axis]:
            items[position] = item.astype(np.int64) % shape[axis]
        axis += unnamed if item is ... else item is not None
    return tuple(items)


def _index_arrays(key):
    arrays = [i for i in (key if isinstance(key, tuple) else (key,)) if isinstance(i, ndarray)]
    if any(array.dtype == bool for array in arrays):
        refuse_in_capture("a mask, which waits for its count,")
    return arrays


class _Pointer:
    def __init__(self, array):
        self._array, self.ptr = array, array._data.ctypes.data

    def copy_from_device_async(self, src, size, stream=None):
        """Bytes, whatever the strides are, and from any card."""
        source, target = src._array, self._array
        if not (source.flags.c_contiguous and target.flags.c_contiguous):
            raise RuntimeError("the bytes of a strided array are not its elements")
        if not size == source.nbytes == target.nbytes:
            raise RuntimeError("cudaErrorInvalidValue")
        counts["peer copies"] += source.device.id != target.device.id
        source._memory.use(writes=False, any_card=True)
        target._memory.use(writes=True)
        into, data = target._data, source._data
        _stream().run(lambda: np.copyto(into, data.reshape(into.shape)))


class ndarray:
    __array_ufunc__ = None

    def __init__(self, data, memory=None):
        self._data = np.asarray(data)  # so a reduction gives a 0-d array, not a scalar
        if self._data.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {self._data.dtype}")
        self._memory = memory or strict_cuda.Memory(self._data.nbytes, limit_bytes)

    shape, dtype, ndim, size, nbytes, itemsize, strides, flags, base = (
        property(operator.attrgetter(f"_data.{name}"))
        for name in (
            "shape",
            "dtype",
            "ndim",
            "size",
            "nbytes",
            "itemsize",
            "strides",
            "flags",
            "base",
        )
    )
    T = property(_function(np.transpose))
    data = property(_Pointer)
    device = property(lambda self: strict_cuda.Device(self._memory.card))

    def __dlpack_device__(self):
        return 2, self._memory.card

    def __dlpack__(self, **_):
        return self

    def fill(self, value):
        self[...] = value

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __getitem__(self, key):
        if not isinstance(key, tuple):
            key = (key,)
        whole = key if any(item is ... for item in key) else (*key, ...)  # a view, even if 0-d
        return _make(lambda data, *_: data[_wrapped(whole, data.shape)], self, *_index_arrays(key))

    @property
    def __cuda_array_interface__(self):
        return {"data": (self._data.ctypes.data, False)}

    def __setitem__(self, key, value):
        reads, data, new = [value, *_index_arrays(key)], self._data, _read(value)
        if isinstance(key, ndarray) and key.ndim == 1 and np.ndim(new) == self.ndim:
            key, new = key[::-1], new[::-1]  # of repeated writes any may win: here, the first
        queue(lambda: data.__setitem__(_wrapped(key, data.shape), new), reads, [self])

    def get(self, stream=None, order="C", out=None, blocking=True):
        refuse_in_capture("a copy to the host")
        counts["downloads"] += 1
        host = np.array(_read(self), order=order)
        if out is not None:
            if (out.dtype, out.shape) != (self.dtype, self.shape):
                raise TypeError("`out` must have the array's dtype and shape")
            strict_cuda.deliver(host, out)
        if blocking:
            _stream().synchronize()
        return host if out is None else out

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("Only a numpy.ndarray of the same dtype and shape can be set")
        refuse_in_capture("a copy from the host")
        counts["uploads"] += 1
        self._memory.use(writes=True)
        strict_cuda.use_host_memory(arr)
        self._data[...] = arr


_METHODS = """all any astype conj copy diagonal max min reshape squeeze sum swapaxes transpose view
__add__ __and__ __floordiv__ __ge__ __gt__ __le__ __lt__ __mul__ __neg__ __radd__ __rmul__ __rsub__
__sub__ __truediv__"""
for _name in _METHODS.split():
    setattr(ndarray, _name, _function(getattr(np.ndarray, _name)))
ndarray.__isub__ = lambda self, other: _function(np.subtract)(self, other, out=self)
ndarray.__matmul__ = _uncaptured(_function(np.matmul), "cuBLAS")


def _with_at(ufunc):
    def at(a, indices, values):
        data, new, reads = a._data, _read(values), _index_arrays(indices)
        queue(lambda: ufunc.at(data, _wrapped(indices, data.shape), new), reads, [a])

    function = _function(ufunc)
    function.at = at
    return function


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
        refuse_in_capture("cuSOLVER")
        try:
            return ndarray(function(*map(_read, arrays)))
        except np.linalg.LinAlgError:
            if _stack("linalg")[-1:] == ["raise"]:
                raise
            return ndarray(np.full_like(_read(arrays[-1]), np.nan))

    return call


def _qr(a, mode="reduced"):
    refuse_in_capture("cuSOLVER")
    return tuple(map(ndarray, np.linalg.qr(_read(a), mode)))


class _Sparse:
    def __init__(self, matrix):
        self._matrix = matrix.copy()
        _stream()

    def __matmul__(self, other):
        refuse_in_capture("cuSPARSE")
        return ndarray(self._matrix @ _read(other))


class _Generator:
    def __init__(self, seed=None):
        self._rng = np.random.default_rng(seed)

    def random(self, size=None, dtype=np.float64):
        refuse_in_capture("a random generator")
        return ndarray(self._rng.random(size, dtype))

    def standard_normal(self, size=None, dtype=np.float64):
        refuse_in_capture("a random generator")
        return ndarray(self._rng.standard_normal(size, dtype))


def _module(name, model=None, **contents):
    """Any function that `contents` lacks is that of the module `model`, on device arrays."""

    def from_model(name):
        function = getattr(model, name)
        if name.startswith("_") or not callable(function):
            raise AttributeError(name)
        return _function(function)

    module = ModuleType(name)
    vars(module).update(contents, __getattr__=from_model)
    return module


def _array(value, dtype=None):
    if isinstance(value, ndarray):
        return _make(lambda data: np.array(data, dtype), value)
    refuse_in_capture("a copy from the host")
    counts["uploads"] += 1
    return ndarray(np.array(value, dtype))


def _empty(shape, dtype=float):
    array = ndarray(np.full(shape, 113, dtype))
    array._memory.written.clear()  # no kernel has run
    return array


def _from_dlpack(tensor):
    """The producer orders its work before the consumer's current stream."""
    array = tensor.__dlpack__(stream=None)
    if _stack("streams"):
        _stream().wait_event(SimpleNamespace(clock=dict(array._memory.written)))
    return ndarray(array._data, array._memory)


def _raw_module(**arguments):
    from tests.support import cuda_host  # which imports this module

    return cuda_host.RawModule(**arguments)


def modules():
    """What to put in `sys.modules`."""
    cupy = _module(
        "cupy",
        np,
        __version__="14.0.0 (stand-in)",
        ndarray=ndarray,
        array=_array,
        asarray=_array,
        empty=_empty,
        copyto=lambda target, source: target.__setitem__(..., source),
        from_dlpack=_from_dlpack,
        RawModule=_raw_module,
        fuse=lambda: lambda function: function,
        add=_with_at(np.add),
        maximum=_with_at(np.maximum),
        concatenate=_joining(np.concatenate),
        stack=_joining(np.stack),
        take=_function(partial(np.take, mode="wrap")),
        frexp=lambda x: tuple(_make(lambda v, i=i: np.frexp(v)[i], x) for i in range(2)),
        argwhere=_uncaptured(_function(np.argwhere), "argwhere, which waits,"),
        matmul=_uncaptured(_function(np.matmul), "cuBLAS"),
        lib=SimpleNamespace(stride_tricks=_module("stride_tricks", np.lib.stride_tricks)),
        linalg=SimpleNamespace(inv=_solver(np.linalg.inv), solve=_solver(np.linalg.solve), qr=_qr),
        random=SimpleNamespace(default_rng=_Generator),
        cuda=strict_cuda.namespace(),
    )
    return {
        "cupy": cupy,
        "cupyx": _module("cupyx", errstate=_errstate),
        "cupyx.scipy.sparse": _module("cupyx.scipy.sparse", csr_matrix=_Sparse),
        "cupyx.scipy.special": _module("cupyx.scipy.special", scipy.special),
    }
