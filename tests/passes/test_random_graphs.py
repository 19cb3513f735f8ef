"""Whatever the options, a graph gives what its plain, unoptimised run gives."""

import itertools
import os

import numpy as np
import pytest

from tests.support.random_graphs import assert_agree, outcome, random_graph

SEEDS = int(os.environ.get("WORKBENCH_SEEDS", 120))
DEVICES = {"cpus": 2, "emulate": True}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_mix_of_options_agrees(seed):
    case = random_graph(seed, devices=(None, None, "cpu:0", "cpu:1", "gpu:0"))
    originals = [value.copy() for value in case.feeds.values()]
    expected = outcome(case, optimize=False, **DEVICES)
    for optimize, jit, scoped in itertools.product([False, True], repeat=3):
        options = {"optimize": optimize, "jit": jit, "scoped_allocator": scoped}
        assert_agree(case, outcome(case, **options, **DEVICES), expected)
    for original, value in zip(originals, case.feeds.values(), strict=True):
        np.testing.assert_array_equal(original, value)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_large_loops_agree_on_any_number_of_threads(seed):
    case = random_graph(seed + 10**6, sizes=(3, 33, 70, 70, 129))
    alone = outcome(case, jit=True, threads=1)
    assert_agree(case, alone, outcome(case, optimize=False))
    assert_agree(
        case._replace(exact=[True] * len(case.exact)), outcome(case, jit=True, threads=3), alone
    )
