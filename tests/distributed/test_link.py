"""Messages over one of Dask's connections."""

import asyncio

import numpy as np
import pytest
from distributed.comm import connect, listen

from tests.support.long_steps import PATIENCE
from workbench.distributed.tasks.link import Link


async def carry(arrays):
    """What arrives, when all of `arrays` are sent at once and the link is closed behind them."""
    arrived, ended = [], asyncio.Event()

    async def accept(comm):
        await Link().serve(comm, lambda *parts: arrived.append(parts))
        ended.set()

    async with listen("tcp://127.0.0.1:0", accept) as listener, asyncio.timeout(PATIENCE):
        link = Link()
        for number, array in enumerate(arrays):
            link.send(number, array)
        link.close()
        await link.serve(await connect(listener.contact_address), pytest.fail)
        await ended.wait()
    return arrived


def test_messages_of_any_size_arrive_in_order_and_ready_for_kernels(rng):
    sizes = rng.choice([0, 1, 3, 500, 8191, 8192, 50_001], 200)
    arrays = [rng.random(size) for size in sizes]
    arrived = asyncio.run(carry(arrays))
    assert [number for number, _ in arrived] == list(range(len(arrays)))
    for (_, got), sent in zip(arrived, arrays, strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)
        assert got.flags.aligned and got.flags.writeable
