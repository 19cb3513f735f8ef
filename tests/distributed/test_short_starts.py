"""A local cluster has all the tasks that were asked for, or does not start."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench.distributed import local_dask


def starts_with(monkeypatch, *workers):
    """Make each start in turn have that many workers. Gives the list of those that were ended."""
    counts, ended = iter(workers), []

    @contextmanager
    def start(_tasks):
        count = next(counts)
        try:
            yield SimpleNamespace(client=SimpleNamespace(nthreads=lambda: [1] * count))
        finally:
            ended.append(count)

    started = []  # a generator that is dropped would end itself
    monkeypatch.setattr(local_dask, "LocalDask", lambda n: started.append(start(n)) or started[-1])
    return ended


def test_a_start_that_loses_a_worker_is_ended_and_made_again(monkeypatch):
    ended = starts_with(monkeypatch, 1, 0, 2)
    assert len(local_dask.start_dask(2).client.nthreads()) == 2
    assert ended == [1, 0]


def test_a_cluster_that_is_always_short_says_so(monkeypatch):
    ended = starts_with(monkeypatch, *[1] * 5)
    with pytest.raises(wb.errors.UnavailableError, match="last had 1 of 2"):
        wb.Cluster(tasks=2)
    assert ended == [1] * 5
