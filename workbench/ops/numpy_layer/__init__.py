"""Operators and NumPy's functions on tensors, with the casts that give NumPy's answer."""

from workbench.ops.numpy_layer import functions, indexing, ufuncs  # noqa: F401
