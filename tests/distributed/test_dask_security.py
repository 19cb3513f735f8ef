"""A TLS connection of a local cluster that breaks takes no other with it."""

import socket
import ssl
from contextlib import ExitStack, suppress

import pytest

from workbench.distributed.dask_patches import LocalSecurity


@pytest.fixture
def connect():
    """Gives a server's end and a client's. The server has yet to finish its handshake."""
    security = LocalSecurity.temporary()
    serving = security.get_listen_args("scheduler")["ssl_context"]
    calling = security.get_connection_args("worker")["ssl_context"]

    def connect():
        server, client = (
            stack.enter_context(
                context.wrap_socket(end, context is serving, do_handshake_on_connect=False)
            )
            for context, end in zip((serving, calling), socket.socketpair(), strict=True)
        )
        for end in (client, server, client):
            end.setblocking(False)
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
        return server, client

    with ExitStack() as stack:
        yield connect


@pytest.mark.parametrize("during", ["handshake", "write"])
def test_a_peer_that_has_gone_does_not_break_another_connection(connect, during):
    (healthy, _), (server, client) = connect(), connect()
    healthy.do_handshake()
    if during == "handshake":
        client.close()
        server.do_handshake()
        with server, suppress(BrokenPipeError):
            server.recv(1)
    else:
        server.do_handshake()
        client.close()
        with server, pytest.raises((BrokenPipeError, ssl.SSLEOFError)):
            server.send(b"hello")
    with pytest.raises(ssl.SSLWantReadError):  # nothing to read yet, and no error
        healthy.recv(1)


def test_every_process_of_a_local_cluster_uses_them(cluster):
    client = cluster.dask.client
    kinds = [
        type(client.security),
        client.run_on_scheduler(lambda dask_scheduler: type(dask_scheduler.security)),
        *client.run(lambda dask_worker: type(dask_worker.security)).values(),
    ]
    assert kinds == [LocalSecurity] * 4
