"""Whatever the options, a graph gives what its plain, unoptimised run gives."""

import itertools
import os

import numpy as np
import pytest

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from workbench.ir.function import Function, verify_node
from workbench.ir.inference import reinferred
from workbench.ir.node import spec_of
from workbench.ir.registry import traits
from workbench.ir.shapes import compatible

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


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_every_pass_gives_a_valid_function(seed):
    case = random_graph(seed, devices=(None, None, "cpu:0", "cpu:1", "gpu:0"))
    with wb.Session(case.graph, jit=seed % 2 == 0, scoped_allocator=True, **DEVICES) as session:
        stages = session.explain(case.fetches, list(case.feeds)).stages
    functions = [Function(stage) for stage in stages.values()]
    asked = [spec_of(functions[0], tensor) for tensor in functions[0].results]
    for function in functions:
        earlier = {}
        for name, node in function.items():
            verify_node(node, earlier, function)
            earlier[name] = node
        assert len(function.parameters) == len(case.feeds)
        assert_fit([spec_of(function, tensor) for tensor in function.results], asked)
        for node in function.nodes:
            if not traits(node.op).is_runtime:
                assert_fit(reinferred(node, function).outputs, node.outputs)


def assert_fit(specs, others):
    for spec, other in zip(specs, others, strict=True):
        assert spec.dtype == other.dtype and compatible(spec.shape, other.shape)
