"""float16 is for storage: a kernel of several steps computes in float32 and rounds once."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from workbench.ir.registry import Binding, Compute


def widened(factory: Callable[..., Compute]) -> Callable[..., Compute]:
    """The kernel factory `factory`, whose kernel then never sees a float16 input."""

    @wraps(factory)
    def kernel(at: Binding, *operands: Any) -> Compute:
        compute = factory(at, *operands)
        if at.attrs["T"] != np.float16:
            return compute

        def in_float32(*inputs: Any) -> Any:
            found = compute(*[x.astype(np.float32) if x.dtype == np.float16 else x for x in inputs])
            if not isinstance(found, tuple):
                return found.astype(at.dtype, copy=False)
            pairs = zip(found, at.node.outputs, strict=True)
            return tuple(part.astype(spec.dtype, copy=False) for part, spec in pairs)

        return in_float32

    return kernel
