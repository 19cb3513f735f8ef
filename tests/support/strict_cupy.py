"""A strict stand-in for CuPy, so that the CUDA device's code runs where there is no GPU.

It computes with NumPy, offers only names that CuPy has, and refuses what CuPy refuses. Its streams,
memory and graphs are in `strict_cuda`, which refuses races. Passing here never counts as a run on
a GPU.
"""

import contextlib
import operator
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse
import scipy.special

from tests.support import strict_cuda
from tests.support.strict_cuda import _stack, _stream, counts, refuse_in_capture

limit_bytes = None
"""How much memory a card has."""


def _read(value):
    if isinstance(value, ndarray):
        value._memory.use(writes=False)
        return value._data
    if isinstance(value, bool | int | float | complex | np.generic):
        return value
    raise TypeError(f"Unsupported type {type(value)}")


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


def _function(function, arrays=1, allowed=()):
    """`function` on device arrays. Of the keywords, only those `allowed` pass."""

    def call(*arguments, **options):
        if refused := options.keys() - set(allowed):
            raise TypeError(f"Wrong arguments {refused}")
        out = options.pop("out", None)
        rest = arguments[arrays:]
        result = _make(lambda *data: function(*data, *rest, **options), *arguments[:arrays])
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

    flags = property(operator.attrgetter("_data.flags"))
    itemsize = property(operator.attrgetter("_data.itemsize"))
    data = property(_Pointer)
    device = property(lambda self: strict_cuda.Device(self._memory.card))

    def __dlpack_device__(self):
        return 2, self._memory.card

    def __dlpack__(self, **_):
        return self

    def fill(self, value):
        self[...] = value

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
        if not isinstance(key, tuple):
            key = (key,)
        whole = key if any(item is ... for item in key) else (*key, ...)  # a view, even if 0-d
        return _make(lambda data, *_: data[_wrapped(whole, data.shape)], self, *_index_arrays(key))

    @property
    def base(self):
        return self._data.base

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

    strides = property(operator.attrgetter("_data.strides"))
    T = property(_function(np.transpose))
    astype = _function(np.ndarray.astype, allowed=["copy"])


for _name in ["reshape", "transpose", "squeeze", "swapaxes", "conj", "copy", "all", "any", "view"]:
    setattr(ndarray, _name, _function(getattr(np.ndarray, _name)))
for _name in ["add", "sub", "mul", "truediv", "floordiv", "lt"]:
    setattr(ndarray, f"__{_name}__", _function(getattr(operator, _name), arrays=2))


for _name in ["min", "diagonal"]:
    setattr(ndarray, _name, _function(getattr(np.ndarray, _name)))
for _name in ["__le__", "__gt__", "__ge__", "__and__", "__rsub__", "__radd__", "__rmul__"]:
    setattr(ndarray, _name, _function(getattr(np.ndarray, _name), arrays=2))


ndarray.sum = _function(np.sum, 1, ["axis", "keepdims"])
ndarray.max = _function(np.max, 1, ["axis", "keepdims"])
ndarray.__isub__ = lambda self, other: _function(np.subtract, 2, ["out"])(self, other, out=self)
ndarray.__neg__ = _function(np.negative)
ndarray.__matmul__ = _uncaptured(_function(np.matmul, 2), "cuBLAS")


def _atomic(ufunc, dtypes):
    def at(a, indices, values):
        if a.dtype.name not in dtypes.split():
            raise TypeError(f"cupy.{ufunc.__name__}.at only supports {dtypes} as data type")
        data, new, reads = a._data, _read(values), _index_arrays(indices)
        queue(lambda: ufunc.at(data, _wrapped(indices, data.shape), new), reads, [a])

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
        refuse_in_capture("cuSOLVER")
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
    cupy.arange = lambda *bounds, dtype=None: _make(lambda: np.arange(*bounds, dtype=dtype))
    cupy.take = _function(lambda a, i, axis=None: np.take(a, i, axis, mode="wrap"), 2, ["axis"])
    cupy.take_along_axis = _function(np.take_along_axis, 2, ["axis"])
    cupy.trunc, cupy.ldexp = _function(np.trunc, 1, ["out"]), _function(np.ldexp, 2)
    cupy.frexp = lambda x: (_make(lambda v: np.frexp(v)[0], x), _make(lambda v: np.frexp(v)[1], x))
    cupy.isin = _function(np.isin, 2, ["invert"])
    cupy.argsort = _function(np.argsort, 1, ["axis", "kind"])
    cupy.roll, cupy.argwhere = (
        _function(np.roll, 1, ["axis"]),
        _uncaptured(_function(np.argwhere), "argwhere, which waits,"),
    )
    for name in ("cumsum", "cumprod"):
        setattr(cupy, name, _function(getattr(np, name), 1, ["axis", "dtype"]))
    cupy.ascontiguousarray = _function(np.ascontiguousarray)
    as_strided = _function(np.lib.stride_tricks.as_strided, 1, ["shape", "strides"])
    cupy.lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided))
    cupy.linalg = SimpleNamespace(
        inv=_solver(np.linalg.inv),
        solve=_solver(np.linalg.solve),
        qr=_uncaptured(
            lambda a, mode="reduced": tuple(map(ndarray, np.linalg.qr(_read(a), mode))), "cuSOLVER"
        ),
    )


class _Sparse:
    def __init__(self, matrix):
        if matrix.dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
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
        __version__="stand-in",
        ndarray=ndarray,
        array=_array,
        asarray=_array,
        empty=_empty,
        zeros=lambda shape, dtype: _make(lambda: np.zeros(shape, dtype)),
        full=lambda shape, value, dtype: _make(lambda: np.full(shape, value, dtype)),
        copyto=lambda target, source: target.__setitem__(..., source),
        from_dlpack=_from_dlpack,
        RawModule=_raw_module,
        fuse=lambda: lambda function: function,
        where=_function(np.where, arrays=3),
        concatenate=_joining(np.concatenate),
        stack=_joining(np.stack),
        random=SimpleNamespace(default_rng=_Generator),
        cuda=strict_cuda.namespace(),
    )
    for name in _UFUNCS.split():
        ufunc = getattr(np, name)
        setattr(cupy, name, _function(ufunc, ufunc.nin, ["out", "dtype"]))
    for name in ("sum", "prod", "mean"):
        setattr(cupy, name, _function(getattr(np, name), 1, ["axis", "dtype", "keepdims"]))
    for name in ("max", "min", "all", "any", "argmax", "argmin"):
        setattr(cupy, name, _function(getattr(np, name), 1, ["axis", "keepdims"]))
    for name in ("real", "imag", "zeros_like", "ones_like", "expand_dims", "broadcast_to"):
        setattr(cupy, name, _function(getattr(np, name)))
    cupy.matmul = _uncaptured(cupy.matmul, "cuBLAS")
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
