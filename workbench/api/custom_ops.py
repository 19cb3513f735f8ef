"""`register_op`: a user's NumPy function becomes an entry of the table that holds every op."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.errors import AlreadyExistsError, InvalidArgumentError
from workbench.frontend.builders import op
from workbench.graph.redefinition import redefining
from workbench.graph.tensor import Tensor, alias
from workbench.ir import attrs as kinds
from workbench.ir.dtypes import ANY, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import OPS, Binding, OpDef, Site, Sizes
from workbench.ir.shapes import as_shape, broadcast, compatible
from workbench.ops.backward import Forward, Gradients, unbroadcast
from workbench.ops.custom_kernel import CheckedKernel, describe_failure

Function = Callable[..., Any]
_RESERVED_ATTRS = ("name", "op_type", "shape", "value", "T")


def register_op(
    name: str,
    *,
    output: Function | None = None,
    gradient: Function | None = None,
    flops: float | Function = 1,
    dtypes: Mapping[str, DTypeLike] | None = None,
    fusable: bool = False,
    gpu: bool = True,
) -> Callable[[Function], "CustomOp"]:
    """Make the decorated NumPy function the kernel of a new op. Doing so again replaces it.

    Its positional parameters are the inputs, and its keyword-only ones the attrs. The inputs share
    a dtype, but for those that `dtypes` names. The result has that dtype and their broadcast shape,
    unless `output(*inputs, **attrs)` gives another dtype and shape. `gradient(dy, *inputs,
    **attrs)` builds each input's gradient from tensors. `flops` is a count for each element of the
    result, or `flops(*shapes, **attrs)` gives the total. A `fusable` kernel also works on tensors,
    so the JIT can compile it. Without `gpu`, the op runs only on CPUs.

    >>> @wb.register_op("Clamp")
    ... def clamp(x, *, limit=1.0):
    ...     return np.clip(x, -limit, limit)
    >>> with wb.Graph() as g:
    ...     y = clamp(wb.constant([0.5, 7.0]), limit=2)
    >>> wb.Session(g).run(y)
    array([0.5, 2. ])
    >>> clamp.remove()
    """
    if not (isinstance(name, str) and name.isascii() and name.isidentifier() and name[0].isupper()):
        raise InvalidArgumentError(
            f"{name!r} cannot name an op. Start with a capital, and go on with letters and digits, "
            'as in @wb.register_op("MyOp").'
        )
    if name in OPS and not OPS[name].is_custom:
        raise AlreadyExistsError(
            f"{name} is a built-in op, which cannot be replaced. Choose another name, such as "
            f"'My{name}'. A rule from wb.register_rule can put that op in {name}'s place."
        )

    def register(kernel: Function) -> CustomOp:
        made = _Definition(name, kernel, output, gradient, flops)
        definition = OpDef(
            name,
            (inspect.getdoc(kernel) or "An op of your own.").partition("\n")[0],
            made.signature(dtypes or {}),
            made.infer,
            made.bind,
            attrs=made.attrs,
            gradient=made.differentiate,
            flops=made.count_flops,
            gpu_types=ANY if gpu else frozenset(),
            is_custom=True,
            fused_form=made.on_tensors if fusable else None,
        )
        with redefining(name):
            OPS[name] = definition
        return CustomOp(name, kernel)

    return register


class CustomOp:
    """What `register_op` leaves in the function's place. Calling it adds a node, as `wb.op` does.

    `kernel` is the function itself, for arrays.
    """

    def __init__(self, name: str, kernel: Function) -> None:
        self.name, self.kernel, self.__doc__ = name, kernel, kernel.__doc__

    def __call__(self, *inputs: Any, name: str | None = None, **attrs: Any) -> Tensor:
        tensor: Tensor = op(self.name, *inputs, name=name, **attrs)
        return tensor

    def remove(self) -> None:
        """Unregister the op of this name. Its nodes stay, and run again once it is registered."""
        if self.name in OPS:
            with redefining(self.name):
                OPS.retire(self.name)

    def __repr__(self) -> str:
        return f"<{'' if self.name in OPS else 'removed '}op {self.name}>"


@dataclass(eq=False)
class _Definition:
    """The user's functions, in the forms that the registry calls, with their results checked."""

    name: str
    kernel: Function
    output: Function | None
    gradient: Function | None
    flops: float | Function

    def __post_init__(self) -> None:
        self.inputs, self.attrs = _read_parameters(self.name, self.kernel)
        self._check_parameters("output", self.output, self.inputs)
        self._check_parameters("gradient", self.gradient, ["dy", *self.inputs])
        if not _is_count(self.flops):
            self._check_parameters("flops", self.flops, self.inputs)

    def _check_parameters(self, role: str, function: Any, positional: list[str]) -> None:
        try:
            if function is not None or role == "flops":
                inspect.signature(function).bind(*positional, **self.attrs)
        except (TypeError, ValueError):
            wanted = ", ".join([*positional, *self.attrs])
            raise InvalidArgumentError(
                f"The {role}= of {self.name} must be a function of ({wanted})"
                + (", or a number that is not negative." if role == "flops" else ".")
            ) from None

    def signature(self, dtypes: Mapping[str, DTypeLike]) -> str:
        if not isinstance(dtypes, Mapping) or not dtypes.keys() <= {*self.inputs}:
            raise InvalidArgumentError(
                f"The dtypes= of {self.name} must be a dict from names of its inputs "
                f"({', '.join(self.inputs)}) to dtypes, not {dtypes!r}."
            )
        return " ".join(f"{x}:{as_dtype(dtypes[x]) if x in dtypes else 'T'}" for x in self.inputs)

    def _own(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        return {key: attrs.get(key, attr.default) for key, attr in self.attrs.items()}

    def infer(self, site: Site) -> TensorSpec:
        try:
            return self._expect(site.attrs, site.inputs)
        except InvalidArgumentError as error:
            site.fail(error.message)

    def _expect(self, attrs: Mapping[str, Any], inputs: Sequence[TensorSpec]) -> TensorSpec:
        given = " and ".join(map(str, inputs))
        if self.output is None:
            try:
                shape = reduce(broadcast, [spec.shape for spec in inputs])
            except ValueError as error:
                raise InvalidArgumentError(
                    f"cannot broadcast {given}: {error}. If it is not element-wise, say what it "
                    "returns with register_op's output=."
                ) from None
            return TensorSpec(attrs.get("T", inputs[0].dtype), shape)
        try:
            answer = self.output(*inputs, **self._own(attrs))
        except Exception as error:
            raise InvalidArgumentError(
                f"cannot take {given}: its output= raised {describe_failure(error, self.output)}. "
                "Correct the inputs, or that function. A size or a shape that is unknown is None."
            ) from error
        try:
            dtype, shape = answer
            return TensorSpec(as_dtype(dtype), as_shape(shape))
        except (TypeError, ValueError, InvalidArgumentError):
            raise InvalidArgumentError(
                f"got {answer!r} from its output=. Return a dtype and a shape, such as "
                "(x.dtype, x.shape[:-1])."
            ) from None

    def bind(self, at: Binding) -> CheckedKernel:
        expect = partial(self._expect, at.attrs)
        return CheckedKernel(self.kernel, self._own(at.attrs), at.xp, expect, at.node.outputs[0])

    def on_tensors(self, attrs: Mapping[str, Any]) -> Function:
        return partial(self.kernel, **self._own(attrs))

    def count_flops(self, at: Sizes) -> float:
        if not callable(self.flops):
            return self.flops * at.results
        try:
            if _is_count(count := self.flops(*at.inputs, **self._own(at.attrs))):
                return float(count)
            problem = f"gave {count!r}"
        except Exception as error:
            problem = f"raised {describe_failure(error, self.flops)}"
        raise InvalidArgumentError(
            f"The flops= of {self.name} {problem}. It gets the inputs' shapes, and returns a count."
        )

    def differentiate(self, at: Forward, dy: Tensor) -> Gradients:
        def refuse(problem: str) -> InvalidArgumentError:
            message = f"The gradient= of {self.name} {at.node.name!r} {problem}"
            return InvalidArgumentError(message, node=at.node.name)

        if self.gradient is None:
            at.refuse("give register_op a gradient=")
        try:
            found = self.gradient(alias(dy), *at.inputs, **self._own(at.attrs))
        except Exception as error:
            failure = describe_failure(error, self.gradient)
            raise refuse(f"raised {failure}. It has to work on tensors.") from error
        terms = list(found) if isinstance(found, list | tuple) else [found]
        if len(terms) != len(at.inputs):
            wanted = ", ".join(self.inputs)
            raise refuse(f"gave {len(terms)} results. Give a tensor or None for each of: {wanted}.")
        for index, (label, x, term) in enumerate(zip(self.inputs, at.inputs, terms, strict=True)):
            if term is None:
                continue
            if isinstance(term, Tensor) and term.graph is x.graph:
                if self.output is None and compatible(term.shape, dy.shape):
                    term = terms[index] = unbroadcast(term, x)
                if term.dtype == x.dtype and compatible(term.shape, x.shape):
                    continue
            wanted = str(TensorSpec(x.dtype, x.shape))
            raise refuse(f"gave {term!r} for {label}. Build a tensor of {wanted} from dy.")
        return terms


def _is_count(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _read_parameters(name: str, kernel: Function) -> tuple[list[str], dict[str, kinds.Attr]]:
    try:
        # A ufunc's signature, if it has one, lists `out` and `dtype` and more.
        parameters = {} if isinstance(kernel, np.ufunc) else inspect.signature(kernel).parameters
    except (TypeError, ValueError):
        parameters = {}
    inputs, attrs = [], {}
    for key, parameter in parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            attrs[key] = _attr(name, key, parameter.default)
        elif parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            raise InvalidArgumentError(f"{name} cannot take {parameter}. Name each parameter.")
        elif parameter.default is not parameter.empty:
            raise InvalidArgumentError(
                f"The input {key!r} of {name} cannot have a default. If it is a setting, put a * "
                f"before it, as in def kernel(x, *, {parameter})."
            )
        else:
            inputs.append(key)
    if not inputs:
        raise InvalidArgumentError(
            f"The kernel of {name} must be a Python function with at least one input, as in "
            "def kernel(x)."
        )
    return inputs, attrs


def _attr(name: str, key: str, default: Any) -> kinds.Attr:
    """An attr's kind is its default's."""
    if key in _RESERVED_ATTRS or key.startswith("_"):
        raise InvalidArgumentError(f"{name} cannot have an attr named {key!r}. Rename it.")
    try:
        match default:
            case bool():
                return kinds.flag(default)
            case int():
                return kinds.integer(default)
            case float():
                return kinds.Attr(_read_float, _read_float(default), "a number")
            case str():
                return kinds.text(default)
            case tuple():
                return kinds.integers(kinds.integers().read(default))
    except (TypeError, ValueError):
        pass
    raise InvalidArgumentError(
        f"The attr {key!r} of {name} needs a default that a graph file can hold: a bool, an int, a "
        "float32, a string or a tuple of ints. Make anything else an input."
    )


def _read_float(value: Any) -> float:
    """A file keeps a float32. Its shortest spelling is taken, so that 0.1 stays 0.1."""
    with np.errstate(over="ignore"):
        kept = float(str(np.float32(number := float(value))))
    if kept != number and (kept == 0 or math.isinf(kept)):
        raise ValueError(f"{number} is beyond float32. Make it an input")
    return kept
