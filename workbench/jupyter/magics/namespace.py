"""What a notebook's Python variables hold, and which of them a cell mentions.

A *label* is the way from the namespace to one value: `model.layers[1]` of a list of three is
`("model", "layers", Item(1, 3))`. A list's length is part of it, since nobody can tell which item
of a longer or shorter list is the old one.
"""

import dis
import pickle
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

MAX_DEPTH = 8
MAX_LABELS = 20_000
"""For each variable. What lies deeper, or beyond that many, has no label."""
_MAX_BYTES_READ = 2**28  # a larger array counts as changed if it is another object
_SCALARS = (type(None), int, float, complex, str, bytes, range, slice, np.generic, np.dtype)
_FUNCTIONS = (FunctionType, BuiltinFunctionType)
_SEQUENCES = (list, tuple, deque)
_USES_OF_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")


class Item(NamedTuple):
    key: Hashable
    length: int | None
    """None in a dict."""


Label: TypeAlias = tuple[Any, ...]
Namespace: TypeAlias = dict[str, Any]


def spelled(label: Label) -> str:
    """
    >>> spelled(("model", "layers", Item(1, 3)))
    'model.layers[1]'
    """
    steps = (f"[{s.key!r}]" if isinstance(s, Item) else f".{s}" for s in label[1:])
    return str(label[0]) + "".join(steps)


def contents(
    namespace: Mapping[str, Any], variables: Iterable[str], words: set[str] | None = None
) -> Iterator[tuple[Label, Any]]:
    """The variables' values, and all that is in their lists, dicts, objects and closures.

    With `words`, it takes only the attributes that code with those names can read.
    """
    known: dict[int, tuple[Any, dict[Any, Any]]] = {}  # many labels can lead to one object
    for variable in variables:
        pending = deque[tuple[Label, Any]]()
        if variable in namespace:
            pending.append(((variable,), namespace[variable]))
        room = MAX_LABELS
        while pending:
            label, value = pending.popleft()
            yield label, value
            if len(label) == MAX_DEPTH or not room or value is namespace:
                continue
            if id(value) not in known:
                known[id(value)] = value, _parts(value)
            if 0 < len(parts := known[id(value)][1]) <= room:
                room -= len(parts)
                steps = parts if words is None else _read_by(words, value, parts)
                pending += [((*label, step), parts[step]) for step in steps]


def _read_by(words: set[str], value: Any, steps: Iterable[Item | str]) -> Iterable[Item | str]:
    """The parts that code with these words can read: all, if the class is a library's."""
    if any(base.__module__ != "__main__" for base in type(value).__mro__[:-1]):
        return steps
    return [s for s in steps if isinstance(s, Item) or s in words or s.startswith("__")]


def _parts(value: Any) -> dict[Any, Any]:
    kind, module = type(value), str(type(value).__module__)
    is_ours = module.startswith("workbench.") and ".examples." not in module
    if (is_ours and not is_dataclass(kind)) or issubclass(kind, (ModuleType, *_SCALARS)):
        return {}
    if issubclass(kind, (dict, *_SEQUENCES)) and len(value) > MAX_LABELS:
        return {}
    if issubclass(kind, dict):
        return {Item(key, None): part for key, part in value.items() if isinstance(key, str | int)}
    if issubclass(kind, _SEQUENCES):
        items = () if is_fixed(value) else enumerate(value)
        return {Item(index, len(value)): part for index, part in items}
    if kind is FunctionType:
        return {Item(name, None): cell.cell_contents for name, cell in _closure(value).items()}
    if issubclass(kind, type):
        return _methods(value)
    parts = {name: method for name, method in _methods(kind).items() if name != "__init__"}
    state: Any = object.__getstate__(value)  # its __dict__, and with slots, theirs too
    for attributes in state if isinstance(state, tuple) else [state]:
        parts |= attributes or {}
    return parts


def _closure(function: Any) -> dict[str, CellType]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell for name, cell in cells if cell != CellType() and name != "__class__"}


def _methods(kind: type) -> dict[str, Any]:
    """The members that a class has from the notebook's code. Others cannot change."""
    bases = [base for base in reversed(kind.__mro__) if base.__module__ == "__main__"]
    found = {name: value for base in bases for name, value in vars(base).items()}
    unwrapped = {k: getattr(v, "fget", getattr(v, "__func__", v)) for k, v in found.items()}
    return {k: v for k, v in unwrapped.items() if callable(v) or not k.startswith("__")}


