"""Random ops. Each node has a stream of its own, which advances from step to step."""

import math
from typing import Any

import numpy as np

from workbench.graph.dtypes import FLOAT, INDEX, Array
from workbench.graph.node import TensorSpec
from workbench.ops import attrs
from workbench.ops.registry import Binding, Compute, define
from workbench.ops.sources import shape_input


def _new_stream(at: Binding) -> Any:
    """As in TensorFlow, two seeds of zero ask for a different stream in every session."""
    seed = at.attrs["seed"] % 2**64 << 64 | at.attrs["seed2"] % 2**64
    return at.xp.random.default_rng(seed or None)


def _uniform(at: Binding, shape: Array) -> Compute:
    sizes = tuple(shape.tolist())
    if at.dtype != np.float16:
        return lambda: at.state.random(sizes, dtype=at.dtype)
    # Rounding to float16 could give 1, so draw from the 2048 steps that it holds exactly.
    return lambda: (at.xp.floor(at.state.random(sizes) * 2048) / 2048).astype(np.float16)


def _normal(at: Binding, shape: Array) -> Compute:
    sizes, wide = tuple(shape.tolist()), np.promote_types(at.dtype, np.float32)
    return lambda: at.state.standard_normal(sizes, dtype=wide).astype(at.dtype, copy=False)


def _truncated_normal(at: Binding, shape: Array) -> Compute:
    """The normal quantiles of uniform draws, from the share of the distribution that is kept."""
    sizes, quantile = tuple(shape.tolist()), at.scipy("special").ndtri
    kept = math.erf(2 / math.sqrt(2))
    return lambda: quantile((at.state.random(sizes) - 0.5) * kept + 0.5).astype(at.dtype)


def distribution(name: str, summary: str, kernel: Any) -> None:
    define(
        name,
        summary,
        "shape:T",
        lambda site: TensorSpec(site.attrs["dtype"], shape_input(site, 0)),
        kernel,
        types={"T": INDEX, "dtype": FLOAT},
        attrs={"dtype": attrs.dtype(), "seed": attrs.integer(0), "seed2": attrs.integer(0)},
        host_inputs=("shape",),
        state=_new_stream,
    )


distribution("RandomUniform", "Random values from 0 up to, but not including, 1.", _uniform)
distribution("RandomStandardNormal", "Random values of mean 0 and variance 1.", _normal)
distribution("TruncatedNormal", "Standard normal values that lie within ±2.", _truncated_normal)
