"""Operators and NumPy's functions on tensors, with the casts that give NumPy's answer."""

from workbench.frontend.numpy_layer import (  # noqa: F401
    elements,
    indexing,
    joining,
    products,
    reductions,
    shapes,
    ufunc_calls,
)
