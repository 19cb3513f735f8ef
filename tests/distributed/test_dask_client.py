"""However one of our Dask clients ends, it leaves no thread, and nothing for the collector."""

import gc
import signal
import threading

import distributed
import pytest

from tests.support.long_steps import wait_until
from workbench.cli import serve
from workbench.distributed.local_dask import LocalDask
from workbench.errors import InvalidArgumentError, UnavailableError


def loop_threads():
    return {thread for thread in threading.enumerate() if thread.name == "IO loop"}


@pytest.fixture
def left_behind(monkeypatch):
    """The threads that the test's clients still have, and the states that they are in."""
    before, clients, start = loop_threads(), [], distributed.Client.start

    def noting(client, **options):
        clients.append(client)
        start(client, **options)

    monkeypatch.setattr(distributed.Client, "start", noting)
    return lambda: (loop_threads() - before, [client.status for client in clients])


@pytest.mark.parametrize(
    ("scheme", "error"),
    [("tcp", UnavailableError), ("tls", InvalidArgumentError), ("nonsense", InvalidArgumentError)],
)
def test_a_client_that_cannot_connect(left_behind, nobody, scheme, error):
    with pytest.raises(error):
        serve._connect(f"{scheme}://{nobody}")
    assert left_behind() == (set(), ["closed"])


def test_collecting_a_failed_client_does_not_stall_the_next(nobody, monkeypatch):
    def collect_on_the_new_thread():
        gc.collect()

    gc.disable()
    try:
        with pytest.raises(InvalidArgumentError):
            serve._connect(f"nonsense://{nobody}")
        monkeypatch.setattr("distributed.utils.get_loop_factory", collect_on_the_new_thread)
        with pytest.raises(UnavailableError):
            serve._connect(nobody)
    finally:
        gc.enable()


def test_ctrl_c_while_a_local_cluster_connects(left_behind, monkeypatch, usual_interrupts):
    connect = distributed.Client._ensure_connected

    async def interrupted(client, **options):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await connect(client, **options)

    monkeypatch.setattr(distributed.Client, "_ensure_connected", interrupted)
    with pytest.raises(KeyboardInterrupt):
        LocalDask(1)
    assert left_behind() == (set(), ["closed"])


def test_a_client_that_gave_up_on_its_dead_scheduler(left_behind):
    with LocalDask(1) as dask:
        dask.client._timeout = 0.2  # for which it tries to connect again
        dask._host.kill()
        wait_until(lambda: dask.client.status == "closed")
    assert left_behind() == (set(), ["closed"])
