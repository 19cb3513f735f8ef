"""Random ops. Each node has a stream of its own, which advances from step to step."""

import math
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, INDEX, Array, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, define
from workbench.ops.sources import shape_input

FIRST_DRAW = "_first_draw"
"""The attr of a node that makes an initial value, and so gives what its stream began with."""


class Position(NamedTuple):
    """How far a stream has come: all that another process needs to go on with it."""

    seed: int
    draws: int
    numpy_state: Any
    """None if it has not drawn with NumPy."""


class Stream:
    """One node's random numbers in one session, wherever the node is placed.

    Devices that compute with NumPy share a generator, so a move among them changes no number. A
    real GPU has its own. One that is made later has the count of draws in its seed, and so does
    not repeat them.
    """

    def __init__(self, seed: int) -> None:
        self._seed, self._draws = seed, 0
        self._generators: dict[str | None, Any] = {}  # by device, and None for NumPy's

    def next(self, xp: Any, device: str) -> Any:
        """The generator for one draw."""
        key = None if xp is np else device
        if key not in self._generators:
            self._generators.setdefault(key, xp.random.default_rng(self._draws << 128 | self._seed))
        self._draws += 1
        return self._generators[key]

    def first(self, xp: Any, device: str) -> Any:
        """A generator that makes the first draw, again if need be."""
        return xp.random.default_rng(self._seed) if self._draws else self.next(xp, device)

    @property
    def position(self) -> Position:
        generator = self._generators.get(None)
        return Position(self._seed, self._draws, generator and generator.bit_generator.state)

    def catch_up(self, position: Position) -> None:
        if position.draws > self._draws:
            generators: dict[str | None, Any] = {}
            if position.numpy_state is not None:
                generators[None] = np.random.default_rng(0)
                generators[None].bit_generator.state = position.numpy_state
            self._seed, self._draws, self._generators = position.seed, position.draws, generators

    def __deepcopy__(self, memo: object) -> "Stream":
        twin = Stream(self._seed)
        twin.catch_up(self.position)
        return twin


def _new_stream(at: Binding) -> Stream:
    """As in TensorFlow, two seeds of zero ask for a different stream in every session."""
    seed = at.attrs["seed"] % 2**64 << 64 | at.attrs["seed2"] % 2**64
    return Stream(seed or secrets.randbits(128))


def _generator(at: Binding) -> Callable[[], Any]:
    return partial(
        at.state.first if FIRST_DRAW in at.attrs else at.state.next, at.xp, at.node.device
    )


def _uniform(at: Binding, shape: Array) -> Compute:
    sizes, rng = tuple(shape.tolist()), _generator(at)
    if at.dtype != np.float16:
        return lambda: rng().random(sizes, dtype=at.dtype)
    # Rounding to float16 could give 1, so draw from the 2048 steps that it holds exactly.
    return lambda: (at.xp.floor(rng().random(sizes) * 2048) / 2048).astype(np.float16)


def _normal(at: Binding, shape: Array) -> Compute:
    sizes, wide, rng = tuple(shape.tolist()), dtype_info(at.dtype).compute, _generator(at)
    return lambda: rng().standard_normal(sizes, dtype=wide).astype(at.dtype, copy=False)


def _truncated_normal(at: Binding, shape: Array) -> Compute:
    """The normal quantiles of uniform draws, from the share of the distribution that is kept."""
    sizes, quantile = tuple(shape.tolist()), at.scipy("special").ndtri
    kept, rng = math.erf(2 / math.sqrt(2)), _generator(at)
    return lambda: quantile((rng().random(sizes) - 0.5) * kept + 0.5).astype(at.dtype)


def distribution(name: str, summary: str, kernel: Any) -> None:
    define(
        name, summary,
        "shape:T@host", lambda site: TensorSpec(site.attrs["dtype"], shape_input(site, 0)), kernel,
        types={"T": INDEX, "dtype": FLOAT},
        attrs={"dtype": attrs.dtype(), "seed": attrs.integer(0), "seed2": attrs.integer(0)},
        flops=1, state=_new_stream,
    )  # fmt: skip


distribution("RandomUniform", "Random values from 0 up to, but not including, 1.", _uniform)
distribution("RandomStandardNormal", "Random values of mean 0 and variance 1.", _normal)
distribution("TruncatedNormal", "Standard normal values that lie within ±2.", _truncated_normal)
