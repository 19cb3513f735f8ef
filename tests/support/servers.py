"""The servers that all tests share. A test closes its sessions, and never the server."""

from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def server():
    """A master in this process, with one task that has one CPU. Sessions may ask for more."""
    from workbench.distributed.backend import LocalBackend
    from workbench.distributed.server import Server

    backend = LocalBackend(gpus=0)
    with Server(backend) as running:
        yield running
    backend.close()


@pytest.fixture(scope="session")
def cluster():
    """The same over two worker processes. It has `target`, `server`, `backend` and `dask`."""
    from workbench.distributed.local_dask import LocalDask
    from workbench.distributed.server import Server
    from workbench.distributed.tasks.backend import DaskBackend

    with LocalDask(2) as dask:
        backend = DaskBackend(dask.client, gpus=0)
        with Server(backend) as running:
            yield SimpleNamespace(target=running.target, server=running, backend=backend, dask=dask)
        backend.close()


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("cluster"))  # so that it starts once
