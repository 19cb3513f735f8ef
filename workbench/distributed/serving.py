"""`workbench serve`: a backend and a server, from their start until a signal."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from workbench.distributed.access import Tls, listening_address
from workbench.distributed.backend import Backend, SessionOptions
from workbench.distributed.limits import Limits
from workbench.distributed.local import LocalBackend
from workbench.distributed.local_dask import LocalDask, require_dask
from workbench.distributed.server import Server
from workbench.errors import InvalidArgumentError, UnavailableError

_SECONDS_TO_CONNECT = 10


def serve(
    on_ready: Callable[[str, Sequence[str]], None],
    *,
    tasks: int,
    scheduler: str | None,
    gpus: int | None,
    emulate: bool,
    host: str,
    port: int,
    tls: Tls | None,
    insecure: bool,
    limits: Limits,
) -> None:
    """Return after Ctrl+C or SIGTERM, once all that was started has ended.

    `on_ready` is given the target, and the devices' labels.
    """
    listening_address(host, port, tls, insecure)  # a mistake should not wait for the workers
    if tls:
        tls.server_credentials()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        backend: Backend
        if scheduler is None and tasks == 1:
            backend = LocalBackend(gpus=gpus, emulate=emulate)
        else:
            require_dask()
            from workbench.distributed.tasks.backend import DaskBackend

            if scheduler is None:
                dask = stack.enter_context(LocalDask(tasks))
                backend = DaskBackend(
                    dask.client, gpus=gpus, emulate=emulate, has_died=dask.has_died
                )
            else:
                client = _connect(scheduler)
                stack.callback(client.end)
                backend = DaskBackend(client, gpus=gpus, emulate=emulate)
        stack.callback(backend.close)
        server = Server(backend, host, port, tls=tls, insecure=insecure, limits=limits)
        with server, suppress(KeyboardInterrupt):
            on_ready(server.target, [device.label for device in backend.devices(SessionOptions())])
            while True:  # a signal that lands on another thread waits for this one to wake
                time.sleep(0.5)


def _interrupt(*_: object) -> None:
    """The first signal unwinds `serve`. A second one ends the process at once."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    raise KeyboardInterrupt


def _connect(address: str) -> Any:
    from workbench.distributed.dask_client import TidyClient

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
