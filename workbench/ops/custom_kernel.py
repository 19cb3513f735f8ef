"""A user's function as a kernel. The runtime trusts its kernels, so this one is checked.

Compiled code relies on each tensor's dtype and shape. And a buffer is written over after its last
use, so a kernel's result must be nobody else's, and its inputs must be left as they were.
"""

import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.ir.node import TensorSpec
from workbench.ir.shapes import compatible

_WRITES = "its kernel writes to an input, which other nodes may still read. Work on a .copy()."


def describe_failure(error: Exception, function: Callable[..., Any]) -> str:
    """What a user's function raised, and on which of its lines."""
    text = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
    code = getattr(function, "__code__", None)
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code is code]
    return f"{text} (line {lines[-1]} of {function.__name__})" if lines else text


@dataclass(eq=False)
class CheckedKernel:
    """Its errors name no node. The plan that runs it adds that, and the node's inputs."""

    function: Callable[..., Any]
    attrs: dict[str, Any]
    xp: Any
    expect: Callable[[Sequence[TensorSpec]], TensorSpec]
    declared: TensorSpec
    _last: tuple[object, Any] = None, None
    _is_first_call: bool = True

    def __call__(self, *values: Any) -> Any:
        xp = self.xp
        # CuPy has no read-only arrays, and `np.add.at` writes to NumPy's. So the first call gets
        # copies, which are compared afterwards.
        on_trial = self._is_first_call
        inputs = [x.copy() for x in values] if on_trial else values
        inputs = [*map(_read_only, inputs)] if xp is np else inputs
        result = self._as_array(self._call(inputs))
        if on_trial and not all(map(self._is_unchanged, inputs, values)):
            raise InvalidArgumentError(_WRITES)
        if id(_owner(result)) in {id(_owner(x)) for x in inputs}:
            raise InvalidArgumentError(
                "its kernel returned an input, or a view of one, and that memory is reused. "
                "Return a .copy()."
            )
        self._check_spec(TensorSpec(result.dtype, result.shape), inputs)
        self._is_first_call = False
        # The function may have kept its result, as in a cache. That shows as one more reference.
        # Both must be plain locals: from Python 3.14, a closure's variable counts one higher.
        unshared = object()
        is_ours = result.base is None and sys.getrefcount(result) <= sys.getrefcount(unshared)
        return result if is_ours and (xp is not np or result.flags.writeable) else result.copy()

    def _call(self, inputs: Sequence[Any]) -> Any:
        try:
            return self.function(*inputs, **self.attrs)
        except MemoryError:
            raise
        except Exception as error:
            if isinstance(error, ValueError) and "read-only" in str(error):
                raise InvalidArgumentError(_WRITES) from error
            other_way = "" if self.xp is np else ", or with gpu=False if it cannot use CuPy"
            raise InvalidArgumentError(
                f"its kernel raised {describe_failure(error, self.function)}. Correct the inputs, "
                f"or register a corrected kernel{other_way}."
            ) from error

    def _as_array(self, result: Any) -> Any:
        if type(result) is self.xp.ndarray:
            return result
        if isinstance(result, np.generic | int | float | complex):
            return self.xp.asarray(result)
        kind = "None" if result is None else f"a {type(result).__module__}.{type(result).__name__}"
        raise InvalidArgumentError(
            f"its kernel returned {kind.replace('builtins.', '')}. Return one "
            f"{self.xp.__name__}.ndarray."
        )

    def _is_unchanged(self, copy: Any, original: Any) -> bool:
        xp = self.xp
        both_nan = xp.logical_and(xp.not_equal(copy, copy), xp.not_equal(original, original))
        return bool(xp.all(xp.logical_or(xp.equal(copy, original), both_nan)))

    def _check_spec(self, found: TensorSpec, inputs: Sequence[Any]) -> None:
        """The graph may leave sizes open, so the rule is asked again about these very inputs."""
        shapes, (last_shapes, expected) = [x.shape for x in inputs], self._last
        if shapes != last_shapes:
            expected = self.expect([TensorSpec(x.dtype, x.shape) for x in inputs])
            self._last = shapes, expected
        for wanted in (expected, self.declared):
            if found.dtype != wanted.dtype:
                fix = f"End the kernel with .astype({wanted.dtype.name!r})"
            elif not compatible(found.shape, wanted.shape):
                fix = "Correct the kernel"
            else:
                continue
            raise InvalidArgumentError(
                f"its kernel returned {found}, and the graph expects {wanted}. {fix}, or say "
                "what it returns with register_op's output=."
            )


def _owner(array: Any) -> Any:
    return array if array.base is None else array.base


def _read_only(value: Any) -> Any:
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view
