"""The workbench beside NumPy, TensorFlow and JAX, in one run. See docs/performance.md."""
