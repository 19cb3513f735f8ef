"""Turning a NumPy function into a graph, by calling it on placeholders.

The function runs once for each *signature*: the shapes and dtypes of its arrays, and the values of
its other arguments. Where it needs a real value that a tensor cannot give, it is called again in
another `_Mode`. `graph.disguise` has what makes it take tensors for arrays.
"""

import copy
import inspect
import os
import traceback
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from workbench.api.session import Session
from workbench.base.cache import BoundedCache
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.frontend.builders import constant, placeholder
from workbench.frontend.numpy_layer.translation import array_like
from workbench.graph.disguise import NoValueError, capturing, numpy_makes_tensors
from workbench.graph.graph import Graph
from workbench.graph.tensor import Tensor, alias, array_state, edge_of, is_in_graph
from workbench.ir.walks import ancestors
from workbench.runtime.arguments import MAX_NESTING

MAX_VARIANTS = 32
_CONSTANTS = (int, float, complex, str, type(None), type, range, np.generic, np.dtype, np.ufunc)
_LIBRARIES = tuple(
    os.path.dirname(path) + os.sep for path in (np.__file__, os.path.dirname(__file__))
)


def _mapped(function: Callable[[Any, str], Any], tree: Any, path: str, depth: int = 0) -> Any:
    """`tree`'s lists, tuples and dicts, with `function` applied to each leaf and its path."""
    if depth > MAX_NESTING:
        raise InvalidArgumentError(f"Arguments and results can be nested {MAX_NESTING} deep.")
    if isinstance(tree, dict):
        return {key: _mapped(function, x, f"{path}_{key}", depth + 1) for key, x in tree.items()}
    if not isinstance(tree, list | tuple):
        return function(tree, path)
    items = [_mapped(function, x, f"{path}_{i}", depth + 1) for i, x in enumerate(tree)]
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


class _Mode(NamedTuple):
    """How a function is captured. The plain way is tried first."""

    numbers_vary: bool = True
    """Whether floats and NumPy scalars become placeholders. `math.sqrt(dt)` needs real ones."""
    arrays_are_tensors: bool = False
    """Whether `np.zeros` and its kin make tensors. `out[i] = x` needs that."""

    def takes(self, value: Any) -> bool:
        is_number = isinstance(value, float | np.generic)
        return self.numbers_vary if is_number else isinstance(value, np.ndarray)

    def after(self, error: NoValueError, inputs: list[Any]) -> "_Mode | None":
        if error.wanted is np.ndarray and not self.arrays_are_tensors:
            return self._replace(arrays_are_tensors=True)
        arrays = sum(isinstance(value, np.ndarray) for value in inputs)
        return self._replace(numbers_vary=False) if 0 < arrays < len(inputs) else None


class _Variant(NamedTuple):
    graph: Graph
    inputs: list[Tensor]
    outputs: Any
    run: Callable[..., Any]


