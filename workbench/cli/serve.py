"""`workbench serve`: run graphs for other processes."""

import argparse
import signal
import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from workbench.cli import report
from workbench.distributed.access import Tls, listening_address
from workbench.distributed.backend import Backend, LocalBackend, SessionOptions
from workbench.distributed.limits import Limits
from workbench.distributed.local_dask import require_dask, start_tasks
from workbench.distributed.server import Server
from workbench.errors import InvalidArgumentError, UnavailableError

_SECONDS_TO_CONNECT = 10


def run(arguments: argparse.Namespace) -> int:
    """Return after Ctrl+C or SIGTERM, once all that was started has ended."""
    pem_files = arguments.tls_ca, arguments.tls_cert, arguments.tls_key
    if None in pem_files and pem_files != (None, None, None):
        raise InvalidArgumentError("Mutual TLS needs all of --tls-ca, --tls-cert and --tls-key.")
    tls = None if None in pem_files else Tls(*pem_files)
    limits = Limits(
        message_bytes=arguments.max_message_mib * 2**20,
        sessions=arguments.max_sessions,
        idle_seconds=arguments.idle_seconds,
    )
    host, port, insecure = arguments.host, arguments.port, arguments.insecure
    listening_address(host, port, tls, insecure)  # a mistake should not wait for the workers
    if tls:
        tls.server_credentials()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        backend = _start_backend(stack, arguments)
        server = Server(backend, host, port, tls=tls, insecure=insecure, limits=limits)
        with server, suppress(KeyboardInterrupt):
            devices = ", ".join(device.label for device in backend.devices(SessionOptions()))
            report(f"serving {devices}. Ctrl+C stops it.")
            if insecure:
                report("warning: Anybody who reaches this port can run graphs and read variables.")
            print(server.target, flush=True)  # alone on stdout, for a script to wait for
            while True:  # a signal that lands on another thread waits for this one to wake
                time.sleep(0.5)
    return 0


def _start_backend(stack: ExitStack, arguments: argparse.Namespace) -> Backend:
    gpus, emulate, client = arguments.gpus, arguments.emulate, None
    if arguments.scheduler is not None:
        require_dask()
        client = _connect(arguments.scheduler)
        stack.callback(client.end)
    elif arguments.tasks in (None, 1):
        return stack.enter_context(closing(LocalBackend(gpus=gpus, emulate=emulate)))
    return start_tasks(stack, client, arguments.tasks, gpus, emulate)[1]


def _interrupt(*_: object) -> None:
    """The first signal unwinds `run`. A second one ends the process at once."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    raise KeyboardInterrupt


def _connect(address: str) -> Any:
    from workbench.distributed.dask_patches import TidyClient

    try:
        return TidyClient(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except OSError:
        raise UnavailableError(
            f"No Dask scheduler answers at {address}. Check the address, and that it is running."
        ) from None
    except (RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"Dask cannot connect to {address!r}: {error}. Give an address such as "
            "tcp://HOST:8786. For tls://, name the certificates in Dask's own configuration."
        ) from None