def replace(namespace: Namespace, label: Label, change: Callable[[Any], Any]) -> None:
    """Put `change(value)` in the place of the value at `label`, if there still is one."""

    def inside(holder: Any, path: Label) -> Any:
        if not path:
            return change(holder)
        step, parts = path[0], _parts(holder)
        if step not in parts or (new := inside(parts[step], path[1:])) is parts[step]:
            return holder
        if isinstance(holder, tuple):
            return tuple.__new__(type(holder), (parts | {step: new}).values())
        if isinstance(holder, FunctionType):
            _closure(holder)[step.key].cell_contents = new
        elif isinstance(step, Item):
            holder[step.key] = new
        elif isinstance(holder, type):
            setattr(holder, step, new)
        else:
            object.__setattr__(holder, step, new)  # even if it is frozen
        return holder

    if label[0] in namespace:
        namespace[label[0]] = inside(namespace[label[0]], label[1:])


def is_fixed(value: Any) -> bool:
    """Whether using `value` leaves it as it is, unlike a generator, or a list to fill."""
    if issubclass(type(value), _SEQUENCES):
        return all(isinstance(item, _SCALARS) for item in value)
    return issubclass(type(value), (*_SCALARS, np.ndarray, np.ufunc, type, *_FUNCTIONS))


def digest(value: Any) -> Hashable:
    """Equal for two values that would build the same nodes, leaving aside their labelled parts."""
    if isinstance(value, FunctionType):
        given = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        code = [
            (c.co_code, c.co_names, *map(_shallow, c.co_consts)) for c in _codes(value.__code__)
        ]
        return hash((*code, *map(_shallow, given)))
    if issubclass(type(value), (*_SCALARS, *_SEQUENCES, dict, set, frozenset, np.ndarray)):
        return _shallow(value)
    if issubclass(type(value), type | ModuleType):
        return str(value.__name__)
    return type(value).__name__ if _parts(value) and type(value) is not partial else _pickled(value)


def _pickled(value: Any) -> Hashable:
    """A checksum of a value written in C, such as a random generator. Nothing is unpickled."""
    try:
        return zlib.crc32(pickle.dumps(value))
    except Exception:  # whatever its class raises: a session, a file or a tensor cannot be pickled
        return type(value).__name__


def _shallow(value: Any) -> Hashable:
    kind = type(value)
    if issubclass(kind, np.ndarray) and not value.dtype.hasobject:
        if value.nbytes > _MAX_BYTES_READ:
            return id(value)
        return value.shape, value.dtype, zlib.crc32(np.ascontiguousarray(value).view(np.uint8).data)
    if issubclass(kind, (*_SEQUENCES, set, frozenset, dict)):
        return len(value), hash(tuple(_scalar(item) for item in value))
    return _scalar(value)


def _scalar(value: Any) -> Hashable:
    if not issubclass(type(value), _SCALARS):
        return type(value).__name__
    return (type(value).__name__, hex(value) if type(value) is int else hash(repr(value)))


class Reading(NamedTuple):
    """What a cell can have read from the namespace."""

    values: dict[Label, Any]
    words: set[str]


def reading(namespace: Namespace, variables: set[str], words: set[str]) -> Reading:
    """For code that uses these variables and attribute names, and so the functions that they hold.

    `model.out` reads that attribute and no other, but `model.forward(x)` reads what `forward` does.
    """
    while True:
        values = dict(contents(namespace, variables, words))
        called = [
            value.__code__
            for value in values.values()
            if type(value) is FunctionType and value.__globals__ is namespace
        ]
        more, names = names_in(called)
        if more <= variables and names <= words:
            return Reading(values, words)
        variables, words = variables | more, words | names


def names_in(functions: Iterable[CodeType]) -> tuple[set[str], set[str]]:
    """The global variables that compiled code uses, and all of its names, attributes' included."""
    codes = [code for function in functions for code in _codes(function)]
    instructions = (each for code in codes for each in dis.get_instructions(code))
    variables = {i.argval for i in instructions if i.opname in _USES_OF_GLOBALS}
    return variables, {name for code in codes for name in code.co_names}


def _codes(outermost: CodeType) -> list[CodeType]:
    codes = [outermost]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return codes
