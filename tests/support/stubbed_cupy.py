"""A pytest plugin that runs the tests marked `gpu` on real CuPy, where there is no GPU.

    pytest -p tests.support.stubbed_cupy -m gpu tests/devices

On `stubbed_driver`, CuPy takes or refuses each call and makes its result, but computes nothing.
Its arrays lie in the host's memory, so NumPy then repeats the call on that memory and fills the
result in. Exceptions, dtypes, shapes, strides and views are CuPy's, and values are NumPy's. Passing
here never counts as a run on a GPU.
"""

import ctypes
import functools
import os
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from tests.support import cuda_host, stubbed_driver
from tests.support.stubbed_driver import run, thread

cupy = stubbed_driver.install()

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
_OTHER_SPECIALS = "neg abs invert eq ne lt le gt ge getitem setitem array_ufunc array_function"
_NAMED = """all any argmax argmin argsort astype clip conj copy cumprod cumsum dot fill flatten max
    mean min prod ravel repeat reshape round std sum take var"""
_METHODS = [
    *(f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")),
    *(f"__{name}__" for name in _OTHER_SPECIALS.split()),
    *_NAMED.split(),
]


def _on_host(value):
    """With each CuPy array in it as a NumPy array at the same address. That keeps nothing alive."""
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    if type(value) is dict:
        return {key: _on_host(each) for key, each in value.items()}
    if not isinstance(value, cupy.ndarray):
        return value
    if not value.size:
        return np.empty(value.shape, value.dtype)
    first = np.frombuffer(
        (ctypes.c_char * value.itemsize).from_address(value.data.ptr), value.dtype
    )
    return np.lib.stride_tricks.as_strided(first, value.shape, value.strides)


def _arrays(value):
    if isinstance(value, list | tuple):
        return [array for each in value for array in _arrays(each)]
    return [value] if isinstance(value, cupy.ndarray) else []


def _call(real, model, *arguments, **options):
    """CuPy's result of `real`, with the values that `model` gives."""
    if thread.in_cupy:
        return real(*arguments, **options)
    thread.in_cupy, thread.waited, thread.used_library = True, False, False
    try:
        result = real(*arguments, **options)
    finally:
        thread.in_cupy = False
    if result is NotImplemented:
        return result
    if thread.recorded is not None and (thread.waited or thread.used_library):
        raise RuntimeError(f"{real} waits or calls a library, so it cannot be captured")

    compute = np.errstate(all="ignore")(
        functools.partial(model, *_on_host(arguments), **_on_host(options))
    )
    made = _arrays(result)
    if result is not None and not made:
        return _Twin(result, compute()) if type(result).__module__.startswith("cupy") else result
    if thread.waited and len(made) == 1:  # the values may decide its shape, as argwhere's do
        values = np.asarray(compute())
        assert (result.dtype, result.ndim) == (values.dtype, values.ndim), real
        return cupy.asarray(values)

    given = {id(array.data.mem) for array in _arrays([*arguments, *options.values()])}
    targets = [(_on_host(array), id(array.data.mem) not in given) for array in made]

    def fill():
        values = compute()
        for (target, is_new), value in zip(
            targets, values if len(targets) > 1 else [values], strict=False
        ):
            value = np.asarray(value)
            assert (target.dtype, target.shape) == (value.dtype, value.shape), (
                f"{real} gives {target.dtype} {target.shape}, and NumPy {value.dtype} {value.shape}"
            )
            if is_new:
                target[...] = value

    run(fill)
    return result


class _Twin:
    """CuPy's module, function, random generator or sparse matrix, beside NumPy's or SciPy's."""

    def __init__(self, real, model):
        self._real, self._model = real, model

    def __getattr__(self, name):
        real, model = getattr(self._real, name), getattr(self._model, name, None)
        is_twin = isinstance(model, ModuleType) or (callable(model) and not isinstance(model, type))
        return _Twin(real, model) if is_twin else real

    def __call__(self, *arguments, **options):
        return _call(self._real, self._model, *arguments, **options)

    def __matmul__(self, other):
        return _call(self._real.__matmul__, self._model.__matmul__, other)


class _RawModule(cupy.RawModule):
    """CuPy checks each launch, and `cuda_host` then runs it."""

    def get_function(self, name):
        kernel = cuda_host.Module(self.code).get_function(name)
        return functools.partial(_call, super().get_function(name), kernel)


def _add_values(name):
    real, model = getattr(cupy.ndarray, name), getattr(np.ndarray, name)
    setattr(cupy.ndarray, name, lambda *given, **options: _call(real, model, *given, **options))


def _get(array, *arguments, get=cupy.ndarray.get, **options):
    """CuPy would gather a strided array with a kernel."""
    return get(array if array.flags.c_contiguous else array.copy(), *arguments, **options)


def _twin_module(name, model):
    sys.modules[name] = _Twin(import_module(name), model)
    return sys.modules[name]


for _name in _METHODS:
    if hasattr(cupy.ndarray, _name):
        _add_values(_name)
cupy.ndarray.get = _get
_twin_module("cupyx.scipy.special", scipy.special)
_sparse = _twin_module("cupyx.scipy.sparse", scipy.sparse)
_sparse.csr_matrix = _Twin(_sparse.csr_matrix, scipy.sparse.csr_matrix)
vars(_twin_module("cupy", np)).update(RawModule=_RawModule, from_dlpack=cupy.from_dlpack)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main():
    """End at once. Python would take the stubs apart first, and CuPy's destructors call them."""
    status = yield
    sys.stdout.flush()
    os._exit(status)
