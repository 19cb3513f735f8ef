"""The search and the cut, on problems with no clock in them, against trying everything."""

import itertools
import math
import random

import pytest

from workbench.analysis.prediction.search import HOST, Space, Transfer, off_the_host, search


def random_problem(seed, units, devices):
    """Each unit has a time on each device, and an output that takes time to copy."""
    rng = random.Random(seed)
    inputs = [rng.sample(range(unit), min(unit, rng.randint(1, 2))) for unit in range(units)]
    work = [[10 ** rng.uniform(0, 2) for _ in range(devices)] for _ in range(units)]
    copy = [10 ** rng.uniform(0, 2) for _ in range(units)]
    options = [range(devices) if rng.random() < 0.9 else [0] for _ in range(units)]
    return Space(options, inputs), work, copy


def finishing_time(space, work, copy):
    def time(layout):
        ends, free = [], {}
        for unit, at in enumerate(layout):
            ready = [ends[i] + copy[i] * (layout[i] != at) for i in space.inputs[unit]]
            free[at] = max([free.get(at, 0), *ready]) + work[unit][at]
            ends.append(free[at])
        return max(ends)

    return time


@pytest.mark.parametrize(("units", "devices"), [(12, 2), (8, 3)])
def test_a_search_that_cannot_try_everything_comes_close(units, devices):
    for seed in range(6):
        space, work, copy = random_problem(seed, units, devices)
        time = finishing_time(space, work, copy)
        budget = min(space.size // 3, 1024)
        times = search(space, time, [(0,) * units], budget)
        assert len(times) <= budget
        assert all(
            at in able for tried in times for at, able in zip(tried, space.options, strict=True)
        )
        assert min(times.values()) <= 1.05 * min(map(time, itertools.product(*space.options)))


def test_the_search_is_repeatable_and_times_nothing_twice():
    space, work, copy = random_problem(0, 40, 2)
    time, asked = finishing_time(space, work, copy), []
    times = search(space, lambda layout: asked.append(layout) or time(layout), [(0,) * 40], 300)
    assert asked == list(times) == list(search(space, time, [(0,) * 40], 300))


@pytest.mark.parametrize("seed", range(12))
def test_the_cut_is_the_best_split_when_nothing_overlaps(seed):
    space, work, copy = random_problem(seed, 9, 2)
    costs = [
        (a, b if 1 in able else math.inf) for (a, b), able in zip(work, space.options, strict=True)
    ]
    readers = space.readers()
    flows = [Transfer(u, readers[u] or [HOST], copy[u], copy[u] / 2) for u in range(9)]
    flows.append(Transfer(HOST, [0, 3], 7, 7))

    def total(moved):
        ns = sum(cost[unit in moved] for unit, cost in enumerate(costs))
        for source, readers, there, back in flows:
            if any((reader in moved) != (source in moved) for reader in readers):
                ns += back if source in moved else there
        return ns

    subsets = (s for size in range(10) for s in itertools.combinations(range(9), size))
    assert total(off_the_host(costs, flows)) == pytest.approx(min(map(total, subsets)), rel=1e-5)
