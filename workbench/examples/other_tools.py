"""A file that another tool wrote, to practise on where that tool is not installed."""

from pathlib import Path

__all__ = ["JAX_TRACE"]

JAX_TRACE = Path(__file__).with_name("jax_predict.trace.json.gz")
"""From JAX 0.10's profiler, on a CPU: a compiled network on 2,000 rows, in batches of 256."""