class Captured:
    """A function as a graph. Calling it runs the graph.

    Arguments of other shapes, dtypes or fixed values are captured afresh, into another graph.
    """

    def __init__(self, fn: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self._fn, self._mode = fn, _Mode()
        self._variants = BoundedCache[Hashable, _Variant](MAX_VARIANTS)
        first = self._variant(args, kwargs)[0]
        self.graph: Graph = first.graph
        self.inputs: list[Tensor] = first.inputs
        """A placeholder for each array and float among the arguments, in order."""
        self.outputs: Any = first.outputs
        """Tensors, in the structure of the function's result."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        variant, values = self._variant(args, kwargs)
        results = iter(variant.run(*values))
        return _mapped(lambda x, _: next(results) if type(x) is Tensor else x, variant.outputs, "")

    def __repr__(self) -> str:
        return f"<{getattr(self._fn, '__name__', 'function')}, captured as {len(self.graph)} nodes>"

    def _variant(self, args: Any, kwargs: Any) -> tuple[_Variant, list[Any]]:
        mode = self._mode
        while True:
            key, values = _signature((args, kwargs), mode)
            if (variant := self._variants.get(key)) is not None:
                return variant, values
            try:
                variant = self._trace(args, kwargs, mode)
            except NoValueError as error:
                if (next_mode := mode.after(error, values)) is None:
                    raise
                mode = next_mode
            else:
                self._mode, self._variants[key] = mode, variant
                return variant, values

    def _trace(self, args: Any, kwargs: Any, mode: _Mode) -> _Variant:
        inputs: list[Tensor] = []
        fetches: list[Tensor] = []

        def stand_in(value: Any, path: str) -> Any:
            if not mode.takes(value):
                return value
            name = "".join(c if c.isalnum() else "_" for c in path)
            inputs.append(placeholder(np.result_type(value), np.shape(value), name=name))
            handle = alias(inputs[-1])  # the function may write to it
            array_state(handle).is_row_major = value.flags.c_contiguous if np.ndim(value) else None
            array_state(handle).is_number = type(value) is float
            return handle

        def as_output(value: Any, _: str) -> Any:
            if value is None or type(value) is str:
                return value
            if not isinstance(value, Tensor | np.ndarray | np.generic | int | float | complex):
                raise InvalidArgumentError(
                    f"The function returns a {type(value).__name__}. Return arrays and numbers, "
                    "alone or in lists, tuples and dicts."
                )
            fetches.append(graph.tensor((value if type(value) is Tensor else constant(value)).name))
            return fetches[-1]

        with Graph() as graph:
            named = zip(args, _parameter_names(self._fn, len(args)), strict=True)
            positional = [_mapped(stand_in, value, name) for value, name in named]
            keywords = {name: _mapped(stand_in, value, name) for name, value in kwargs.items()}
            result = _call(partial(self._fn, *positional, **keywords), mode)
            outputs = _mapped(as_output, result, "")
        if not fetches:
            raise InvalidArgumentError(
                "The function returns no array. A graph never writes to its arguments, so return "
                "what the function computes."
            )
        used = ancestors(graph.store.nodes, [*map(edge_of, inputs + fetches)])
        graph.remove(*[node.name for node in graph if node.name not in used])
        return _Variant(graph, inputs, outputs, _Runner(graph, fetches, inputs))


def _signature(arguments: Any, mode: _Mode) -> tuple[Hashable, list[Any]]:
    """What decides the graph, and the values to feed it."""
    key: list[Any] = []
    values: list[Any] = []

    def describe(value: Any, _: str) -> None:
        is_masked = isinstance(value, np.ndarray) and hasattr(value, "mask")
        if is_masked or isinstance(value, np.matrix):
            raise InvalidArgumentError(
                f"A {type(value).__name__} has rules that tensors lack. Pass plain arrays."
            )
        if mode.takes(value):
            values.append(value)
            key.append((type(value), np.shape(value), np.result_type(value)))
        elif isinstance(value, float | complex | np.inexact):  # by its bits, since -0.0 == 0.0
            key.append((type(value), np.asarray(value).tobytes()))
        else:  # any other object may have changed since the last call
            key.append((type(value), value if isinstance(value, _CONSTANTS) else object()))

    _mapped(describe, arguments, "")
    return (mode, _structure(arguments), *key), values


def _structure(tree: Any) -> Hashable:
    """The containers without their leaves. They matter too: `x[[0, 1]]` is not `x[(0, 1)]`."""
    if isinstance(tree, dict):
        return dict, *[(type(key), key, _structure(item)) for key, item in tree.items()]
    return (type(tree), *map(_structure, tree)) if isinstance(tree, list | tuple) else None


class _Runner:
    """Runs the graph with its edits, or as it was captured while an input or output is missing.

    The fix that makes a feed a variable takes an input away, and a call still has to use its
    argument. Plans are made at the first call: somebody who only wants the graph pays for none.
    """

    def __init__(self, graph: Graph, fetches: list[Tensor], inputs: list[Tensor]) -> None:
        self._graph, self._fetches, self._inputs = graph, fetches, inputs
        self._original = copy.copy(graph), [t.name for t in fetches], [t.name for t in inputs]
        self._edits, self._is_whole = graph.store.edits, True

    def __call__(self, *values: Any) -> Any:
        if (edits := self._graph.store.edits) != self._edits:
            self._is_whole = all(map(is_in_graph, self._fetches + self._inputs))
            self._edits = edits
        return (self._as_edited if self._is_whole else self._as_captured)(*values)

    @cached_property
    def _as_edited(self) -> Callable[..., Any]:
        return Session(self._graph).make_callable(self._fetches, self._inputs)

    @cached_property
    def _as_captured(self) -> Callable[..., Any]:
        graph, fetches, inputs = self._original
        return Session(graph).make_callable(fetches, inputs)


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return [f"arg{index}" for index in range(count)]
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [names[index] if index < len(names) else f"arg{index}" for index in range(count)]


def _call(function: Callable[[], Any], mode: _Mode) -> Any:
    """Call the user's function. What tensors cannot do is reported with the user's own line."""
    token = capturing.set(True)
    try:
        swap = numpy_makes_tensors(constant, array_like)
        with swap if mode.arrays_are_tensors else nullcontext():
            return function()
    except Exception as raised:
        # NumPy wraps our refusal to give a value in an error of its own.
        error = raised.__cause__ if isinstance(raised.__cause__, NoValueError) else raised
        frames = traceback.extract_tb(raised.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        if not isinstance(error, WorkbenchError) or not theirs:
            raise
        where = f'\n  File "{theirs[-1].filename}", line {theirs[-1].lineno}: {theirs[-1].line}'
        error.message += where
        error.args = (error.message,)
        raise error.with_traceback(raised.__traceback__) from None
    finally:
        capturing.reset(token)


def capture(fn: Callable[..., Any], /, *example_args: Any, **example_kwargs: Any) -> Captured:
    """`fn`, ordinary NumPy code, as a graph for arguments like these.

    Arrays and floats become placeholders. Other arguments, such as a count of iterations, are
    fixed in the graph, and so is everything that `fn` computes without its arguments.

    >>> def smooth(u):
    ...     u = u.copy()
    ...     u[1:-1] = (u[:-2] + u[2:]) / 2
    ...     return u
    >>> captured = wb.capture(smooth, np.zeros(4))
    >>> captured.inputs, captured(np.array([0.0, 9.0, 9.0, 2.0]))
    ([<Tensor 'u:0' float64 (4,)>], array([0. , 4.5, 5.5, 2. ]))
    """
    if not callable(fn):
        raise InvalidArgumentError(f"capture takes a function first, not {type(fn).__name__}.")
    return Captured(fn, example_args, example_kwargs)
