"""Many clients at once. `python -m benchmarks remote-load` does the same for much longer."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.support.long_steps import wait_until
from workbench import errors
from workbench.distributed.tasks import task
from workbench.distributed.tasks.exchange import Exchange
from workbench.distributed.tasks.planning import PlanOnTasks
from workbench.distributed.tasks.remote_refs import RemoteRef
from workbench.ops.cells import Cell
from workbench.runtime.plan import Plan
from workbench.runtime.resources import Resources
from workbench.runtime.stop import Stop

CLIENTS, STEPS = 20, 25


def count(target, by):
    """Every fifth step fails on task 0, while task 1 waits for its tensor."""
    with wb.Graph() as g:
        x = wb.placeholder("int64", (), name="x")
        with wb.device("/task:0"):
            quotient = wb.op("FloorDiv", wb.constant(by), x)
        with wb.device("/task:1"):
            total = wb.op("AssignAdd", wb.variable(0), quotient)
    with wb.Session(g, target) as session:
        for step in range(1, STEPS + 1):
            assert session.run(total, {x: 1}) == step * by
            if step % 5 == 0:
                with pytest.raises(errors.InvalidArgumentError, match="zero"):
                    session.run(total, {x: 0})


def test_twenty_clients_get_their_own_sums_and_leave_nothing_behind(cluster):
    kinds = {Exchange, Plan, PlanOnTasks, Resources, Cell, RemoteRef, Stop, task._Waiter}

    def left_over():
        gc.collect()
        return sum(type(thing) in kinds for thing in gc.get_objects())

    def everywhere():
        return [left_over(), *dict(sorted(cluster.dask.client.run(left_over).items())).values()]

    before = everywhere()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(count, [cluster.target] * CLIENTS, range(1, CLIENTS + 1)))
    wait_until(lambda: all(now <= then for now, then in zip(everywhere(), before, strict=True)))
