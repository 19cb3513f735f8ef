"""The best split between two devices if nothing overlapped, found exactly as a minimum cut.

Each unit is a vertex. A cut leaves it with the source, which is the host, or with the sink, which
is the other device, and the edges are laid so that those it severs add up to the step's time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

HOST = -1
"""In place of a unit: feeds come from the host, and fetches go to it."""
_TOTAL = 2**29  # SciPy's capacities are 32-bit integers


class Flow(NamedTuple):
    """A tensor. It is copied once, however many of its readers are on the other side."""

    producer: int
    readers: Sequence[int]
    there_ns: float
    back_ns: float


def off_the_host(costs: Sequence[tuple[float, float]], flows: Sequence[Flow]) -> list[int]:
    """The units to move. Each has a cost on the host and one elsewhere, which may be infinite.

    Unit 1 gains more than its copies cost. So does unit 0 then, though alone it would not:

    >>> flows = [Flow(HOST, [0], 5, 5), Flow(0, [1], 5, 5), Flow(1, [HOST], 5, 5)]
    >>> off_the_host([(2, 1), (100, 1)], flows), off_the_host([(2, 1), (8, 1)], flows)
    ([0, 1], [])
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    count = len(costs) + 2 * len(flows) + 2
    source, sink = count - 1, count - 2
    edges: list[tuple[int, int, float]] = []
    for unit, (here, there) in enumerate(costs):
        edges += [(unit, sink, here), (source, unit, there)]
    for index, flow in enumerate(flows):
        sent, returned = len(costs) + 2 * index, len(costs) + 2 * index + 1
        edges += [(flow.producer, sent, flow.there_ns), (returned, flow.producer, flow.back_ns)]
        for reader in set(flow.readers):
            edges += [(sent, reader, np.inf), (reader, returned, np.inf)]
    tails, heads, weights = np.array(edges).T
    # Staying on the host is a cut, so no edge that costs more than all of that can be in the best.
    staying = sum(here for here, _ in costs) or 1
    capacities = np.minimum(weights / staying, 1.5) * _TOTAL
    ends = tails.astype(np.int32) % count, heads.astype(np.int32) % count  # HOST is the source
    network = csr_array((capacities.astype(np.int32), ends), shape=(count, count))
    room = network - maximum_flow(network, source, sink).flow
    drained = breadth_first_order((room > 0).T, sink, return_predecessors=False)
    return sorted(int(vertex) for vertex in drained if vertex < len(costs))
